#include "statement/merged.h"

#include <math.h>
#include <stdlib.h>

#include "sql/merge.h"

enum {
    FIRST_PAUSE_MS = 50,
    LONGEST_PAUSE_MS = 60000,
    SLOWER_RUNS = 6 /* of the last 8 */
};

static Oid *array_types(const Oid *types, size_t count, const mirror *catalog) {
    Oid *arrays = malloc(count * sizeof *arrays);
    for (size_t i = 0; arrays && i < count; i++) {
        if (!(arrays[i] = mirror_array_type(catalog, types[i]))) {
            free(arrays);
            return NULL;
        }
    }
    return arrays;
}

void merged_init(merged_form *m, const char *sql, const Oid *types, size_t count, const reach *r,
                 const mirror *catalog) {
    buf text = {0};
    bool by_equality;
    Oid *arrays;
    if (count == 0 || count > MOST_MERGED_PARAMS)
        merged_give_up(m, count ? "it has over 32 parameters" : "it has no parameters");
    else if (r->effects & EFFECT_UNMERGEABLE)
        merged_give_up(m, "it reaches an index that may answer approximately, or pg_column_size");
    else if (!sql_write_merged(&text, sql, count, &by_equality) || !buf_string(&text))
        merged_give_up(m, "a parameter is by itself a column, or the text cannot be rewritten");
    else if (!(arrays = array_types(types, count, catalog)))
        merged_give_up(m, "a parameter is an array or a composite");
    else
        *m = (merged_form){.state = by_equality ? MERGE_READY : MERGE_AWAITING_GENERIC_PLAN,
                           .text = text.data,
                           .types = arrays,
                           .pause_ms = FIRST_PAUSE_MS};
    if (!m->text)
        buf_free(&text);
}

void merged_free(merged_form *m) {
    free(m->text);
    free(m->types);
}

void merged_give_up(merged_form *m, const char *why) {
    m->state = MERGE_NEVER;
    m->obstacle = why;
}

void merged_note_generic_plan(merged_form *m) {
    if (m->state != MERGE_AWAITING_GENERIC_PLAN)
        return;
    m->state = MERGE_READY;
    m->after = 0;
    m->pause_ms = FIRST_PAUSE_MS;
}

void merged_pause(merged_form *m, const char *why, double now) {
    if (now < m->after) /* other runs that were in flight tell nothing new */
        return;
    m->obstacle = why;
    m->after = now + m->pause_ms;
    m->pause_ms = fmin(m->pause_ms * 4, LONGEST_PAUSE_MS);
}

void merged_note_run(merged_form *m, bool slower, double now) {
    m->slower = (uint8_t)(m->slower << 1 | slower);
    if (!m->slower)
        m->pause_ms = FIRST_PAUSE_MS;
    else if (slower && __builtin_popcount(m->slower) >= SLOWER_RUNS)
        merged_pause(m, "merging has proved slower", now);
}

const char *merged_obstacle(const merged_form *m, double now) {
    if (m->state == MERGE_AWAITING_GENERIC_PLAN)
        return "a parameter is not one side of an =, and the server has not settled on one plan";
    return merged_is_ready(m, now) ? NULL : m->obstacle;
}
