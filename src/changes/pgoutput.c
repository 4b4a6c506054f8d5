#include "changes/pgoutput.h"

#include <endian.h>
#include <string.h>

/* The protocol counts microseconds from the start of 2000. */
#define EPOCH_MS 946684800000.0

/* A list is also the reader of its bytes. After a fault its `at` is NULL, and reads give zeros. */
typedef pgoutput_list reader;

static const char *read_bytes(reader *r, size_t size) {
    const char *bytes = r->at && (size_t)(r->end - r->at) >= size ? r->at : NULL;
    r->at = bytes ? bytes + size : NULL;
    return bytes;
}

static inline uint64_t read_number(reader *r, size_t size) {
    const char *bytes = read_bytes(r, size);
    uint64_t number = 0;
    if (bytes)
        memcpy((char *)&number + sizeof number - size, bytes, size);
    return be64toh(number);
}

static char read_letter(reader *r) {
    return (char)read_number(r, 1);
}

static double read_time(reader *r) {
    return EPOCH_MS + (double)(int64_t)read_number(r, 8) / 1000;
}

static const char *read_string(reader *r) {
    return r->at ? read_bytes(r, strnlen(r->at, (size_t)(r->end - r->at)) + 1) : NULL;
}

/* ---- Lists ---- */

pgoutput_column pgoutput_next_column(pgoutput_list *columns) {
    pgoutput_column column;
    read_bytes(columns, 1); /* whether it is in the key */
    column.name = read_string(columns);
    column.type = (uint32_t)read_number(columns, 4);
    read_bytes(columns, 4); /* the type's modifier */
    columns->count--;
    return column;
}

pgoutput_cell pgoutput_next_cell(pgoutput_list *cells) {
    char kind = read_letter(cells);
    pgoutput_cell cell = {.unchanged = kind == 'u'};
    if (kind == 't') {
        cell.size = (size_t)read_number(cells, 4);
        cell.text = read_bytes(cells, cell.size);
    } else if (kind != 'n' && kind != 'u') {
        cells->at = NULL;
    }
    cells->count--;
    return cell;
}

pgoutput_cell pgoutput_next_filled_cell(pgoutput_list *cells, pgoutput_list *old) {
    pgoutput_cell cell = pgoutput_next_cell(cells);
    if (!old->count)
        return cell;
    pgoutput_cell before = pgoutput_next_cell(old);
    return cell.unchanged && before.text ? before : cell;
}

uint32_t pgoutput_next_oid(pgoutput_list *oids) {
    oids->count--;
    return (uint32_t)read_number(oids, 4);
}

static pgoutput_list read_tuple(reader *r) {
    r->count = (size_t)read_number(r, 2);
    pgoutput_list cells = *r;
    while (r->at && r->count)
        pgoutput_next_cell(r);
    return cells;
}

/* ---- Messages ---- */

static void read_relation(reader *r, pgoutput_message *m) {
    m->relation = (uint32_t)read_number(r, 4);
    m->schema = read_string(r);
    if (m->schema && !*m->schema)
        m->schema = "pg_catalog";
    m->table = read_string(r);
    read_bytes(r, 1); /* the kind of replica identity */
    r->count = (size_t)read_number(r, 2);
    m->columns = *r;
    while (r->at && r->count)
        pgoutput_next_column(r);
}

/* The old tuple is marked K if it holds only the key, and O if it is whole. */
static bool read_row_change(reader *r, pgoutput_message *m) {
    m->relation = (uint32_t)read_number(r, 4);
    char mark = read_letter(r);
    if (m->kind != PGOUTPUT_INSERT && (mark == 'K' || mark == 'O')) {
        m->old = read_tuple(r);
        if (m->kind == PGOUTPUT_DELETE)
            return true;
        mark = read_letter(r);
    }
    m->row = read_tuple(r);
    return mark == 'N' && m->kind != PGOUTPUT_DELETE;
}

static void read_truncate(reader *r, pgoutput_message *m) {
    r->count = (size_t)read_number(r, 4);
    read_bytes(r, 1); /* CASCADE and RESTART IDENTITY */
    m->truncated = *r;
    while (r->at && r->count)
        pgoutput_next_oid(r);
}

static bool read_plugin_message(reader *r, pgoutput_message *m) {
    m->kind = (pgoutput_kind)read_number(r, 1);
    switch (m->kind) {
    case PGOUTPUT_BEGIN:
        m->lsn = read_number(r, 8);
        m->committed_ms = read_time(r);
        m->xid = (uint32_t)read_number(r, 4);
        return true;
    case PGOUTPUT_COMMIT:
        read_bytes(r, 1 + 8); /* flags, and the position that BEGIN gave */
        m->lsn = read_number(r, 8);
        m->committed_ms = read_time(r);
        return true;
    case PGOUTPUT_RELATION:
        read_relation(r, m);
        return true;
    case PGOUTPUT_INSERT:
    case PGOUTPUT_UPDATE:
    case PGOUTPUT_DELETE:
        return read_row_change(r, m);
    case PGOUTPUT_TRUNCATE:
        read_truncate(r, m);
        return true;
    case PGOUTPUT_ORIGIN:
    case PGOUTPUT_TYPE:
        r->at = r->end;
        return true;
    default:
        return false;
    }
}

bool pgoutput_parse(const char *bytes, size_t size, pgoutput_message *m) {
    reader r = {.at = bytes, .end = bytes + size};
    *m = (pgoutput_message){.kind = PGOUTPUT_KEEPALIVE};
    char kind = read_letter(&r);
    if (kind == 'k') {
        m->lsn = read_number(&r, 8);
        m->sent_ms = read_time(&r);
        m->wants_reply = read_letter(&r);
        return r.at == r.end;
    }
    read_bytes(&r, 2 * 8); /* two positions, which say nothing of the commit */
    m->sent_ms = read_time(&r);
    return kind == 'w' && read_plugin_message(&r, m) && r.at == r.end;
}

void pgoutput_write_status(char out[PGOUTPUT_STATUS_SIZE], uint64_t lsn, double time_ms,
                           bool wants_reply) {
    /* Written, flushed, applied, and the time. */
    const uint64_t numbers[] = {htobe64(lsn), htobe64(lsn), htobe64(lsn),
                                htobe64((uint64_t)(int64_t)((time_ms - EPOCH_MS) * 1000))};
    out[0] = 'r';
    memcpy(out + 1, numbers, sizeof numbers);
    out[1 + sizeof numbers] = (char)wants_reply;
}
