/* Looking at bytes: eight at a time, as UTF-8, and as hex digits. */
#ifndef PGEV_CODEC_BYTES_H
#define PGEV_CODEC_BYTES_H

#include <endian.h>
#include <stdbool.h>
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

static inline bool byte_between(char byte, unsigned low, unsigned high) {
    return (unsigned char)byte - low <= high - low;
}

/* The end of the UTF-8 character that starts at this byte, which is not ASCII; NULL if invalid.
 * The second byte's range rules out overlong forms, surrogates and all past U+10FFFF. */
static inline const char *utf8_skip(const char *at, const char *end) {
    unsigned char lead = (unsigned char)*at;
    if (lead < 0xE0)
        return lead >= 0xC2 && end - at >= 2 && byte_between(at[1], 0x80, 0xBF) ? at + 2 : NULL;
    if (end - at < 3 || !byte_between(at[2], 0x80, 0xBF))
        return NULL;
    if (lead < 0xF0)
        return byte_between(at[1], lead == 0xE0 ? 0xA0 : 0x80, lead == 0xED ? 0x9F : 0xBF) ? at + 3
                                                                                           : NULL;
    if (lead > 0xF4 || end - at < 4 || !byte_between(at[3], 0x80, 0xBF))
        return NULL;
    return byte_between(at[1], lead == 0xF0 ? 0x90 : 0x80, lead == 0xF4 ? 0x8F : 0xBF) ? at + 4
                                                                                       : NULL;
}

/* The first byte that is ASCII or starts no valid character; else end. */
static inline const char *skip_multibyte(const char *at, const char *end) {
    for (const char *next; at < end && *at & 0x80 && (next = utf8_skip(at, end));)
        at = next;
    return at;
}

/* The first byte that is NUL or not ASCII; else end. */
static inline const char *skip_ascii(const char *at, const char *end) {
    for (; end - at >= 8; at += 8) {
        uint64_t word = eight_bytes(at);
        if (((word - EACH_BYTE(1)) | word) & EACH_BYTE(0x80))
            break;
    }
    while (at < end && byte_between(*at, 1, 0x7F))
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
