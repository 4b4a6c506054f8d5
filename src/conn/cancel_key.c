#include "conn/cancel_key.h"

#include <stdlib.h>
#include <string.h>

/* The pid and the key follow, as signed numbers. */
#define KEY_LINE "\nB\t12\tBackendKeyData\t"

bool key_trace_start(key_trace *trace, PGconn *pq) {
    if (libpq_cancels_without_blocking())
        return true;
    trace->file = open_memstream(&trace->text, &trace->size);
    if (!trace->file)
        return false;
    PQtrace(pq, trace->file);
    PQsetTraceFlags(pq, PQTRACE_SUPPRESS_TIMESTAMPS);
    return true;
}

bool key_trace_read(key_trace *trace, const PGconn *pq, int32_t *key) {
    if (!trace->file || fputc('\0', trace->file) == EOF || fflush(trace->file) != 0)
        return false;
    bool found = false;
    const char *end = trace->text + trace->size;
    for (char *at = trace->text;
         (at = memmem(at, (size_t)(end - at), KEY_LINE, strlen(KEY_LINE)));) {
        long pid = strtol(at + strlen(KEY_LINE), &at, 10);
        *key = (int32_t)strtol(at, &at, 10);
        found = pid == PQbackendPID(pq) && *at == '\n';
    }
    return found;
}

void key_trace_stop(key_trace *trace, PGconn *pq) {
    if (!trace->file)
        return;
    PQuntrace(pq);
    (void)fclose(trace->file);
    free(trace->text);
    *trace = (key_trace){0};
}
