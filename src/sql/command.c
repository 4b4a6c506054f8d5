#include "sql/command.h"

#include "sql/words.h"

enum {
    CHANGES_SCHEMA = SQL_DDL | SQL_RENAMES,
    RUNS_OUTSIDE = SQL_OUTSIDE | SQL_COMMITS,
    RESETS_SESSION = SQL_SESSION | SQL_RESETS | SQL_RENAMES
};

static const char NO_TRANSACTION[] =
    "transaction control is forbidden on a pool, whose calls share connections: use db:transaction";
static const char NO_SAVEPOINT[] =
    "savepoints are forbidden on a pool: use tx:transaction inside db:transaction";
static const char NO_SET[] = "SET is forbidden on a pool, whose calls share connections: use the "
                             "settings option, db:transaction or db:connection";
static const char NO_RESET[] = "RESET and DISCARD are forbidden on a pool, whose calls share "
                               "connections: use the settings option or db:connection";
static const char NO_LISTEN[] = "LISTEN and UNLISTEN are forbidden on a pool: use db:listen";
static const char NO_PREPARE[] = "PREPARE, EXECUTE and DEALLOCATE are forbidden on a pool, which "
                                 "prepares statements itself: use db:query, or db:connection";
static const char NO_DECLARE[] = "DECLARE is forbidden on a pool: use db:cursor";
static const char NO_LOAD[] = "LOAD is forbidden on a pool: use db:connection";

/* The first row that fits counts. */
static const struct {
    const char *first, *second; /* lists of words; a NULL second fits anything */
    sql_traits traits;
} commands[] = {
    {"delete insert merge select table update values with", NULL, {SQL_PLANNED, NULL}},
    {"commit rollback", "prepared", {RUNS_OUTSIDE, NULL}},
    {"abort begin commit end rollback start", NULL, {SQL_TRANSACTION, NO_TRANSACTION}},
    {"prepare", "transaction", {SQL_TRANSACTION, NO_TRANSACTION}},
    {"release savepoint", NULL, {0, NO_SAVEPOINT}},
    {"set", "constraints local transaction", {0, NO_SET}},
    {"set", NULL, {SQL_SESSION, NO_SET}},
    {"discard", "all", {RESETS_SESSION | RUNS_OUTSIDE, NO_RESET}},
    {"discard reset", NULL, {RESETS_SESSION, NO_RESET}},
    {"listen unlisten", NULL, {SQL_SESSION, NO_LISTEN}},
    {"execute prepare", NULL, {SQL_SESSION, NO_PREPARE}},
    {"deallocate", NULL, {SQL_SESSION | SQL_RENAMES, NO_PREPARE}},
    {"declare", NULL, {0, NO_DECLARE}},
    {"load", NULL, {SQL_SESSION, NO_LOAD}},
    {"call", NULL, {SQL_COMMITS, NULL}},
    /* Its body is a string, and may do anything. */
    {"do", NULL, {SQL_HIDDEN_DDL | SQL_RENAMES | SQL_SESSION | SQL_COMMITS, NULL}},
    {"cluster reindex vacuum", NULL, {RUNS_OUTSIDE, NULL}},
    {"create drop", "database subscription tablespace", {CHANGES_SCHEMA | RUNS_OUTSIDE, NULL}},
    {"alter", "subscription system", {CHANGES_SCHEMA | RUNS_OUTSIDE, NULL}},
    {"alter comment create drop grant import reassign revoke security",
     NULL,
     {CHANGES_SCHEMA, NULL}},
};

/* The first token after t that is not one of these words. */
static token after_any(const token *t, const char *words) {
    token next = token_after(t);
    while (token_in(&next, words))
        next = token_after(&next);
    return next;
}

static sql_traits look_up(const token *first) {
    token second = token_after(first);
    for (size_t i = 0; i < sizeof commands / sizeof *commands; i++)
        if (token_in(first, commands[i].first) &&
            (!commands[i].second || token_in(&second, commands[i].second)))
            return commands[i].traits;
    return (sql_traits){0};
}

static bool moves_database(const token *alter) {
    token object = token_after(alter);
    token name = token_after(&object);
    token action = after_any(&name, "set with");
    return token_is(&object, "database") && token_is(&action, "tablespace");
}

sql_traits command_traits(const token *first) {
    sql_traits found = look_up(first);
    if (token_is(first, "rollback")) {
        token next = after_any(first, "transaction work");
        if (token_is(&next, "to"))
            return (sql_traits){0, NO_SAVEPOINT};
    } else if (token_is(first, "set")) {
        token setting = after_any(first, "local session");
        if (token_spells(&setting, PARSER_SETTINGS))
            found.flags |= SQL_RENAMES;
    } else if (token_is(first, "alter") && moves_database(first)) {
        found.flags |= RUNS_OUTSIDE;
    }
    return found;
}

bool command_defines_parameters(const token *first) {
    if (!token_is(first, "create"))
        return token_is(first, "prepare");
    token object = after_any(first, "or replace");
    return token_in(&object, "function procedure");
}
