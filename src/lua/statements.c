#include "lua/statements.h"

#include <string.h>

#include "lua/errors.h"
#include "lua/hooks.h"
#include "lua/options.h"
#include "lua/params.h"
#include "lua/rows.h"

/* Stack slots. */
enum {
    SQL = 2,
    PARAMS,
    OPTIONS
};

#define NO_PARAMS SIZE_MAX

/* ---- Arguments ---- */

wait *statement_begin(lua_State *L, int options) {
    handle *h = handle_route(L, handle_check(L));
    lua_settop(L, options);
    wait *w = handle_wait(L, h);
    if (w && !lua_isnil(L, options))
        options_read(L, w, options);
    return w;
}

const char *statement_text(lua_State *L, wait *w, int index, const char *what) {
    size_t size;
    const char *text = check_string(L, index, what, &size);
    if (strlen(text) == size)
        return text;
    pgev_error error = {.code = PGEV_E_INVALID_PARAMETER,
                        .message = lua_pushfstring(L, "%s holds a NUL byte", what)};
    handle_fail(w->handle, &error);
    push_failure(L, w->b, &error);
    return NULL;
}

/* Adds the parameters at index, and gives their place among the values. */
static size_t add_params(lua_State *L, const wait *w, int index, const char *sql) {
    size_t at = w->b->params.count;
    if (lua_isnil(L, index))
        return NO_PARAMS;
    if (!lua_istable(L, index))
        raise_misuse(L, w->b, "parameters must be a table, as in db:query(sql, { a, b }), not %s",
                     luaL_typename(L, index));
    params_add(L, w->b, index, w->handle->db->pool, sql, &w->b->params);
    return at;
}

static const pgev_value *params_at(const values *all, size_t at) {
    return at == NO_PARAMS ? NULL : &all->items[at];
}

/* ---- Results ---- */

/* Tells on_query of the results on top, which start with their `ok`, and returns their count. */
static int report(lua_State *L, const wait *w, int count) {
    if (!w->handle->db->reports)
        return count;
    int ok = lua_gettop(L) - count + 1;
    hooks_push(L, "on_query");
    lua_pushvalue(L, SQL);
    lua_pushnumber(L, pgev_call_ms(w->call));
    lua_pushnumber(L, pgev_call_wait_ms(w->call));
    lua_pushinteger(L, pgev_call_affected(w->call));
    if (lua_toboolean(L, ok))
        lua_pushnil(L);
    else
        lua_pushvalue(L, ok + 1);
    lua_call(L, 5, 0);
    return count;
}

static int finish_failed(lua_State *L, wait *w) {
    return report(L, w, push_failure(L, w->b, pgev_call_error(w->call)));
}

/* Puts ok under the value on top, and the names over it if they were asked for. */
static int finish_with(lua_State *L, wait *w, bool ok, const pgev_result *named) {
    lua_pushboolean(L, ok);
    lua_insert(L, -2);
    if (!ok || !named || !w->names)
        return report(L, w, 2);
    rows_push_names(L, named);
    return report(L, w, 3);
}

static void push_rows_table(lua_State *L, wait *w, const pgev_result *result) {
    if (!w->building)
        lua_createtable(L, (int)pgev_result_rows(result), 0);
    w->building = true;
}

static int finish_query(lua_State *L, wait *w) {
    const pgev_result *result = pgev_call_result(w->call, 0);
    if (!result)
        return finish_failed(L, w);
    push_rows_table(L, w, result);
    rows_status status = rows_fill(L, w, result);
    return status == ROWS_PAUSED ? wait_pause(L, w)
                                 : finish_with(L, w, status == ROWS_DONE, result);
}

/* Gives `true, rows, bytes, names?`. */
static int finish_fetch(lua_State *L, wait *w) {
    int count = finish_query(L, w);
    const pgev_result *result = pgev_call_result(w->call, 0);
    if (!result)
        return count;
    lua_pushinteger(L, (lua_Integer)pgev_result_bytes(result));
    lua_insert(L, 1 - count);
    return count + 1;
}

static int finish_query_one(lua_State *L, wait *w) {
    const pgev_result *result = pgev_call_result(w->call, 0);
    if (!result)
        return finish_failed(L, w);
    return finish_with(L, w, rows_push_first(L, w, result) == ROWS_DONE, result);
}

static void set_affected(lua_State *L, int64_t affected) {
    lua_pushinteger(L, affected);
    lua_setfield(L, -2, "affected");
}

int statement_finish_affected(lua_State *L, wait *w) {
    if (pgev_call_error(w->call))
        return push_failure(L, w->b, pgev_call_error(w->call));
    lua_pushboolean(L, true);
    lua_createtable(L, 0, 1);
    set_affected(L, pgev_call_affected(w->call));
    return 2;
}

static int finish_execute(lua_State *L, wait *w) {
    return report(L, w, statement_finish_affected(L, w));
}

static int finish_script(lua_State *L, wait *w) {
    return report(L, w, wait_finish_plainly(L, w));
}

/* Replaces the rows on top by their entry in the list under them. */
static void add_entry(lua_State *L, wait *w, const pgev_result *result) {
    lua_createtable(L, 0, 2);
    lua_insert(L, -2);
    lua_setfield(L, -2, "rows");
    set_affected(L, pgev_result_affected(result));
    if (w->names) {
        rows_push_names(L, result);
        lua_setfield(L, -2, "names");
    }
    lua_rawseti(L, -2, (lua_Integer)++w->part);
    w->row = 0;
    w->building = false;
}

static int finish_batch(lua_State *L, wait *w) {
    enum {
        WORK_PER_ENTRY = 8
    };
    if (pgev_call_error(w->call))
        return finish_failed(L, w);
    if (w->part == 0 && !w->building)
        lua_newtable(L);
    for (const pgev_result *result; (result = pgev_call_result(w->call, w->part));) {
        push_rows_table(L, w, result);
        rows_status status =
            wait_pause_is_due(w, WORK_PER_ENTRY) ? ROWS_PAUSED : rows_fill(L, w, result);
        if (status == ROWS_PAUSED)
            return wait_pause(L, w);
        if (status == ROWS_FAILED) {
            lua_pushinteger(L, (lua_Integer)w->part + 1);
            lua_setfield(L, -2, "index");
            return finish_with(L, w, false, NULL);
        }
        add_entry(L, w, result);
    }
    return finish_with(L, w, true, NULL);
}

/* ---- One statement ---- */

static int send_one(lua_State *L, unsigned flags, wait_finish *finish) {
    wait *w = statement_begin(L, OPTIONS);
    const char *sql = w ? statement_text(L, w, SQL, "the SQL") : NULL;
    if (!sql)
        return 2;
    const values *all = params_begin(w->b);
    size_t at = add_params(L, w, PARAMS, sql);
    w->options.flags |= flags;
    pgev_call *call = all->no_memory
                          ? NULL
                          : pgev_query(w->handle->db->pool, sql, params_at(all, at), &w->options);
    params_end(w->b);
    return wait_for(L, w, call, finish);
}

static int query(lua_State *L) {
    return send_one(L, 0, finish_query);
}

static int fetch(lua_State *L) {
    return send_one(L, 0, finish_fetch);
}

static int query_one(lua_State *L) {
    return send_one(L, 0, finish_query_one);
}

static int execute(lua_State *L) {
    return send_one(L, PGEV_NO_ROWS, finish_execute);
}

static int script(lua_State *L) {
    wait *w = statement_begin(L, PARAMS);
    const char *sql = w ? statement_text(L, w, SQL, "the SQL") : NULL;
    return sql ? wait_for(L, w, pgev_script(w->handle->db->pool, sql, &w->options), finish_script)
               : 2;
}

static int notify(lua_State *L) {
    wait *w = statement_begin(L, OPTIONS);
    if (w && lua_isinteger(L, PARAMS)) /* not a float, which Lua would round */
        lua_tostring(L, PARAMS);
    const char *channel = w ? statement_text(L, w, SQL, "the channel") : NULL;
    const char *payload = !channel               ? NULL
                          : lua_isnil(L, PARAMS) ? ""
                                                 : statement_text(L, w, PARAMS, "the payload");
    if (!payload)
        return 2;
    w->options.flags |= PGEV_NO_ROWS;
    pgev_call *call = pgev_notify(w->handle->db->pool, channel, payload, &w->options);
    return wait_for(L, w, call, wait_finish_plainly);
}

/* ---- Many statements ---- */

typedef struct many {
    size_t count;
    pgev_statement *statements;
    size_t *places;
} many;

static many push_many(lua_State *L, const wait *w, int index, const char *what) {
    lua_Integer length = lua_istable(L, index) ? params_list_length(L, index) : -1;
    if (length < 0)
        raise_misuse(L, w->b, "%s must be a table: a list with no holes", what);
    many m = {.count = (size_t)length};
    m.statements = lua_newuserdatauv(L, m.count * (sizeof *m.statements + sizeof *m.places), 0);
    m.places = (size_t *)(void *)(m.statements + m.count);
    params_begin(w->b);
    return m;
}

static int send_many(lua_State *L, wait *w, many m, wait_finish *finish) {
    const values *all = &w->b->params;
    for (size_t i = 0; i < m.count && !all->no_memory; i++)
        m.statements[i].params = params_at(all, m.places[i]);
    pgev_call *call =
        all->no_memory ? NULL : pgev_batch(w->handle->db->pool, m.statements, m.count, &w->options);
    params_end(w->b);
    lua_pop(L, 1);
    return wait_for(L, w, call, finish);
}

static int batch(lua_State *L) {
    wait *w = statement_begin(L, PARAMS);
    if (!w)
        return 2;
    many m = push_many(L, w, SQL, "a batch");
    for (size_t i = 0; i < m.count; i++) {
        if (lua_rawgeti(L, SQL, (lua_Integer)i + 1) != LUA_TTABLE ||
            lua_rawgeti(L, -1, 1) != LUA_TSTRING)
            raise_misuse(L, w->b,
                         "a batch is a list of { sql, params }, with sql a string: entry %d is not",
                         (int)i + 1);
        if (!(m.statements[i].sql = statement_text(L, w, -1, "the SQL of a batch's entry"))) {
            lua_pushinteger(L, (lua_Integer)i + 1);
            lua_setfield(L, -2, "index");
            return 2;
        }
        lua_rawgeti(L, -2, 2);
        m.places[i] = add_params(L, w, -1, m.statements[i].sql);
        lua_pop(L, 3);
    }
    return send_many(L, w, m, finish_batch);
}

static int execute_many(lua_State *L) {
    wait *w = statement_begin(L, OPTIONS);
    const char *sql = w ? statement_text(L, w, SQL, "the SQL") : NULL;
    if (!sql)
        return 2;
    many m = push_many(L, w, PARAMS, "the parameter tables");
    for (size_t i = 0; i < m.count; i++) {
        lua_rawgeti(L, PARAMS, (lua_Integer)i + 1);
        m.statements[i].sql = sql;
        m.places[i] = add_params(L, w, -1, sql);
        lua_pop(L, 1);
    }
    w->options.flags |= PGEV_NO_ROWS;
    return send_many(L, w, m, finish_execute);
}

void statements_open(lua_State *L) {
    static const luaL_Reg functions[] = {
        {"query", query},   {"query_one", query_one}, {"execute", execute},
        {"script", script}, {"notify", notify},       {"execute_many", execute_many},
        {"batch", batch},   {"fetch", fetch},         {0}};
    binding_add(L, functions);
    options_open(L);
}
