/* The server settings that every call runs under, as SQL. */
#ifndef PGEV_POOL_SETTINGS_H
#define PGEV_POOL_SETTINGS_H

#include "pool/slot.h"

/* One SELECT that sets them all, for the transaction or for the session. */
void settings_write(buf *sql, const pgev_pool *pool, int timeout, bool local);
/* As SET LOCALs. A SELECT would take the transaction's snapshot ahead of a LOCK TABLE. */
void settings_send_one_by_one(slot *s, int timeout);

/* Follows sql with what undoes any change that it makes to the settings that values rely on. */
void settings_restore_fixed(slot *s, const char *sql, unsigned sql_flags);

#endif
