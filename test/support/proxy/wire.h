/* Follows the messages that a PostgreSQL client sends, in order to count them. */
#ifndef PROXY_WIRE_H
#define PROXY_WIRE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct wire {
    unsigned char head[8];
    size_t have, skip;
    bool started;   /* past the startup packets, which have no type byte */
    bool encrypted; /* nothing more can be followed */
    bool cancel;    /* this connection is a cancel request */
} wire;

/* Adds to by_type[t] for each message of type t that begins in bytes. */
void wire_feed(wire *w, const unsigned char *bytes, size_t size, uint64_t by_type[256]);

#endif
