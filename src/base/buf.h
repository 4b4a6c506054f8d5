/* A growing byte buffer. All zeros is empty. A failed allocation sets `failed` and drops the write,
 * so a writer checks once, at the end. */
#ifndef PGEV_BASE_BUF_H
#define PGEV_BASE_BUF_H

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <string.h>

typedef struct buf {
    char *data;
    size_t size, capacity;
    bool failed;
} buf;

char *buf_grow(buf *b, size_t more);
void buf_free(buf *b);
/* Empties it, and gives back the memory if that is large. */
void buf_reset(buf *b);
__attribute__((format(printf, 2, 3))) void buf_printf(buf *b, const char *format, ...);
__attribute__((format(printf, 2, 0))) void buf_vprintf(buf *b, const char *format, va_list args);
/* The contents with a NUL after them, or NULL if a write failed. */
char *buf_string(buf *b);

/* Room for more bytes at the end, or NULL. The caller adds what it wrote to size. */
static inline char *buf_reserve(buf *b, size_t more) {
    return b->capacity - b->size > more ? b->data + b->size : buf_grow(b, more);
}

static inline void buf_append(buf *b, const void *bytes, size_t size) {
    char *end = buf_reserve(b, size);
    if (end && size) {
        memcpy(end, bytes, size);
        b->size += size;
    }
}

static inline void buf_byte(buf *b, char byte) {
    buf_append(b, &byte, 1);
}

static inline void buf_text(buf *b, const char *text) {
    buf_append(b, text, strlen(text));
}

#endif
