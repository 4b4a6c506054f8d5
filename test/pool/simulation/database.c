#include "database.h"

#include <math.h>

#include "support.h"

database db;
static job jobs[MOST_JOBS];

void database_restart(void) {
    db = (database){0};
    for (int i = 0; i < TABLES; i++)
        db.tables[i].ms = BY_KEY_MS;
}

int job_new(job wanted) {
    assert_true(db.job_count < MOST_JOBS);
    jobs[db.job_count] = wanted;
    return db.job_count++;
}

job *job_numbered(int number) {
    assert_in_range(number, 0, db.job_count - 1);
    return &jobs[number];
}

double job_run(job *j, double from) {
    db.overlaps += j->open;
    j->open = true;
    j->runs++;
    return fmax(from, j->needs_locked_row ? j->table->row_locked_until : 0) + j->table->ms +
           j->extra_ms;
}

void job_end(job *j, bool commits) {
    j->open = false;
    j->commits += commits;
}
