#include "conn/refusal.h"

#include <poll.h>

enum {
    SQLSTATE_SIZE = 5
};

/* A server's error reads "FATAL:  28P01: message". */
static const char *find_sqlstate(const char *line, size_t size) {
    const char *gap = memmem(line, size, ":  ", 3);
    if (!gap)
        return NULL;
    const char *code = gap + 3;
    bool found = strspn(code, "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ") == SQLSTATE_SIZE &&
                 strncmp(code + SQLSTATE_SIZE, ": ", 2) == 0;
    return found ? code : NULL;
}

static void read_line(const char *line, size_t size, refusal *r, buf *text) {
    const char *code = find_sqlstate(line, size), *end = line + size;
    if (code) {
        memcpy(r->sqlstate, code, SQLSTATE_SIZE);
        buf_append(text, line, (size_t)(code - 1 - line));
        line = code + SQLSTATE_SIZE + 2;
    }
    buf_append(text, line, (size_t)(end - line));
}

/* A verbose error ends with its place in the server's source: "LABEL:  function, file.c:123". */
static bool is_location(const char *line, size_t size) {
    const char *dot = memrchr(line, '.', size), *end = line + size;
    if (!dot || dot[1] != 'c')
        return false;
    const char *number = dot + 2 + strspn(dot + 2, " :");
    return number > dot + 2 && number < end && number + strspn(number, "0123456789") == end;
}

static void read_lines(const char *message, refusal *r, buf *text) {
    for (const char *line = message; *line;) {
        size_t size = strcspn(line, "\n");
        if (line == message || !is_location(line, size)) {
            if (line != message)
                buf_byte(text, ' ');
            read_line(line, size, r, text);
        }
        line += size + strspn(line + size, "\n\t");
    }
}

bool refusal_would_be_ours(const PGconn *pq) {
    if (PQstatus(pq) != CONNECTION_SSL_STARTUP && PQstatus(pq) != CONNECTION_AWAITING_RESPONSE)
        return false;
    struct pollfd hung_up = {.fd = PQsocket(pq), .events = POLLRDHUP};
    return poll(&hung_up, 1, 0) == 0;
}

static bool in_class(const refusal *r, const char *prefix) {
    return strncmp(r->sqlstate, prefix, strlen(prefix)) == 0;
}

refusal refusal_read(const PGconn *pq, bool ours, buf *text) {
    const char *message = PQerrorMessage(pq);
    refusal r = {0};
    read_lines(message, &r, text);

    /* A server that reported its version took the login, but is off target. */
    bool logged_in = PQparameterStatus(pq, "server_version");
    /* PgBouncer gives every refusal the code of a protocol violation, and has no translations. */
    bool from_pooler = in_class(&r, "08P01");
    r.of_login = in_class(&r, "28") || PQconnectionNeedsPassword(pq) ||
                 (from_pooler && strstr(message, "authentication failed"));
    r.by_us = ours && !*r.sqlstate && !logged_in && !r.of_login;
    /* No such database, no right to connect, or a bad setting in `options`. */
    r.permanent = r.of_login || in_class(&r, "3D") || in_class(&r, "42") || in_class(&r, "22") ||
                  (from_pooler && strstr(message, "no such database")) || r.by_us;

    /* As libpq walks. */
    if (r.of_login || (*r.sqlstate && !in_class(&r, "57")))
        r.next = NEXT_NOTHING;
    else if (*r.sqlstate || logged_in)
        r.next = NEXT_HOST;
    return r;
}
