#include "wire.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "pgev.h"
#include "support.h"

enum {
    SEND_BUFFER_BYTES = 8192 /* a backend flushes when this is full */
};

typedef struct arrival {
    double at;
    size_t end;
} arrival;

/* ---- Delay ---- */

static void set_off(delay_line *line, double ms) {
    buf_append(&line->arrivals, &(arrival){pgev_now() + ms, line->bytes.size}, sizeof(arrival));
}

static arrival next_arrival(const delay_line *line) {
    arrival next = {.at = INFINITY};
    if (line->next_arrival < line->arrivals.size)
        memcpy(&next, line->arrivals.data + line->next_arrival, sizeof next);
    return next;
}

static size_t available(delay_line *line) {
    for (; next_arrival(line).at <= pgev_now(); line->next_arrival += sizeof(arrival))
        line->arrived = next_arrival(line).end;
    return line->arrived - line->taken;
}

/* True if that has emptied it. */
static bool take(delay_line *line, size_t size) {
    line->taken += size;
    if (line->taken < line->bytes.size)
        return false;
    line->bytes.size = line->arrivals.size = line->taken = line->arrived = line->next_arrival = 0;
    return true;
}

bool wire_receive(wire *w) {
    ssize_t size =
        recv(w->fd, buf_reserve(&w->in.bytes, WIRE_READ_BYTES), WIRE_READ_BYTES, MSG_DONTWAIT);
    if (size <= 0)
        return false;
    w->in.bytes.size += (size_t)size;
    set_off(&w->in, w->one_way_ms);
    return true;
}

bool wire_deliver(wire *w) {
    available(&w->in);
    size_t size = available(&w->out);
    if (!size)
        return false;
    ssize_t sent = send(w->fd, w->out.bytes.data + w->out.taken, size, MSG_DONTWAIT | MSG_NOSIGNAL);
    assert_true(sent < 0 || (size_t)sent == size);
    if (take(&w->out, size))
        w->flushed = 0;
    return true;
}

double wire_next_event(const wire *w) {
    return fmin(next_arrival(&w->in).at, next_arrival(&w->out).at);
}

void wire_close(wire *w) {
    close(w->fd);
    buf_free(&w->in.bytes);
    buf_free(&w->in.arrivals);
    buf_free(&w->out.bytes);
    buf_free(&w->out.arrivals);
}

/* ---- Reading ---- */

bool wire_peek(wire *w, bool has_type, message *m) {
    size_t size = available(&w->in);
    if (size < 4u + has_type)
        return false;
    const char *start = w->in.bytes.data + w->in.taken;
    *m = (message){.type = (char)(has_type ? *start : 0), .at = start + has_type};
    m->end = start + has_type + message_int(m, 4);
    return m->end <= start + size;
}

void wire_drop(wire *w, const message *m) {
    take(&w->in, (size_t)(m->end - w->in.bytes.data) - w->in.taken);
}

int64_t message_int(message *m, int size) {
    uint64_t bits = *m->at & 0x80 ? UINT64_MAX : 0;
    while (size-- > 0)
        bits = bits << 8 | (unsigned char)*m->at++;
    return (int64_t)bits;
}

const char *message_text(message *m) {
    const char *text = m->at;
    m->at += strlen(text) + 1;
    return text;
}

/* ---- Writing ---- */

static void write_int(char *to, uint64_t bits, int size) {
    for (; size > 0; bits >>= 8)
        to[--size] = (char)bits;
}

void wire_begin(wire *w, char type) {
    buf_byte(&w->out.bytes, type);
    w->message_start = w->out.bytes.size;
    wire_int(w, 0, 4);
}

void wire_int(wire *w, int64_t number, int size) {
    write_int(buf_reserve(&w->out.bytes, (size_t)size), (uint64_t)number, size);
    w->out.bytes.size += (size_t)size;
}

void wire_text(wire *w, const char *text) {
    buf_append(&w->out.bytes, text, strlen(text) + 1);
}

void wire_cell(wire *w, const char *text) {
    wire_int(w, (int64_t)strlen(text), 4);
    buf_text(&w->out.bytes, text);
}

void wire_number_cell(wire *w, int64_t number, int size, bool binary) {
    char digits[24];
    if (binary) {
        wire_int(w, size, 4);
        wire_int(w, number, size);
        return;
    }
    (void)snprintf(digits, sizeof digits, "%" PRId64, number);
    wire_cell(w, digits);
}

void wire_end(wire *w) {
    buf *bytes = &w->out.bytes;
    write_int(bytes->data + w->message_start, bytes->size - w->message_start, 4);
    if (bytes->size - w->flushed >= SEND_BUFFER_BYTES)
        wire_flush(w);
}

void wire_flush(wire *w) {
    if (w->flushed < w->out.bytes.size)
        set_off(&w->out, w->one_way_ms);
    w->flushed = w->out.bytes.size;
}
