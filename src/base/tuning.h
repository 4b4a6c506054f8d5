/* Every number by which calls are scheduled. docs/architecture.md has the rules that use them, and
 * test/pool/simulation holds those to their promise: a stall costs other tables' calls under 150
 * ms. */
#ifndef PGEV_BASE_TUNING_H
#define PGEV_BASE_TUNING_H

/* ---- The bound ---- */

/* The guard: the statement_timeout of undoable calls that share a connection. A run that outlasts
 * it is slow. A call may meet one stall while it waits and another once sent, so it is a third of
 * the promise. */
#define GUARD_MS 50
/* Work this old, besides the round trip, has escaped the guard or has none. */
#define OVERDUE_MS (GUARD_MS * 1.2)
/* The server refuses what it reaches this long after it was sent. That leaves a full pipeline some
 * slack, and has passed before the pipeline is overdue. */
#define DEADLINE_MS 40
/* A check of the deadline costs a tenth of a cheap write. Two guards still fit in the promise. */
#define STATEMENTS_PER_DEADLINE 2
/* For this long after a call that needs one, a connection is kept free. It spans a game's ticks. */
#define RESERVE_MS 1000

/* ---- A pipeline's size ---- */

/* More would gain little, and this process would idle while the server works. */
#define PIPELINE_STATEMENTS 128
/* Of expected server time, so that one which runs a little over still meets its deadline. */
#define PIPELINE_MS 25
/* Of parameters and expected results, which libpq's buffers keep room for ever after. */
#define PIPELINE_BYTES (1 << 20)
/* A pipeline that is this much older than a round trip may be stalled, so none follows it. After a
 * call that should take longer, cheaper ones go first. */
#define YOUNG_MS 1

/* ---- Spreading work ---- */

/* Waking another backend is worth it for this much work. */
#define WAKING_MS 0.08
/* A call this cheap costs the server little more than it costs this process. */
#define CHEAP_MS 0.015
/* So on a short link a backend takes this much of such reads, since more would split the merges. */
#define GATHER_MS 1.0
/* A write that takes longer, as for a disk, is answered without waiting for those behind it. */
#define PROMPT_ANSWER_MS 0.25

/* ---- What is known of a statement ---- */

/* Its expected time is a moving average over this many runs. */
#define AVERAGED_RUNS 8
/* Before its first run, about what parsing and planning take. */
#define UNMEASURED_MS 0.05
/* Its share of failures is taken over this many calls. Above the second figure, its neighbours
 * would lose more by sharing a Sync with it than they gain. */
#define FAILURE_RUNS 128
#define FAILING_SHARE 0.02

/* ---- Timing the server apart from a busy loop ---- */

/* How often a silent socket is looked at. A timer that short costs a quick call a tenth of its
 * time, so the first look is late, unless one of the last few segments was not quick. */
#define LOOK_MS 1
#define LATE_LOOK_MS 16
#define WARY_SEGMENTS 8

#endif
