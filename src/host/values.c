/* Lua values as bytes, to carry them from one state to another. pgev's own values are taken
 * apart and put together by pgev/host/values.lua. */
#include <string.h>

#include "host.h"

enum {
    MAX_DEPTH = 4 * PGEV_MAX_DEPTH, /* room for the deepest JSON, with its markers */
    MAX_BYTES = 256 << 20
};

typedef enum tag {
    NIL,
    FALSE,
    TRUE,
    INTEGER,
    FLOAT,
    STRING, /* a size, then bytes */
    TABLE,  /* keys and values, up to a NIL */
    SPECIAL /* two values: the kind, and its contents */
} tag;

/* Not package.loaded, which a script may clear. */
#define HELPERS_KEY "pgev.host.values"

void values_load_helpers(lua_State *L) {
    lua_getglobal(L, "require");
    lua_pushliteral(L, "pgev.host.values");
    lua_call(L, 1, 1);
    lua_setfield(L, LUA_REGISTRYINDEX, HELPERS_KEY);
}

static void push_helper(lua_State *L, const char *name) {
    lua_getfield(L, LUA_REGISTRYINDEX, HELPERS_KEY);
    lua_getfield(L, -1, name);
    lua_remove(L, -2);
}

/* ---- Packing ---- */

/* The bytes are a userdata at the stack's `owner`, so that a raise leaks nothing. */
typedef struct packer {
    lua_State *L;
    int owner;
    char *bytes;
    size_t size, capacity;
} packer;

static void put(packer *p, const void *bytes, size_t size) {
    if (size > MAX_BYTES - p->size)
        luaL_error(p->L, "the message is over %d MiB", MAX_BYTES >> 20);
    if (size > p->capacity - p->size) {
        p->capacity = 2 * p->capacity + size;
        p->bytes = memcpy(lua_newuserdatauv(p->L, p->capacity, 0), p->bytes, p->size);
        lua_replace(p->L, p->owner);
    }
    memcpy(p->bytes + p->size, bytes, size);
    p->size += size;
}

static void put_tagged(packer *p, tag kind, const void *bytes, size_t size) {
    put(p, &(char){(char)kind}, 1);
    put(p, bytes, size);
}

static void pack(packer *p, int index, int depth);

static void pack_top_two(packer *p, int depth) {
    pack(p, lua_gettop(p->L) - 1, depth + 1);
    pack(p, lua_gettop(p->L), depth + 1);
}

static void pack_table(packer *p, int index, int depth) {
    put_tagged(p, TABLE, "", 0);
    for (lua_pushnil(p->L); lua_next(p->L, index); lua_pop(p->L, 1))
        pack_top_two(p, depth);
    put_tagged(p, NIL, "", 0);
}

static void pack_object(packer *p, int index, int depth) {
    lua_State *L = p->L;
    int top = lua_gettop(L);
    if (!lua_istable(L, index) || lua_getmetatable(L, index)) {
        push_helper(L, "take_apart"); /* raises for what cannot be sent */
        lua_pushvalue(L, index);
        lua_call(L, 1, 2);
    }
    if (lua_gettop(L) > top && !lua_isnil(L, -2)) {
        put_tagged(p, SPECIAL, "", 0);
        pack_top_two(p, depth);
    } else {
        pack_table(p, index, depth);
    }
    lua_settop(L, top);
}

static void pack(packer *p, int index, int depth) {
    lua_State *L = p->L;
    if (depth > MAX_DEPTH)
        luaL_error(L, "a table contains itself, or is nested too deeply");
    luaL_checkstack(L, 8, NULL);
    int type = lua_type(L, index);
    if (type == LUA_TNIL) {
        put_tagged(p, NIL, "", 0);
    } else if (type == LUA_TBOOLEAN) {
        put_tagged(p, lua_toboolean(L, index) ? TRUE : FALSE, "", 0);
    } else if (lua_isinteger(L, index)) {
        put_tagged(p, INTEGER, &(lua_Integer){lua_tointeger(L, index)}, sizeof(lua_Integer));
    } else if (type == LUA_TNUMBER) {
        put_tagged(p, FLOAT, &(lua_Number){lua_tonumber(L, index)}, sizeof(lua_Number));
    } else if (type == LUA_TSTRING) {
        size_t size = 0;
        const char *text = lua_tolstring(L, index, &size);
        put_tagged(p, STRING, &size, sizeof size);
        put(p, text, size);
    } else {
        pack_object(p, index, depth);
    }
}

const char *values_pack(lua_State *L, int first, size_t *size) {
    packer p = {.L = L, .owner = lua_gettop(L) + 1, .capacity = 200};
    p.bytes = lua_newuserdatauv(L, p.capacity, 0);
    for (int index = first; index < p.owner; index++)
        pack(&p, index, 0);
    *size = p.size;
    return p.bytes;
}

/* ---- Unpacking ---- */

static void take(const char **at, void *value, size_t size) {
    memcpy(value, *at, size);
    *at += size;
}

static void unpack(lua_State *L, const char **at);

static void unpack_table(lua_State *L, const char **at) {
    lua_newtable(L);
    for (unpack(L, at); !lua_isnil(L, -1); unpack(L, at)) {
        unpack(L, at);
        lua_rawset(L, -3);
    }
    lua_pop(L, 1);
}

static void unpack(lua_State *L, const char **at) {
    lua_Integer integer = 0;
    lua_Number real = 0;
    size_t size = 0;
    luaL_checkstack(L, 8, NULL);
    tag kind = (tag) * (*at)++;
    switch (kind) {
    case NIL:
        lua_pushnil(L);
        break;
    case FALSE:
    case TRUE:
        lua_pushboolean(L, kind == TRUE);
        break;
    case INTEGER:
        take(at, &integer, sizeof integer);
        lua_pushinteger(L, integer);
        break;
    case FLOAT:
        take(at, &real, sizeof real);
        lua_pushnumber(L, real);
        break;
    case STRING:
        take(at, &size, sizeof size);
        lua_pushlstring(L, *at, size);
        *at += size;
        break;
    case TABLE:
        unpack_table(L, at);
        break;
    case SPECIAL:
        push_helper(L, "put_together");
        unpack(L, at);
        unpack(L, at);
        lua_call(L, 2, 1);
        break;
    }
}

int values_unpack(lua_State *L, const char *bytes, size_t size) {
    int count = 0;
    for (const char *at = bytes; at < bytes + size; count++)
        unpack(L, &at);
    return count;
}
