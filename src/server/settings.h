/* The server settings that every call runs under, as SQL. They are always made with SET, which
 * takes no snapshot, and which Pgpool-II passes to each of its servers. */
#ifndef PGEV_SERVER_SETTINGS_H
#define PGEV_SERVER_SETTINGS_H

#include "server/server.h"

/* What to set statement_timeout to, for a timeout as the session keeps it. */
int settings_timeout_ms(const server *s, int timeout);

/* SETs for the session, each with a semicolon after it, for a connection outside the pool. */
void settings_write(buf *sql, const pgev_config *config, int timeout_ms);
void settings_send(server *s, int timeout);
/* The same after RESET ALL, with only those that the session then lacks. Each is such a step. */
void settings_send_after_reset(server *s, int timeout, const step *as);
/* Changes the session's timeout, and whatever else goes with the guard. */
void settings_switch_timeout(server *s, int from, int to);

/* Behind a pooler: SET LOCALs, which follow a BEGIN with these modes. modes may be NULL. */
void settings_send_local(server *s, int timeout, const pgev_transaction *modes);
/* The same for a script, with its own settings too, each with a semicolon after it. */
void settings_write_local(buf *sql, const server *s, int timeout, const call_settings *own);
/* Whether SQL that may commit by itself can go with no settings, and so in no transaction block. */
bool settings_are_needless(const server *s, const pgev_call *call);
/* Whether the error shows that SQL could not run in the transaction block that carried its
 * settings. If so, this gives an error that says why; else NULL. */
pgev_error *settings_explain_failure(unsigned sql_flags, const pgev_error *error);

/* Follows sql with what undoes any change that it makes to the settings that values rely on. */
void settings_restore_fixed(server *s, const char *sql, unsigned sql_flags);

#endif
