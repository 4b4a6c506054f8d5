/* Where decoded values go. Decoders return NULL, or a constant that says what is wrong. */
#ifndef PGEV_CODEC_SCRATCH_H
#define PGEV_CODEC_SCRATCH_H

#include "base/buf.h"
#include "pgev.h"

typedef struct string_chunk string_chunk;

struct pgev_scratch {
    buf values; /* may move, so a container is known by its offset while it is being filled */
    string_chunk *chunks; /* strings, which never move; the newest and largest first */
    buf text;             /* what pgev_json_encode wrote */
    bool tags;
};

extern const char OUT_OF_MEMORY[];

void scratch_clear_strings(pgev_scratch *scratch);
/* Room for a string, or NULL. */
char *scratch_bytes(pgev_scratch *scratch, size_t size);

static inline void scratch_clear(pgev_scratch *scratch) {
    scratch->values.size = 0;
    scratch->values.failed = false;
    if (scratch->chunks)
        scratch_clear_strings(scratch);
}

/* A failure shows in values.failed. */
static inline void scratch_push(pgev_scratch *scratch, pgev_value value) {
    pgev_value *slot = (void *)buf_reserve(&scratch->values, sizeof value);
    if (slot) {
        slot->kind = value.kind;
        slot->size = value.size;
        slot->as = value.as;
        scratch->values.size += sizeof value;
    }
}

static inline void scratch_push_int(pgev_scratch *scratch, int64_t integer) {
    scratch_push(scratch, (pgev_value){.kind = PGEV_INT, .as.integer = integer});
}

static inline void scratch_push_float(pgev_scratch *scratch, double real) {
    scratch_push(scratch, (pgev_value){.kind = PGEV_FLOAT, .as.real = real});
}

static inline void scratch_push_bool(pgev_scratch *scratch, bool boolean) {
    scratch_push(scratch, (pgev_value){.kind = PGEV_BOOL, .as.boolean = boolean});
}

static inline void scratch_push_null(pgev_scratch *scratch) {
    scratch_push(scratch, (pgev_value){.kind = PGEV_NULL});
}

static inline void scratch_push_string(pgev_scratch *scratch, const char *bytes, size_t size) {
    scratch_push(scratch,
                 (pgev_value){.kind = PGEV_STRING, .size = (uint32_t)size, .as.bytes = bytes});
}

/* Starts a container, and gives what scratch_close needs to set its size. */
static inline size_t scratch_open(pgev_scratch *scratch, pgev_kind kind) {
    size_t offset = scratch->values.size;
    scratch_push(scratch, (pgev_value){.kind = kind});
    return offset;
}

static inline void scratch_close(pgev_scratch *scratch, size_t opened, uint32_t count) {
    if (!scratch->values.failed)
        ((pgev_value *)(void *)(scratch->values.data + opened))->size = count;
}

#endif
