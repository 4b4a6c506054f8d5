/* A backend's socket, on which bytes take time in each direction, and the protocol's framing. */
#ifndef SIMULATION_WIRE_H
#define SIMULATION_WIRE_H

#include <stdint.h>

#include "base/buf.h"

enum {
    WIRE_READ_BYTES = 1 << 16 /* the most at once */
};

/* Bytes on their way, and when each run of them arrives. */
typedef struct delay_line {
    buf bytes, arrivals;
    size_t taken, arrived, next_arrival;
} delay_line;

typedef struct wire {
    int fd;
    double one_way_ms;
    delay_line in, out;
    size_t flushed; /* of out. The rest is still in the backend's buffer */
    size_t message_start;
} wire;

typedef struct message {
    char type;
    const char *at, *end;
} message;

/* Takes what the client has sent. False once it has hung up. */
bool wire_receive(wire *w);
/* Hands the client what has reached it by now. False if that is nothing. */
bool wire_deliver(wire *w);
/* When bytes next arrive at either end; INFINITY for never. */
double wire_next_event(const wire *w);
void wire_close(wire *w);

/* The first message that has arrived, which stays until it is dropped. A startup packet has no
 * type. */
bool wire_peek(wire *w, bool has_type, message *m);
void wire_drop(wire *w, const message *m);
int64_t message_int(message *m, int size);
const char *message_text(message *m);

void wire_begin(wire *w, char type);
void wire_int(wire *w, int64_t number, int size);
void wire_text(wire *w, const char *text);
/* A DataRow's value. */
void wire_cell(wire *w, const char *text);
void wire_number_cell(wire *w, int64_t number, int size, bool binary);
void wire_end(wire *w);
void wire_flush(wire *w);

#endif
