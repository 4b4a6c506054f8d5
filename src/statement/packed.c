#include "statement/packed.h"

#include <stdlib.h>
#include <string.h>

enum {
    MOST_PACKED_BYTES = 768
};

static cell name_of(const PGresult *result, int column) {
    const char *name = PQfname(result, column);
    return (cell){name, strlen(name)};
}

static packed *allocate(const PGresult *result, size_t text_bytes) {
    int rows = PQntuples(result), columns = PQnfields(result);
    size_t starts = ((size_t)rows + 1) * (size_t)columns + 1;
    size_t size = sizeof(packed) + (size_t)columns * (sizeof(type *) + sizeof(Oid)) +
                  starts * sizeof(uint16_t) + text_bytes;
    for (int column = 0; column < columns && size <= MOST_PACKED_BYTES; column++)
        size += name_of(result, column).size + 1;
    packed *p = size <= MOST_PACKED_BYTES ? malloc(size) : NULL;
    if (!p)
        return NULL;
    *p = (packed){.rows = rows, .columns = columns, .types = (const type **)(p + 1)};
    p->oids = (Oid *)(p->types + columns);
    p->starts = (uint16_t *)(p->oids + columns);
    p->text = (char *)(p->starts + starts);
    return p;
}

packed *pack(const PGresult *result, size_t bytes) {
    packed *p = allocate(result, bytes);
    if (!p)
        return NULL;
    size_t used = 0;
    uint16_t *start = p->starts;
    *start = 0;
    for (int row = -1; row < p->rows && p->columns; row++) {
        for (int column = 0; column < p->columns; column++) {
            cell from = row < 0 ? name_of(result, column) : unpacked_cell(result, row, column);
            if (from.bytes) {
                memcpy(p->text + used, from.bytes, from.size + 1);
                used += from.size + 1;
            }
            *++start = (uint16_t)used;
        }
    }
    for (int column = 0; column < p->columns; column++)
        p->oids[column] = PQftype(result, column);
    return p;
}
