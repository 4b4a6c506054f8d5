#include "server/copy_mode.h"

#include "server/server.h"

void copy_mode_begin(server *s, int depth) {
    s->copy = (copy_mode){.depth = depth};
}

void copy_mode_keep_command(server *s, buf *command, double began) {
    s->copy.command = *command;
    s->copy.began = began;
    *command = (buf){0};
}

void copy_mode_move(server *s, copy_state to) {
    s->copy.state = to;
}

void copy_mode_note_tag(server *s, int64_t affected) {
    s->copy.affected = affected;
    s->copy.tagged = s->copy.state != COPY_NONE;
}

void copy_mode_note_refused_piece(server *s) {
    s->copy.incomplete = true;
}

void copy_mode_discard_rows(server *s) {
    size_t size;
    if (s->copy.state == COPY_DISCARDING)
        for (char *row; (row = conn_copy_get(&s->conn, &size));)
            PQfreemem(row);
}

void copy_mode_abort(server *s) {
    if (s->copy.state == COPY_READ)
        copy_mode_end(s);
    if (!copy_is_open(&s->copy))
        return;
    if (s->copy.state == COPY_IN)
        conn_copy_end(&s->conn, "the client gave it up");
    s->copy.state = COPY_DISCARDING;
    server_raise_barrier(s);
    copy_mode_discard_rows(s);
}

void copy_mode_end(server *s) {
    copy_columns_free(&s->copy.columns);
    buf_free(&s->copy.command);
    s->copy = (copy_mode){0};
}
