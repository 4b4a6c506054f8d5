#include "wire.h"

enum {
    TLS_HANDSHAKE = 0x16,
    PROTOCOL_MAJOR = 3,
    CANCEL_CODE = 80877102
};

static uint32_t read_u32(const unsigned char *p) {
    return (uint32_t)p[0] << 24 | (uint32_t)p[1] << 16 | (uint32_t)p[2] << 8 | p[3];
}

static void take_startup_head(wire *w) {
    uint32_t code = read_u32(w->head + 4);
    w->encrypted = w->head[0] == TLS_HANDSHAKE;
    w->cancel = code == CANCEL_CODE;
    w->started = code >> 16 == PROTOCOL_MAJOR;
    w->skip = read_u32(w->head) - 8;
    w->have = 0;
}

static void take_message_head(wire *w, uint64_t by_type[256]) {
    by_type[w->head[0]]++;
    w->skip = read_u32(w->head + 1) - 4;
    w->have = 0;
}

void wire_feed(wire *w, const unsigned char *bytes, size_t size, uint64_t by_type[256]) {
    for (size_t at = 0; at < size && !w->encrypted;) {
        if (w->skip) {
            size_t step = w->skip < size - at ? w->skip : size - at;
            w->skip -= step;
            at += step;
            continue;
        }
        w->head[w->have++] = bytes[at++];
        if (w->started && w->have == 5)
            take_message_head(w, by_type);
        else if (w->have == 8)
            take_startup_head(w);
    }
}
