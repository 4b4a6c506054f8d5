#ifndef PGEV_SHIELD_DATABASE_H
#define PGEV_SHIELD_DATABASE_H

#include "abi.h"

extern const shield_database_v1 database_interface;

#endif
