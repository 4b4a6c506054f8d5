#include "base/buf.h"

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    FIRST_CAPACITY = 256,
    KEPT_CAPACITY = 256 * 1024
};

char *buf_grow(buf *b, size_t more) {
    if (b->failed || more > SIZE_MAX / 4 - b->size) {
        b->failed = true;
        return NULL;
    }
    size_t capacity = b->capacity ? b->capacity * 2 : FIRST_CAPACITY;
    if (capacity <= b->size + more)
        capacity = b->size + more + FIRST_CAPACITY;
    char *data = realloc(b->data, capacity);
    if (!data) {
        b->failed = true;
        return NULL;
    }
    b->data = data;
    b->capacity = capacity;
    return data + b->size;
}

void buf_free(buf *b) {
    free(b->data);
    *b = (buf){0};
}

void buf_reset(buf *b) {
    if (b->capacity > KEPT_CAPACITY)
        buf_free(b);
    b->size = 0;
    b->failed = false;
}

void buf_vprintf(buf *b, const char *format, va_list args) {
    va_list again;
    va_copy(again, args);
    int size = vsnprintf(NULL, 0, format, again);
    va_end(again);
    char *end = buf_reserve(b, (size_t)size);
    if (end)
        b->size += (size_t)vsnprintf(end, (size_t)size + 1, format, args);
}

void buf_printf(buf *b, const char *format, ...) {
    va_list args;
    va_start(args, format);
    buf_vprintf(b, format, args);
    va_end(args);
}

char *buf_string(buf *b) {
    char *end = buf_reserve(b, 0);
    if (b->failed)
        return NULL;
    *end = '\0';
    return b->data;
}
