#include "server/settings.h"

#include <stdio.h>
#include <strings.h>

#include "sql/quote.h"

/* These override the user's, since the codec and the scanner rely on them. */
static const char *const fixed[][2] = {{"DateStyle", "ISO"},
                                       {"extra_float_digits", "3"},
                                       {"standard_conforming_strings", "on"},
                                       {"bytea_output", "hex"},
                                       {"client_encoding", "UTF8"}};

int settings_timeout_ms(int timeout) {
    return timeout == TIMEOUT_GUARD ? GUARD_MS : timeout;
}

typedef void visitor(void *data, const char *name, const char *value);

static void each_setting(const pgev_config *config, int timeout, visitor *visit, void *data) {
    const buf *settings = &config->settings;
    for (size_t at = 0; at < settings->size;) {
        const char *name = settings->data + at, *value = name + strlen(name) + 1;
        visit(data, name, value);
        at += strlen(name) + strlen(value) + 2;
    }
    for (size_t i = 0; i < sizeof fixed / sizeof *fixed; i++)
        visit(data, fixed[i][0], fixed[i][1]);
    char digits[16];
    (void)snprintf(digits, sizeof digits, "%d", settings_timeout_ms(timeout));
    visit(data, "statement_timeout", digits);
}

typedef struct selection {
    buf *sql;
    const char *before, *after;
} selection;

static void select_setting(void *data, const char *name, const char *value) {
    selection *all = data;
    buf_text(all->sql, all->before);
    buf_text(all->sql, "pg_catalog.set_config(");
    sql_quote_literal(all->sql, name);
    buf_byte(all->sql, ',');
    sql_quote_literal(all->sql, value);
    buf_text(all->sql, all->after);
    all->before = ",";
}

void settings_write(buf *sql, const pgev_config *config, int timeout, bool local) {
    each_setting(config, timeout, select_setting,
                 &(selection){sql, "SELECT ", local ? ",true)" : ",false)"});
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

static void send_setting(void *s, const char *name, const char *value) {
    buf sql = {0};
    buf_text(&sql, "SET LOCAL ");
    sql_quote_identifier(&sql, name);
    buf_text(&sql, " TO ");
    if (*value && (!strcasecmp(name, "search_path") || !strcasecmp(name, "temp_tablespaces")))
        write_names(&sql, value);
    else
        sql_quote_literal(&sql, value);
    pending_command_from(s, &sql, NULL);
}

void settings_send_one_by_one(server *s, int timeout) {
    each_setting(s->context->config, timeout, send_setting, s);
}

static bool may_set(const char *sql, const char *name) {
    return strcasestr(sql, name) ||
           (strcmp(name, "client_encoding") == 0 && strcasestr(sql, " names"));
}

void settings_restore_fixed(server *s, const char *sql, unsigned sql_flags) {
    bool may_last =
        s->session.in_transaction || (sql_flags & SQL_SESSION && !s->session.behind_pooler);
    if (sql_flags & (SQL_SHAREABLE | SQL_TRANSACTION) || !may_last || !strcasestr(sql, "set"))
        return;
    for (size_t i = 0; i < sizeof fixed / sizeof *fixed; i++) {
        if (!may_set(sql, fixed[i][0]))
            continue;
        buf command = {0};
        buf_printf(&command, "SET %s %s TO '%s'", s->session.behind_pooler ? "LOCAL" : "SESSION",
                   fixed[i][0], fixed[i][1]);
        pending_command_from(s, &command, NULL);
    }
}
