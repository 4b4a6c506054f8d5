#include <math.h>

#include "process.h"

#define EACH_JOB(j, t)                                                \
    for (job **j = (job **)(void *)(t)->jobs.data,                    \
             **end = (j) ? (j) + (t)->jobs.size / sizeof *(j) : NULL; \
         (j) != end; (j)++)

double transaction_commit_ms(const transaction *t) {
    double ms = 0;
    EACH_JOB(j, t)
    ms = fmax(ms, (*j)->writes ? (*j)->table->commit_ms : 0);
    return ms;
}

void transaction_add_job(transaction *t, job *j) {
    buf_append(&t->jobs, &j, sizeof j);
}

void transaction_end(transaction *t, bool commits) {
    bool wrote = false;
    EACH_JOB(j, t) {
        job_end(*j, commits);
        wrote |= (*j)->writes;
    }
    db.commits += commits && wrote;
    t->jobs.size = 0;
    t->mark = 0;
    if (commits)
        t->committed_timeout_ms = t->session_timeout_ms;
    t->timeout_ms = t->session_timeout_ms = t->committed_timeout_ms;
}

bool advisory_lock_is_held(const process *asker, int64_t key, bool exclusive) {
    for (const process *p = processes; p < processes + MOST_PROCESSES; p++) {
        if (!p->pid || p == asker)
            continue;
        if (p->transaction.mark == key)
            return true;
        for (int i = 0; exclusive && i < p->transaction.stop_count; i++)
            if (p->transaction.stops[i] == key)
                return true;
    }
    return false;
}
