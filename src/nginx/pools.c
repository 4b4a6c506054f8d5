#include "pools.h"

#include <stdlib.h>
#include <string.h>

#include "worker.h"

static const char *const TEXT_KEYS[] = {"decode.numeric", "decode.json", "decode.jsonb"};

unsigned pools_text_type(const char *key) {
    for (size_t i = 0; i < sizeof TEXT_KEYS / sizeof *TEXT_KEYS; i++)
        if (strcmp(key, TEXT_KEYS[i] + strlen("decode.")) == 0)
            return 1u << i;
    return 0;
}

/* With pgmoon, a string for bytea is its text form, and not its bytes. */
static char *encode_bytea(void *data, const char *key, const pgev_value *value, bool *failed) {
    (void)data, (void)key;
    *failed = value->kind != PGEV_STRING || memchr(value->as.bytes, '\0', value->size);
    return *failed ? strdup("bytea takes text, such as \\x00ff")
                   : strndup(value->as.bytes, value->size);
}

/* keys is a table of strings. pgmoon ignores the keys that it does not know, and Lapis has some. */
static pgev_error *configure(lua_State *L, int keys, pgev_config *config, lua_pool *p) {
    pgev_error *error = pgev_config_set(config, "encode.bytea", "hook");
    for (size_t i = 0; !error && i < sizeof TEXT_KEYS / sizeof *TEXT_KEYS; i++) {
        lua_getfield(L, keys, TEXT_KEYS[i]);
        if (lua_isnil(L, -1)) {
            p->to_convert |= 1u << i;
            error = pgev_config_set(config, TEXT_KEYS[i], "text");
        }
    }
    for (lua_pushnil(L); !error && lua_next(L, keys); lua_pop(L, 1)) {
        error = pgev_config_set(config, lua_tostring(L, -2), lua_tostring(L, -1));
        if (error && strncmp(error->message, "unknown key", strlen("unknown key")) == 0) {
            pgev_error_free(error);
            error = NULL;
        }
    }
    return error;
}

static int refuse(lua_State *L, const char *why) {
    lua_pushnil(L);
    lua_pushstring(L, why);
    return 2;
}

int pools_new(lua_State *L) {
    luaL_checktype(L, 1, LUA_TTABLE);
    bool blocks = lua_toboolean(L, 2);
    lua_settop(L, 2);
    lua_pool *p = lua_newuserdata(L, sizeof *p);
    *p = (lua_pool){.blocks = blocks};
    luaL_setmetatable(L, POOL_TYPE);

    p->loop = blocks ? pgev_loop_new(NULL) : worker_loop();
    if (!p->loop)
        return refuse(L, "could not make an event loop: see worker_connections and ulimit -n");
    pgev_config *config = pgev_config_new();
    pgev_error *error = config ? configure(L, 1, config, p) : NULL;
    if (error)
        pgev_config_free(config);
    else
        error = pgev_pool_new(p->loop, config, &(pgev_hooks){.encode = encode_bytea}, &p->pool);
    if (blocks)
        pgev_loop_free(p->loop);
    lua_settop(L, 3);
    int results = error ? refuse(L, error->message) : 1;
    pgev_error_free(error);
    return results;
}

static int pool_size(lua_State *L) {
    const lua_pool *p = luaL_checkudata(L, 1, POOL_TYPE);
    pgev_stats stats = {0};
    if (p->pool)
        pgev_pool_stats(p->pool, &stats);
    lua_pushnumber(L, (lua_Number)stats.size);
    return 1;
}

static int pool_free(lua_State *L) {
    lua_pool *p = luaL_checkudata(L, 1, POOL_TYPE);
    pgev_pool_free(p->pool);
    p->pool = NULL;
    return 0;
}

const luaL_Reg POOL_METHODS[] = {
    {"size", pool_size}, {"free", pool_free}, {"__gc", pool_free}, {NULL, NULL}};
