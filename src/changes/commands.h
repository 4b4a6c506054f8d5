/* The command of each step of a startup. */
#ifndef PGEV_CHANGES_COMMANDS_H
#define PGEV_CHANGES_COMMANDS_H

#include "changes/startup.h"

/* The columns of the inspection. Those of the slot are NULL if there is none. */
enum {
    BACKEND_PID,
    SERVER_VERSION,
    SENDER_TIMEOUT,
    SERVER_TIME,
    MISSING_PUBLICATION,
    SLOT_FITS,
    SLOT_HOLDER,
    SLOT_IS_LOST,
    SLOT_POSITION,
    SLOT_IS_TWO_PHASE,
    SLOT_HAS_FAILOVER
};

enum {
    VERSION_16 = 160000,
    VERSION_17 = 170000
};

/* config is needed only for STARTUP_CONFIGURING. */
void commands_write_step(const startup *s, const pgev_config *config, buf *sql);
/* What a connection that is closing must still run, if anything. */
void commands_write_farewell(const startup *s, buf *sql);

#endif
