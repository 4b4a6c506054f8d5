/* The steps that take a new replication connection to START_REPLICATION. They check the server, the
 * publications and the slot, make the slot if it is missing, and find out whether the server still
 * has all that the stream has handed out, and all that it has not. */
#ifndef PGEV_CHANGES_STARTUP_H
#define PGEV_CHANGES_STARTUP_H

#include "changes/history.h"
#include "changes/survey.h"
#include "changes/walsender.h"
#include "pgev_changes.h"

enum {
    SLOT_NAME_SIZE = 64
};

typedef enum startup_step {
    STARTUP_IDENTIFYING,
    STARTUP_TRACING, /* the timeline's history */
    STARTUP_INSPECTING,
    STARTUP_EVICTING, /* an earlier walsender of ours, which has not noticed that we left */
    STARTUP_CONFIGURING,
    STARTUP_ALTERING, /* an existing slot, for standbys to keep it */
    STARTUP_DROPPING, /* a slot that is to be replaced */
    STARTUP_BEGINNING,
    STARTUP_CREATING,
    STARTUP_SETTLING, /* until every query can see what the slot's snapshot sees */
    STARTUP_EXPORTING,
    STARTUP_PAUSED, /* with no command, until startup_resume: the snapshot lasts that long */
    STARTUP_COMMITTING,
    STARTUP_STARTING
} startup_step;

typedef struct startup {
    /* What the user asked for. */
    char slot[SLOT_NAME_SIZE];
    buf publications; /* each name ends with a NUL */
    bool temporary, allow_gaps, failover;
    survey *survey;

    /* Of the connection that is starting. */
    startup_step step, after_configuring;
    timeline timeline;
    uint64_t wal_end;
    uint64_t shared;   /* its WAL is that of `followed` up to here */
    uint64_t position; /* from which it will stream */
    int pid, version;
    bool on_standby;
    char snapshot[64];

    /* Of the connections before, or of the stream whose position the user gave. */
    bool has_begun, has_past;
    timeline followed;
    uint64_t reached; /* the user has seen what was committed before this */
    bool needs_primary;
    int slot_holder;
    bool made_slot;
    /* The named slot may have been made, and no one has loaded what came before it. Left there, it
     * would pass for one that has missed nothing. */
    bool slot_is_unclaimed;
    const char *gap; /* why changes may be missing, until the user is told */
} startup;

/* Returns NULL, or what is wrong with the settings. Free it either way. */
pgev_error *startup_init(startup *s, const pgev_stream_options *settings, survey *facts);
void startup_free(startup *s);

/* Sends the first command. */
void startup_begin(startup *s, walsender *w);
/* Reads an answer and, unless that pauses it, sends the next command. Or else returns why the
 * stream cannot start. */
pgev_error *startup_continue(startup *s, walsender *w, const pgev_config *config,
                             const PGresult *answer);
void startup_resume(startup *s, walsender *w);

/* The user's changes come from this server from now on. */
void startup_note_begun(startup *s);
/* The connection has ended, with all before `position` taken, and nothing from `reached` on. */
void startup_note_progress(startup *s, uint64_t position, uint64_t reached);
/* Gives the reason for a gap, once; else NULL. */
const char *startup_take_gap(startup *s);

#endif
