/* The least that rows can cost on libpq and Lua: a Lua module that blocks in libpq, and builds the
 * tables of a result whose columns it knows. It checks for nothing but NULL. */
#include <endian.h>
#include <lauxlib.h>
#include <libpq-fe.h>
#include <string.h>

/* The columns of `players`. */
enum {
    ID,
    NICKNAME,
    GOLD,
    LEVEL,
    RATING,
    ONLINE,
    COLUMNS
};

static uint64_t read64(const char *bytes) {
    uint64_t bits;
    memcpy(&bits, bytes, sizeof bits);
    return be64toh(bits);
}

static void push_cell(lua_State *L, const PGresult *result, int row, int column) {
    const char *bytes = PQgetvalue(result, row, column);
    uint32_t half;
    double real;
    if (column == NICKNAME) {
        lua_pushlstring(L, bytes, (size_t)PQgetlength(result, row, column));
    } else if (column == GOLD) {
        lua_pushinteger(L, (int64_t)read64(bytes));
    } else if (column == RATING) {
        memcpy(&real, &(uint64_t){read64(bytes)}, sizeof real);
        lua_pushnumber(L, real);
    } else if (column == ONLINE) {
        lua_pushboolean(L, *bytes);
    } else {
        memcpy(&half, bytes, sizeof half);
        lua_pushinteger(L, (int32_t)be32toh(half));
    }
}

/* query(key) gives the rows. */
static int query(lua_State *L) {
    PGconn *conn = lua_touserdata(L, lua_upvalueindex(1));
    const char *key = lua_tostring(L, 1);
    PGresult *result = PQexecPrepared(conn, "work", 1, &key, NULL, NULL, 1);
    if (PQnfields(result) != COLUMNS)
        return luaL_error(L, "not the columns of players: %s", PQerrorMessage(conn));
    int names = lua_gettop(L) + 1, count = PQntuples(result);
    for (int column = 0; column < COLUMNS; column++)
        lua_pushstring(L, PQfname(result, column));
    lua_createtable(L, count, 0);
    for (int row = 0; row < count; row++) {
        lua_createtable(L, 0, COLUMNS);
        for (int column = 0; column < COLUMNS; column++) {
            if (PQgetisnull(result, row, column))
                continue;
            lua_pushvalue(L, names + column);
            push_cell(L, result, row, column);
            lua_rawset(L, -3);
        }
        lua_rawseti(L, -2, row + 1);
    }
    PQclear(result);
    return 1;
}

/* prepare(url, sql) gives query. */
static int prepare(lua_State *L) {
    PGconn *conn = PQconnectdb(luaL_checkstring(L, 1));
    PQclear(PQprepare(conn, "work", luaL_checkstring(L, 2), 0, NULL));
    lua_pushlightuserdata(L, conn);
    lua_pushcclosure(L, query, 1);
    return 1;
}

int luaopen_floor(lua_State *L) {
    lua_pushcfunction(L, prepare);
    return 1;
}
