/* The neutral values of pgev.h. */
#include <string.h>

#include "pgev.h"

pgev_value pgev_null(void) {
    return (pgev_value){.kind = PGEV_NULL};
}

pgev_value pgev_bool(bool boolean) {
    return (pgev_value){.kind = PGEV_BOOL, .as.boolean = boolean};
}

pgev_value pgev_int(int64_t integer) {
    return (pgev_value){.kind = PGEV_INT, .as.integer = integer};
}

pgev_value pgev_float(double real) {
    return (pgev_value){.kind = PGEV_FLOAT, .as.real = real};
}

pgev_value pgev_text(const char *text) {
    return text ? pgev_bytes(text, strlen(text)) : pgev_null();
}

pgev_value pgev_bytes(const void *bytes, size_t size) {
    static const char too_long[] = "a string of 4 GiB or more";
    if (size > UINT32_MAX)
        return (pgev_value){.kind = PGEV_UNFIT, .size = sizeof too_long - 1, .as.bytes = too_long};
    return (pgev_value){.kind = PGEV_STRING, .size = (uint32_t)size, .as.bytes = size ? bytes : ""};
}

pgev_value pgev_list(uint32_t count) {
    return (pgev_value){.kind = PGEV_LIST, .size = count};
}

pgev_value pgev_map(uint32_t pairs) {
    return (pgev_value){.kind = PGEV_MAP, .size = pairs};
}

const pgev_value *pgev_value_next(const pgev_value *value) {
    for (size_t left = 1; left; left--, value++) {
        if (value->kind == PGEV_LIST)
            left += value->size;
        else if (value->kind == PGEV_MAP)
            left += 2 * (size_t)value->size;
        else if (value->kind == PGEV_JSON || value->kind == PGEV_TAGGED)
            left++;
    }
    return value;
}
