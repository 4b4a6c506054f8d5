/* The calendar is computed here because gmtime and timegm read the zone's file, take a lock, and
 * count leap seconds under some values of TZ. */
#include "codec/timestamp.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "codec/number.h"

enum {
    MICROS = 1000000,
    DAY = 86400,
    /* Years start in March here, so that a leap day is the last of its year. */
    DAYS_IN_400_YEARS = 146097,
    DAYS_FROM_YEAR_0_TO_1970 = 719468,
    SECONDS_FROM_1970_TO_2000 = 946684800
};

/* 4714-11-24 BC and 294277-01-01 */
static const int64_t FIRST_SECOND = -210866803200, END_SECOND = 9224318016000;

/* Year 0 is 1 BC. */
typedef struct date {
    int64_t year, month, day;
} date;

static int64_t floor_divide(int64_t a, int64_t b) {
    return a / b - (a % b < 0);
}

static int64_t days_before_year(int64_t year) {
    return 365 * year + floor_divide(year, 4) - floor_divide(year, 100) + floor_divide(year, 400);
}

static int64_t days_before_month(int64_t months_after_march) {
    return (153 * months_after_march + 2) / 5;
}

static int64_t days_since_1970(date d) {
    return days_before_year(d.year - (d.month < 3)) + days_before_month((d.month + 9) % 12) +
           d.day - 1 - DAYS_FROM_YEAR_0_TO_1970;
}

static date date_of(int64_t days_after_1970) {
    int64_t days = days_after_1970 + DAYS_FROM_YEAR_0_TO_1970;
    int64_t year = floor_divide(400 * days, DAYS_IN_400_YEARS) + 1;
    while (days_before_year(year) > days)
        year--;
    days -= days_before_year(year);
    int64_t months = (5 * days + 2) / 153;
    return (date){year + (months >= 10), (months + 2) % 12 + 1,
                  days - days_before_month(months) + 1};
}

bool seconds_from_float(double real, seconds *s) {
    if (!(fabs(real) <= (double)END_SECOND))
        return false;
    double whole = floor(real);
    int32_t micros = (int32_t)lrint((real - whole) * MICROS);
    *s = (seconds){(int64_t)whole + micros / MICROS, micros % MICROS};
    return true;
}

double seconds_to_float(seconds s) {
    /* While the count of microseconds is exact, one division rounds only once. */
    if (llabs(s.whole) < (1LL << 53) / MICROS)
        return (double)(s.whole * MICROS + s.micros) / MICROS;
    return (double)s.whole + (double)s.micros / MICROS;
}

seconds timestamp_unpack(int64_t micros_since_2000) {
    int64_t rest = micros_since_2000 % MICROS;
    return (seconds){floor_divide(micros_since_2000, MICROS) + SECONDS_FROM_1970_TO_2000,
                     (int32_t)(rest < 0 ? rest + MICROS : rest)};
}

/* ---- Writing ---- */

static char *write_field(char *at, char before, int64_t value, int digits) {
    *at++ = before;
    for (int i = digits - 1; i >= 0; i--, value /= 10)
        at[i] = (char)('0' + value % 10);
    return at + digits;
}

char *timestamp_write(char *at, seconds unix_time) {
    if (unix_time.whole < FIRST_SECOND || unix_time.whole >= END_SECOND)
        return NULL;
    int64_t days = floor_divide(unix_time.whole, DAY), time = unix_time.whole - days * DAY;
    date d = date_of(days);
    int64_t year = d.year > 0 ? d.year : 1 - d.year;
    /* With fewer than four digits the server would guess at the century. */
    at = year < 1000 ? write_field(at, '0', year, 3) : int_write(at, year);
    at = write_field(write_field(at, '-', d.month, 2), '-', d.day, 2);
    at = write_field(write_field(at, ' ', time / 3600, 2), ':', time / 60 % 60, 2);
    at = write_field(at, ':', time % 60, 2);
    if (unix_time.micros)
        at = write_field(at, '.', unix_time.micros, 6);
    return mempcpy(at, "+00 BC", d.year > 0 ? 3 : 6);
}

/* The unit is spelled out: in a COPY to an `interval day`, a bare number would count days. */
char *interval_write(char *at, seconds length) {
    if (length.whole < 0 && length.micros) {
        *at++ = '-';
        length = (seconds){-(length.whole + 1), MICROS - length.micros};
    }
    at = write_field(int_write(at, length.whole), '.', length.micros, 6);
    return mempcpy(at, " seconds", 8);
}

/* ---- Reading ---- */

typedef struct reader {
    const char *at, *end;
    bool failed;
} reader;

static bool take(reader *r, char mark) {
    bool found = r->at < r->end && *r->at == mark;
    r->at += found;
    return found;
}

/* One to six digits. */
static int64_t read_digits(reader *r) {
    const char *start = r->at;
    int64_t value = 0;
    while (r->at < r->end && r->at < start + 6 && is_digit(*r->at))
        value = value * 10 + (*r->at++ - '0');
    r->failed |= r->at == start;
    return value;
}

static int64_t read_after(reader *r, char mark) {
    r->failed |= !take(r, mark);
    return read_digits(r);
}

/* Hours, then minutes and seconds if they are there. */
static int64_t read_time(reader *r) {
    int64_t time = read_digits(r) * 3600;
    time += take(r, ':') ? read_digits(r) * 60 : 0;
    return time + (take(r, ':') ? read_digits(r) : 0);
}

static int32_t read_micros(reader *r) {
    const char *start = r->at;
    int64_t micros = read_digits(r);
    for (ptrdiff_t digits = r->at - start; digits < 6; digits++)
        micros *= 10;
    return (int32_t)micros;
}

bool timestamp_parse(const char *text, size_t size, seconds *unix_time) {
    bool bc = size > 3 && memcmp(text + size - 3, " BC", 3) == 0;
    reader r = {text, text + size - (bc ? 3 : 0), false};
    date d = {.year = read_digits(&r)};
    d.year = bc ? 1 - d.year : d.year;
    d.month = read_after(&r, '-');
    d.day = read_after(&r, '-');
    r.failed |= !take(&r, ' ');
    unix_time->whole = days_since_1970(d) * DAY + read_time(&r);
    unix_time->micros = take(&r, '.') ? read_micros(&r) : 0;
    bool east = take(&r, '+');
    r.failed |= !east && !take(&r, '-');
    unix_time->whole += (east ? -1 : 1) * read_time(&r);
    return !r.failed && r.at == r.end;
}
