/* A client's methods for LISTEN. */
#ifndef PGEV_NGINX_CHANNELS_H
#define PGEV_NGINX_CHANNELS_H

#include <lauxlib.h>

extern const luaL_Reg CHANNEL_METHODS[];

#endif
