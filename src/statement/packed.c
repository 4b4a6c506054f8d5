#include "statement/packed.h"

#include <string.h>

/* False if the tables alone would not fit. */
static bool lay_out(packed *p, size_t rows, size_t columns) {
    size_t starts = (rows + 1) * columns + 1;
    if (sizeof *p + columns * (sizeof(type *) + sizeof(Oid)) + starts * sizeof(uint16_t) >
        PACKED_BYTES)
        return false;
    p->types = (const type **)(p + 1);
    p->oids = (Oid *)(p->types + columns);
    p->starts = (uint16_t *)(p->oids + columns);
    p->text = (char *)(p->starts + starts);
    return true;
}

static cell name_of(const PGresult *result, int column) {
    const char *name = PQfname(result, column);
    return (cell){name, strlen(name)};
}

bool pack(packed *p, const PGresult *result) {
    p->rows = PQntuples(result);
    p->columns = PQnfields(result);
    if (!lay_out(p, (size_t)p->rows, (size_t)p->columns))
        return false;
    size_t used = 0, room = (size_t)((char *)p + PACKED_BYTES - p->text);
    uint16_t *start = p->starts;
    *start = 0;
    for (int row = -1; row < p->rows && p->columns; row++) {
        for (int column = 0; column < p->columns; column++) {
            cell from = row < 0 ? name_of(result, column) : unpacked_cell(result, row, column);
            size_t size = from.bytes ? from.size + 1 : 0;
            if (size > room - used)
                return false;
            if (size)
                memcpy(p->text + used, from.bytes, size);
            used += size;
            *++start = (uint16_t)used;
        }
    }
    for (int column = 0; column < p->columns; column++)
        p->oids[column] = PQftype(result, column);
    return true;
}
