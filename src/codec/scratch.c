#include "codec/scratch.h"

#include <stdlib.h>

enum {
    FIRST_CHUNK = 4096,
    KEPT_CHUNK = 256 * 1024
};

struct string_chunk {
    string_chunk *older;
    size_t used, capacity;
    char bytes[];
};

const char OUT_OF_MEMORY[] = "out of memory";

static void free_chunks(string_chunk **first) {
    while (*first) {
        string_chunk *older = (*first)->older;
        free(*first);
        *first = older;
    }
}

pgev_scratch *pgev_scratch_new(void) {
    return calloc(1, sizeof(pgev_scratch));
}

void pgev_scratch_free(pgev_scratch *scratch) {
    if (!scratch)
        return;
    buf_free(&scratch->values);
    buf_free(&scratch->text);
    free_chunks(&scratch->chunks);
    free(scratch);
}

void pgev_scratch_trim(pgev_scratch *scratch) {
    buf_reset(&scratch->values);
    buf_reset(&scratch->text);
    if (scratch->chunks && scratch->chunks->capacity > KEPT_CHUNK)
        free_chunks(&scratch->chunks);
}

void pgev_scratch_tag(pgev_scratch *scratch, bool tags) {
    scratch->tags = tags;
}

void scratch_clear_strings(pgev_scratch *scratch) {
    free_chunks(&scratch->chunks->older);
    scratch->chunks->used = 0;
}

char *scratch_bytes(pgev_scratch *scratch, size_t size) {
    string_chunk *newest = scratch->chunks;
    if (!newest || newest->capacity - newest->used < size) {
        size_t capacity = newest ? 2 * newest->capacity : FIRST_CHUNK;
        capacity = capacity < size ? size : capacity;
        newest = malloc(sizeof *newest + capacity);
        if (!newest)
            return NULL;
        *newest = (string_chunk){.older = scratch->chunks, .capacity = capacity};
        scratch->chunks = newest;
    }
    newest->used += size;
    return newest->bytes + newest->used - size;
}
