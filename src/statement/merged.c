#include "statement/merged.h"

#include <math.h>
#include <stdlib.h>

#include "sql/merge.h"
#include "statement/history.h"

enum {
    FIRST_PAUSE_MS = 50,
    LONGEST_PAUSE_MS = 60000,
    SLOWER_RUNS = 6 /* of the last 8 */
};

static Oid *array_types(const Oid *types, size_t count, const walk *w) {
    Oid *arrays = malloc(count * sizeof *arrays);
    for (size_t i = 0; arrays && i < count; i++) {
        if (!(arrays[i] = walk_array_type(w, types[i]))) {
            free(arrays);
            return NULL;
        }
    }
    return arrays;
}

void merged_init(merged_form *m, const char *sql, const Oid *types, size_t count, const walk *w) {
    buf text = {0};
    bool by_equality;
    Oid *arrays = sql_write_merged(&text, sql, count, &by_equality) && buf_string(&text)
                      ? array_types(types, count, w)
                      : NULL;
    if (!arrays) {
        buf_free(&text);
        return;
    }
    *m = (merged_form){.state = by_equality ? MERGE_READY : MERGE_AWAITING_GENERIC_PLAN,
                       .text = text.data,
                       .types = arrays,
                       .pause_ms = FIRST_PAUSE_MS};
}

void merged_free(merged_form *m) {
    free(m->text);
    free(m->types);
}

void merged_give_up(merged_form *m) {
    m->state = MERGE_NEVER;
}

void merged_note_generic_plan(merged_form *m) {
    if (m->state != MERGE_AWAITING_GENERIC_PLAN)
        return;
    m->state = MERGE_READY;
    m->after = 0;
    m->pause_ms = FIRST_PAUSE_MS;
}

void merged_pause(merged_form *m, double now) {
    if (now < m->after) /* other runs that were in flight tell nothing new */
        return;
    m->after = now + m->pause_ms;
    m->pause_ms = fmin(m->pause_ms * 4, LONGEST_PAUSE_MS);
    m->ms = 0;
}

void merged_note_run(merged_form *m, double ms_each, bool slower, double now) {
    m->ms = moving_average(m->ms, ms_each, m->ms > 0 ? AVERAGED_RUNS : 1);
    m->slower = (uint8_t)(m->slower << 1 | slower);
    if (!m->slower)
        m->pause_ms = FIRST_PAUSE_MS;
    else if (slower && __builtin_popcount(m->slower) >= SLOWER_RUNS)
        merged_pause(m, now);
}
