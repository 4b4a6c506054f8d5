/* The server settings that every call runs under, as SQL. */
#ifndef PGEV_SERVER_SETTINGS_H
#define PGEV_SERVER_SETTINGS_H

#include "server/server.h"

/* One SELECT that sets them all, for the transaction or for the session. */
void settings_write(buf *sql, const pgev_config *config, int timeout, bool local);
/* What to set statement_timeout to, for a timeout as the session keeps it. */
int settings_timeout_ms(int timeout);
/* As SET LOCALs. A SELECT would take the transaction's snapshot ahead of a LOCK TABLE. */
void settings_send_one_by_one(server *s, int timeout);

/* Follows sql with what undoes any change that it makes to the settings that values rely on. */
void settings_restore_fixed(server *s, const char *sql, unsigned sql_flags);

#endif
