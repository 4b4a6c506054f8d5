#include "server/settings.h"

#include <stdio.h>
#include <strings.h>

#include "base/error.h"
#include "sql/quote.h"

int settings_timeout_ms(const server *s, int timeout) {
    const pgev_config *config = s->context->config;
    /* A limit that the role or the database has holds, unless the pool or the call sets one. */
    int limit = config->query_timeout_given ? 0 : s->backend.role_timeout_ms;
    if (timeout >= 0)
        return timeout;
    if (timeout != TIMEOUT_GUARD && timeout != TIMEOUT_DEFAULT)
        return limit;
    int ms = timeout == TIMEOUT_GUARD ? GUARD_MS : (int)config->query_timeout_ms;
    return limit && limit < ms ? limit : ms;
}

/* SET takes such a list as separate names. Each is written between quotes, so it stays a name. */
static void write_names(buf *sql, const char *names) {
    bool quoted = false;
    buf_byte(sql, '"');
    for (const char *c = names; *c; c++) {
        if (*c == '"' && quoted && c[1] == '"') {
            buf_append(sql, c++, 2);
        } else if (*c == '"') {
            quoted = !quoted;
        } else if (quoted || (*c != ',' && (unsigned char)*c > ' ')) {
            buf_byte(sql, (char)(!quoted && *c >= 'A' && *c <= 'Z' ? *c - 'A' + 'a' : *c));
        } else if (*c == ',') {
            buf_text(sql, "\",\"");
        }
    }
    buf_byte(sql, '"');
}

/* Where the SETs go. */
typedef struct writer {
    const char *scope;
    buf *sql; /* else each is sent */
    server *to;
    const step *as;                /* the step of each, if they are sent often */
    bool skips_fixed;              /* the session has those already */
    const server *pooled;          /* where the session is not ours */
    const pgev_transaction *modes; /* likewise; may be NULL */
} writer;

static void put(const writer *w, const char *name, const char *value) {
    buf own = {0}, *sql = w->sql ? w->sql : &own;
    buf_text(sql, w->scope);
    sql_quote_identifier(sql, name);
    buf_text(sql, " TO ");
    if (*value && (!strcasecmp(name, "search_path") || !strcasecmp(name, "temp_tablespaces")))
        write_names(sql, value);
    else
        sql_quote_literal(sql, value);
    if (w->sql) {
        buf_byte(sql, ';');
    } else if (w->as && buf_string(sql)) {
        prepared_send_text(w->to, sql->data, NULL);
        pending_push(w->to, *w->as);
        buf_free(sql);
    } else {
        pending_command_from(w->to, sql, NULL);
    }
}

/* A default for transactions comes too late for the one that sets it, which needs the mode itself.
 */
static const char *mode_for(const char *name, const pgev_transaction *given) {
    bool is_due =
        (!strcasecmp(name, "default_transaction_isolation") && !(given && given->isolation)) ||
        (!strcasecmp(name, "default_transaction_read_only") && !(given && given->read_only)) ||
        (!strcasecmp(name, "default_transaction_deferrable") && !(given && given->deferrable));
    return is_due ? name + strlen("default_") : NULL;
}

/* A pooler keeps the settings that the server reports as each client left them. */
static bool holds_already(const server *s, const char *name, const char *value) {
    const char *reported = PQparameterStatus(s->conn.link.pq, name);
    return reported && strncmp(reported, value, strlen(value)) == 0 &&
           !config_setting(s->context->config, name);
}

static void put_timeout(const writer *w, int timeout_ms) {
    char digits[16];
    (void)snprintf(digits, sizeof digits, "%d", timeout_ms);
    put(w, "statement_timeout", digits);
}

/* Neither a timeout nor a cancel stops the compiler, and a merged read's cost is multiplied. */
static void put_jit(const writer *w, const server *s, bool guarded) {
    const char *usual = config_setting(s->context->config, "jit");
    if (usual || s->backend.jit)
        put(w, "jit", guarded ? "off" : usual ? usual : "on");
}

static void put_all(const writer *w, const pgev_config *config, int timeout_ms) {
    const buf *settings = &config->settings;
    bool skips_fixed = w->skips_fixed;
    for (size_t at = 0; at < settings->size;) {
        const char *name = settings->data + at, *value = name + strlen(name) + 1;
        put(w, name, value);
        if (w->pooled && mode_for(name, w->modes))
            put(w, mode_for(name, w->modes), value);
        skips_fixed &= !config_setting_is_fixed(name);
        at += strlen(name) + strlen(value) + 2;
    }
    for (size_t i = 0; i < FIXED_SETTING_COUNT && !skips_fixed; i++)
        if (!w->pooled || !holds_already(w->pooled, FIXED_SETTINGS[i][0], FIXED_SETTINGS[i][1]))
            put(w, FIXED_SETTINGS[i][0], FIXED_SETTINGS[i][1]);
    put_timeout(w, timeout_ms);
}

static void put_all_for(const writer *w, const server *s, int timeout) {
    put_all(w, s->context->config, settings_timeout_ms(s, timeout));
    if (timeout == TIMEOUT_GUARD)
        put_jit(w, s, true);
}

void settings_write(buf *sql, const pgev_config *config, int timeout_ms) {
    put_all(&(writer){.scope = "SET SESSION ", .sql = sql}, config, timeout_ms);
}

void settings_send(server *s, int timeout) {
    put_all_for(&(writer){.scope = "SET SESSION ", .to = s}, s, timeout);
}

void settings_send_after_reset(server *s, int timeout, const step *as) {
    bool is_usual = timeout == TIMEOUT_DEFAULT || timeout == TIMEOUT_GUARD;
    if (!is_usual) {
        settings_send(s, timeout);
        return;
    }
    put_all_for(&(writer){.scope = "SET SESSION ",
                          .to = s,
                          .as = as,
                          .skips_fixed = s->backend.formats_fit && s->backend.reads_fit},
                s, timeout);
}

void settings_switch_timeout(server *s, int from, int to) {
    bool is_usual = to == TIMEOUT_DEFAULT || to == TIMEOUT_GUARD;
    const writer w = {.scope = "SET SESSION ", .to = s, .as = is_usual ? &(step){0} : NULL};
    put_timeout(&w, settings_timeout_ms(s, to));
    if (to == TIMEOUT_GUARD || from == TIMEOUT_GUARD || from == TIMEOUT_UNKNOWN)
        put_jit(&w, s, to == TIMEOUT_GUARD);
}

void settings_send_local(server *s, int timeout, const pgev_transaction *modes) {
    put_all_for(&(writer){.scope = "SET LOCAL ", .to = s, .pooled = s, .modes = modes}, s, timeout);
}

void settings_write_local(buf *sql, const server *s, int timeout, const call_settings *own) {
    const writer w = {.scope = "SET LOCAL ", .sql = sql, .pooled = s};
    put_all_for(&w, s, timeout);
    if (own)
        EACH_SETTING (name, value, own)
            put(&w, name, value);
}

bool settings_are_needless(const server *s, const pgev_call *call) {
    unsigned sql_flags = call->sql_flags;
    bool gives_rows = !(sql_flags & (SQL_OUTSIDE | SQL_SESSION)); /* of these, only CALL does */
    return sql_flags & SQL_COMMITS && !s->context->config->settings.size && !call->settings &&
           (!gives_rows || s->backend.formats_fit);
}

pgev_error *settings_explain_failure(unsigned sql_flags, const pgev_error *error) {
    if (!(sql_flags & SQL_COMMITS) || !(error_is(error, "25001") || error_is(error, "2D000")))
        return NULL;
    pgev_error explained = *error;
    explained.message =
        "behind a pooler, settings travel in a transaction block, where this SQL "
        "cannot run or commit: use a direct connection, or a pool with no `settings`";
    explained.detail = error->message;
    return error_copy(&explained);
}

static bool may_set(const char *sql, const char *name) {
    return strcasestr(sql, name) ||
           (strcmp(name, "client_encoding") == 0 && strcasestr(sql, " names"));
}

void settings_restore_fixed(server *s, const char *sql, unsigned sql_flags) {
    bool may_last =
        s->session.in_transaction || (sql_flags & SQL_SESSION && server_may(s, MAY_KEEP_SESSION));
    if (sql_flags & SQL_TRANSACTION || !may_last || !strcasestr(sql, "set"))
        return;
    for (size_t i = 0; i < FIXED_SETTING_COUNT; i++) {
        if (!may_set(sql, FIXED_SETTINGS[i][0]))
            continue;
        buf command = {0};
        buf_printf(&command, "SET %s %s TO '%s'",
                   server_may(s, MAY_KEEP_SESSION) ? "SESSION" : "LOCAL", FIXED_SETTINGS[i][0],
                   FIXED_SETTINGS[i][1]);
        pending_command_from(s, &command, NULL);
    }
}
