#include "conn/refusal.h"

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

static void read_lines(const char *message, refusal *r, buf *text) {
    for (const char *line = message; *line;) {
        size_t size = strcspn(line, "\n");
        if (strncmp(line, "LOCATION:", strlen("LOCATION:")) != 0) {
            if (line != message)
                buf_byte(text, ' ');
            read_line(line, size, r, text);
        }
        line += size + strspn(line + size, "\n\t");
    }
}

/* A mismatch of TLS settings, which has no SQLSTATE. In another language it is just retried. */
static bool is_tls_mismatch(const char *message) {
    static const char *const phrases[] = {"certificate verify failed", "server certificate for",
                                          "certificate file",          "private key file",
                                          "does not support SSL",      "channel binding "};
    for (size_t i = 0; i < sizeof phrases / sizeof *phrases; i++)
        if (strstr(message, phrases[i]))
            return true;
    return false;
}

static bool in_class(const refusal *r, const char *prefix) {
    return strncmp(r->sqlstate, prefix, strlen(prefix)) == 0;
}

refusal refusal_read(const PGconn *pq, buf *text) {
    const char *message = PQerrorMessage(pq);
    refusal r = {0};
    read_lines(message, &r, text);

    /* PgBouncer gives every refusal the code of a protocol violation. */
    bool from_pooler = in_class(&r, "08P01");
    r.of_login = in_class(&r, "28") || PQconnectionNeedsPassword(pq) ||
                 (from_pooler && strstr(message, "authentication failed"));
    /* No such database, no right to connect, or a bad setting in `options`. */
    r.permanent = r.of_login || in_class(&r, "3D") || in_class(&r, "42") || in_class(&r, "22") ||
                  (from_pooler && strstr(message, "no such database")) ||
                  (!*r.sqlstate && is_tls_mismatch(message));

    /* As libpq walks. A server that reported its version took the login, but is off target. */
    if (r.of_login || (*r.sqlstate && !in_class(&r, "57")))
        r.next = NEXT_NOTHING;
    else if (*r.sqlstate || PQparameterStatus(pq, "server_version"))
        r.next = NEXT_HOST;
    return r;
}
