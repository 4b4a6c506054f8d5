#include "server/overlay.h"

#include <stdio.h>

#include "server/server.h"

enum {
    SETTINGS_PER_STATEMENT = 4,
    KEEPER_SIZE = sizeof "pgev.earlier_00"
};

#define SET(name, value) "pg_catalog.set_config(" name ", " value ", true) IS NULL"
#define SET_1 "SELECT WHERE " SET("$1", "$2")
#define SET_2 SET_1 " OR " SET("$3", "$4")
#define SET_3 SET_2 " OR " SET("$5", "$6")
#define SET_4 SET_3 " OR " SET("$7", "$8")

/* Each name has its value after it. A NULL value is the server's default. */
typedef struct changes {
    size_t count;
    const char *items[2 * PGEV_MAX_SETTINGS][2];
} changes;

static void add_change(changes *all, const char *name, const char *value) {
    all->items[all->count][0] = name;
    all->items[all->count++][1] = value;
}

static void find_changes(changes *all, const server *s, const call_settings *wanted,
                         const call_settings *in_force) {
    all->count = 0;
    if (in_force)
        EACH_SETTING (name, value, in_force)
            if (!call_settings_value(wanted, name))
                add_change(all, name, config_setting(s->context->config, name));
    if (!wanted)
        return;
    uint64_t overrides = wanted->overrides;
    EACH_SETTING (name, value, wanted) {
        const char *old = call_settings_value(in_force, name);
        if (overrides & 1 || !old || strcmp(old, value) != 0)
            add_change(all, name, value);
        overrides >>= 1;
    }
}

static void send(server *s, const char *sql, size_t count, const char *const *values,
                 pgev_call *call) {
    conn_params params = {.count = (int)count, .values = values};
    for (size_t i = 0; i < count; i++)
        params.bytes += values[i] ? strlen(values[i]) : 0;
    prepared_send_text(s, sql, &params);
    pending_push(s, (step){.call = call, .index = NO_PART, .role = STEP_SETTINGS});
}

void overlay_send(server *s, const call_settings *wanted, const call_settings *in_force,
                  pgev_call *call) {
    static const char *const texts[SETTINGS_PER_STATEMENT] = {SET_1, SET_2, SET_3, SET_4};
    changes all;
    if (wanted == in_force)
        return;
    find_changes(&all, s, wanted, in_force);
    for (size_t done = 0, count; done < all.count; done += count) {
        const char *values[2 * SETTINGS_PER_STATEMENT];
        count =
            all.count - done < SETTINGS_PER_STATEMENT ? all.count - done : SETTINGS_PER_STATEMENT;
        memcpy(values, &all.items[done], count * sizeof *all.items);
        send(s, texts[count - 1], 2 * count, values, call);
    }
}

void overlay_send_for_session(server *s, call_settings *wanted, pgev_call *call) {
    if (!wanted)
        return;
    EACH_SETTING (name, value, wanted)
        send(s, "SELECT pg_catalog.set_config($1, $2, false)", 2, (const char *[]){name, value},
             call);
    session_note_overlay(s, wanted);
}

static void name_keeper(char keeper[KEEPER_SIZE], size_t index) {
    (void)snprintf(keeper, KEEPER_SIZE, "pgev.earlier_%u", (unsigned)index % 100);
}

void overlay_send_revocably(server *s, const call_settings *wanted, const call_settings *in_force,
                            pgev_call *call) {
    changes all;
    find_changes(&all, s, wanted, in_force);
    for (size_t i = 0; i < all.count; i++) {
        char keeper[KEEPER_SIZE];
        name_keeper(keeper, i);
        send(s,
             "SELECT WHERE " SET("$3", "pg_catalog.current_setting($1, true)") " OR " SET("$1",
                                                                                          "$2"),
             3, (const char *[]){all.items[i][0], all.items[i][1], keeper}, call);
    }
}

/* Backwards, so that the role comes first. */
void overlay_revoke(server *s, const call_settings *wanted, const call_settings *in_force,
                    void (*undone)(server *s)) {
    changes all;
    find_changes(&all, s, wanted, in_force);
    for (size_t i = all.count; i-- > 0;) {
        char keeper[KEEPER_SIZE];
        name_keeper(keeper, i);
        send(s, "SELECT WHERE " SET("$1", "pg_catalog.current_setting($2)"), 2,
             (const char *[]){all.items[i][0], keeper}, NULL);
    }
    pending_on_success(s, undone);
}
