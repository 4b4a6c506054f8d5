/* Looking at bytes: eight at a time, and as hex digits. */
#ifndef PGEV_CODEC_BYTES_H
#define PGEV_CODEC_BYTES_H

#include <endian.h>
#include <stdint.h>
#include <string.h>

/* A mask has the top bit set in the first byte that matches. Later bytes mean nothing. */
#define EACH_BYTE(byte) (0x0101010101010101U * (uint64_t)(byte))

static inline uint64_t eight_bytes(const char *at) {
    uint64_t word;
    memcpy(&word, at, sizeof word);
    return le64toh(word);
}

static inline uint64_t mask_below(uint64_t word, unsigned char limit) {
    return (word - EACH_BYTE(limit)) & ~word & EACH_BYTE(0x80);
}

static inline uint64_t mask_equal(uint64_t word, unsigned char byte) {
    return mask_below(word ^ EACH_BYTE(byte), 1);
}

/* The first quote, backslash or control character, or byte with a bit of `high`; else end. */
static inline const char *skip_plain_json(const char *at, const char *end, unsigned char high) {
    for (; end - at >= 8; at += 8) {
        uint64_t word = eight_bytes(at);
        uint64_t mask = mask_below(word, ' ') | mask_equal(word, '"') | mask_equal(word, '\\') |
                        (word & EACH_BYTE(high));
        if (mask)
            return at + __builtin_ctzll(mask) / 8;
    }
    while (at < end && (unsigned char)*at >= ' ' && *at != '"' && *at != '\\' && !(*at & high))
        at++;
    return at;
}

/* -1 if it is not a hex digit. */
static inline int hex_value(char c) {
    unsigned digit = (unsigned char)c - (unsigned)'0';
    unsigned letter = ((unsigned char)c | 0x20U) - 'a';
    return digit < 10 ? (int)digit : letter < 6 ? (int)letter + 10 : -1;
}

static inline char *hex_write(char *at, const char *bytes, size_t size) {
    static const char digits[] = "0123456789abcdef";
    for (size_t i = 0; i < size; i++) {
        *at++ = digits[(unsigned char)bytes[i] >> 4];
        *at++ = digits[bytes[i] & 15];
    }
    return at;
}

#endif
