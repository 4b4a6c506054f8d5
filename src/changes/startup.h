/* The commands that take a new replication connection to START_REPLICATION. They check the server,
 * the publications and the slot, make the slot if it is missing, and find out whether changes have
 * been lost since the connection before. */
#ifndef PGEV_CHANGES_STARTUP_H
#define PGEV_CHANGES_STARTUP_H

#include "changes/walsender.h"
#include "pgev_changes.h"

enum {
    SLOT_NAME_SIZE = 64
};

typedef enum startup_step {
    STARTUP_IDENTIFYING,
    STARTUP_INSPECTING,
    STARTUP_EVICTING, /* an earlier walsender of ours, which has not noticed that we left */
    STARTUP_CONFIGURING,
    STARTUP_DROPPING, /* a slot that the server has invalidated */
    STARTUP_CREATING,
    STARTUP_STARTING
} startup_step;

/* Positions mean the same only within one of these. */
typedef struct wal_history {
    uint64_t system;
    unsigned long timeline;
} wal_history;

typedef struct startup {
    /* What the user asked for. */
    char slot[SLOT_NAME_SIZE];
    buf publications; /* each name ends with a NUL */
    bool temporary, allow_gaps;

    /* Of the connection that is starting. */
    startup_step step, after_configuring;
    wal_history history;
    uint64_t wal_end;
    uint64_t position; /* from which it will stream */
    int pid;

    /* Of the connections before. */
    bool has_streamed;
    wal_history streamed_history;
    int slot_holder;
    bool made_slot;
    const char *gap; /* why changes may be missing, until the user is told */
} startup;

/* Returns NULL, or what is wrong with the settings. Free it either way. */
pgev_error *startup_init(startup *s, const pgev_stream_options *settings);
void startup_free(startup *s);

/* Sends the first command. position is how far the stream has come; 0 at first. */
void startup_begin(startup *s, walsender *w, uint64_t position);
/* Reads an answer and sends the next command, or else returns why the stream cannot start. */
pgev_error *startup_continue(startup *s, walsender *w, const pgev_config *config,
                             const PGresult *answer);
void startup_note_started(startup *s);
/* Gives the reason for a gap, once; else NULL. */
const char *startup_take_gap(startup *s);

#endif
