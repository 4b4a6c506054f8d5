/* pgev.pgmoon.core, for LuaJIT. */
#include <string.h>

#include "channels.h"
#include "client.h"
#include "rows.h"

/* SQL that has a $n is scanned without being rewritten. */
#define PREFIX "$1 "

static void *allocate(void *L, size_t size) {
    return lua_newuserdata(L, size);
}

static bool is_mark(const char *sql, size_t at) {
    if (sql[at] == '/')
        return sql[at + 1] != '*' && (at == 0 || sql[at - 1] != '*');
    return sql[at] == ';' || sql[at] == '(' || sql[at] == ')';
}

/* core.marks(sql) lists where each ; ( ) / ? and $n is, outside strings, quoted names and comments.
 * The engine's scanner reports each such ?, so the others are disguised as one. It gives nothing
 * for SQL that the scanner cannot read. */
static int core_marks(lua_State *L) {
    size_t size, shift = strlen(PREFIX);
    const char *sql = luaL_checklstring(L, 1, &size);
    char *disguised = lua_newuserdata(L, shift + size + 1);
    char *body = mempcpy(disguised, PREFIX, shift);
    for (size_t i = 0; i <= size; i++)
        body[i] = (char)(is_mark(sql, i) ? '?' : sql[i]);
    const pgev_template *scanned = pgev_template_new(disguised, false, allocate, L);
    if (!scanned)
        return luaL_error(L, "out of memory");
    if (scanned->fault)
        return 0;
    lua_createtable(L, (int)scanned->count, 0);
    int count = 0;
    for (size_t i = 1; i < scanned->count; i++) {
        const pgev_placeholder *found = &scanned->placeholders[i];
        for (size_t k = 0; k < (found->number ? 1 : found->size); k++) {
            lua_pushinteger(L, (lua_Integer)(found->offset - shift + k + 1));
            lua_rawseti(L, -2, ++count);
        }
    }
    return 1;
}

static int core_decimal(lua_State *L) {
    size_t size;
    const char *text = luaL_checklstring(L, 1, &size);
    rows_push_decimal(L, text, size);
    return 1;
}

static int core_json(lua_State *L) {
    size_t size;
    const char *text = luaL_checklstring(L, 1, &size);
    reader r = rows_reader(L);
    rows_push_json(&r, text, size);
    if (!r.error)
        return 1;
    lua_pushstring(L, r.error->message);
    pgev_error_free(r.error);
    return lua_error(L);
}

static int core_now(lua_State *L) {
    lua_pushnumber(L, pgev_now());
    return 1;
}

/* At lua_close it runs last, since its userdata was made first. */
static int on_close(lua_State *L) {
    const reader *shared = lua_touserdata(L, 1);
    pgev_scratch_free(shared->row);
    pgev_scratch_free(shared->document);
    worker_free_spares();
    return 0;
}

static void push_shared_reader(lua_State *L) {
    reader *shared = lua_newuserdata(L, sizeof *shared);
    *shared = (reader){0};
    lua_newtable(L);
    lua_pushcfunction(L, on_close);
    lua_setfield(L, -2, "__gc");
    lua_setmetatable(L, -2);
    shared->row = pgev_scratch_new();
    shared->document = pgev_scratch_new();
    if (!shared->row || !shared->document)
        luaL_error(L, "out of memory");
    pgev_scratch_tag(shared->row, true);
}

static void add_functions(lua_State *L, int table, const luaL_Reg *functions, int upvalues) {
    lua_pushvalue(L, table);
    lua_pushvalue(L, upvalues);
    lua_pushvalue(L, upvalues + 1);
    luaL_setfuncs(L, functions, 2);
    lua_pop(L, 1);
}

static int make_class(lua_State *L) {
    lua_pushvalue(L, -1);
    lua_setfield(L, -2, "__index");
    return lua_gettop(L);
}

PGEV_API int luaopen_pgev_pgmoon_core(lua_State *L) {
    static const luaL_Reg functions[] = {{"pool", pools_new},   {"client", client_new},
                                         {"marks", core_marks}, {"decimal", core_decimal},
                                         {"json", core_json},   {"now", core_now},
                                         {NULL, NULL}};
    push_shared_reader(L);
    int upvalues = lua_gettop(L);
    lua_newtable(L);
    int client_class = make_class(L);
    add_functions(L, client_class, CLIENT_METHODS, upvalues);
    add_functions(L, client_class, CHANNEL_METHODS, upvalues);
    luaL_newmetatable(L, POOL_TYPE);
    add_functions(L, make_class(L), POOL_METHODS, upvalues);
    lua_newtable(L);
    add_functions(L, lua_gettop(L), functions, upvalues);
    lua_pushstring(L, pgev_version());
    lua_setfield(L, -2, "version");
    return 1;
}
