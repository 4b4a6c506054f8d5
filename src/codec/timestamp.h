/* Times as Unix seconds, in the proleptic Gregorian calendar that the server uses. */
#ifndef PGEV_CODEC_TIMESTAMP_H
#define PGEV_CODEC_TIMESTAMP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The server counts microseconds from 2000, which reaches further than a count from 1970 could. */
typedef struct seconds {
    int64_t whole;  /* rounded down */
    int32_t micros; /* 0 to 999999 */
} seconds;

enum {
    SECONDS_TEXT_MAX = 48
};

/* Rounds to a microsecond. False for NaN, and beyond any time that the server holds. */
bool seconds_from_float(double real, seconds *s);
double seconds_to_float(seconds s);

/* These write at most SECONDS_TEXT_MAX bytes, with no NUL, and return the end. */
/* NULL if it is out of the server's range. */
char *timestamp_write(char *at, seconds unix_time);
char *interval_write(char *at, seconds length);

/* Reads a finite timestamptz in the ISO style, with any zone's offset. */
bool timestamp_parse(const char *text, size_t size, seconds *unix_time);
/* From the binary format. */
seconds timestamp_unpack(int64_t micros_since_2000);

#endif
