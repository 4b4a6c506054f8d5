#include "lua/statements.h"

#include <string.h>

#include "lua/errors.h"
#include "lua/fragments.h"
#include "lua/hooks.h"
#include "lua/options.h"
#include "lua/params.h"
#include "lua/rows.h"
#include "lua/splice.h"

/* Stack slots. */
enum {
    SQL = 2,
    PARAMS,
    OPTIONS,
    TAG = PARAMS /* once the call is made, if the pool has on_query */
};

#define NO_PARAMS SIZE_MAX

/* ---- Arguments ---- */

wait *statement_begin(lua_State *L, int options) {
    handle *h = handle_route(L, handle_check(L));
    lua_settop(L, options);
    wait *w = handle_wait(L, h);
    if (!w)
        return NULL;
    w->options.timeout_ms = h->defaults.timeout_ms;
    w->options.flags |= h->defaults.flags;
    w->options.order_key = h->defaults.order_key;
    w->options.order_key_size = h->defaults.order_key_size;
    if (!lua_isnil(L, options))
        options_read(L, w, options);
    return w;
}

static const char *refuse(lua_State *L, wait *w, const char *why) {
    pgev_error error = {.code = PGEV_E_INVALID_PARAMETER, .message = why};
    handle_fail(w->handle, &error);
    push_failure(L, w->b, &error);
    return NULL;
}

const char *statement_text(lua_State *L, wait *w, int index, const char *what) {
    size_t size;
    const char *text = check_string(L, index, what, &size);
    return strlen(text) == size ? text
                                : refuse(L, w, lua_pushfstring(L, "%s holds a NUL byte", what));
}

const char *statement_without_values(lua_State *L, wait *w, int index) {
    if (is_fragment(L, index)) {
        lua_pushvalue(L, index);
        const char *fault = splice_text(L);
        if (fault)
            return refuse(L, w, fault);
        lua_replace(L, index);
        lua_pop(L, 1);
    }
    return statement_text(L, w, index, "the SQL");
}

const char *statement_verbatim(lua_State *L, wait *w, int index) {
    if (is_fragment(L, index))
        splice_verbatim(L, index);
    return statement_text(L, w, index, "the SQL");
}

/* Reads the usual statement, whose SQL is a string, into the binding's values, and sets *at to the
 * place of its parameters among them. Any other needs fragment_push. */
static const char *add_plain(lua_State *L, const wait *w, int sql, int params, size_t *at) {
    size_t size = 0;
    const char *text = lua_type(L, sql) == LUA_TSTRING ? lua_tolstring(L, sql, &size) : NULL;
    if (!text || strlen(text) != size)
        return NULL;
    *at = NO_PARAMS;
    if (lua_isnil(L, params))
        return text;
    params_check(L, params);
    *at = w->b->params.count;
    return params_add(L, w->b, params, w->handle->db->pool, text, &w->b->params) ? NULL : text;
}

static const pgev_value *params_at(const values *all, size_t at) {
    return at == NO_PARAMS ? NULL : &all->items[at];
}

/* ---- Results ---- */

/* Waits for the call, whose options are at that index. */
static int await(lua_State *L, wait *w, pgev_call *call, int options, wait_finish *finish) {
    if (w->handle->db->reports) {
        w->call = call; /* in case of a raise */
        hooks_push_tag(L, options);
        lua_replace(L, TAG);
    }
    return wait_for(L, w, call, finish);
}

/* Tells on_query of the results on top, which start with their `ok`, and returns their count. */
static int report(lua_State *L, const wait *w, int count) {
    if (!w->handle->db->reports)
        return count;
    lua_pushvalue(L, TAG);
    lua_pushvalue(L, SQL);
    return hooks_report(L, w, count);
}

static int finish_failed(lua_State *L, wait *w) {
    return report(L, w, push_failure(L, w->b, pgev_call_error(w->call)));
}

/* For pgev.orm: the names on top get a metatable, whose `json` tells which columns were JSON. */
static void mark_json_columns(lua_State *L, const pgev_result *result) {
    int names = lua_gettop(L);
    for (size_t i = 0, count = pgev_result_columns(result); i < count; i++) {
        bool is_list = pgev_result_is_json(result, i, true);
        if (!is_list && !pgev_result_is_json(result, i, false))
            continue;
        if (lua_gettop(L) == names)
            lua_newtable(L);
        lua_pushstring(L, is_list ? "list" : "document");
        lua_setfield(L, -2, pgev_result_name(result, i));
    }
    if (lua_gettop(L) == names)
        return;
    lua_createtable(L, 0, 1);
    lua_insert(L, -2);
    lua_setfield(L, -2, "json");
    lua_setmetatable(L, names);
}

/* Puts ok under the value on top, and the names over it if they were asked for. */
static int finish_with(lua_State *L, wait *w, bool ok, const pgev_result *named) {
    lua_pushboolean(L, ok);
    lua_insert(L, -2);
    if (!ok || !named || !w->names)
        return report(L, w, 2);
    rows_push_names(L, named);
    mark_json_columns(L, named);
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

static int finish_plainly(lua_State *L, wait *w) {
    return report(L, w, wait_finish_plainly(L, w));
}

/* The __index of an entry whose rows could not be decoded. */
static int refuse_rows(lua_State *L) {
    lua_pushliteral(L, "rows");
    if (!lua_rawequal(L, 2, -1))
        return 0;
    lua_pushliteral(L, "err");
    lua_rawget(L, 1);
    return lua_error(L);
}

/* Replaces the rows on top, or the error of decoding them, by their entry in the list under that.
 */
static void add_entry(lua_State *L, wait *w, const pgev_result *result, bool decoded) {
    lua_createtable(L, 0, 2);
    lua_insert(L, -2);
    lua_setfield(L, -2, decoded ? "rows" : "err");
    if (!decoded) {
        lua_createtable(L, 0, 1);
        lua_pushcfunction(L, refuse_rows);
        lua_setfield(L, -2, "__index");
        lua_setmetatable(L, -2);
    }
    set_affected(L, pgev_result_affected(result));
    if (w->names) {
        rows_push_names(L, result);
        mark_json_columns(L, result);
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
    if (w->part == 0 && !w->building) {
        lua_newtable(L);
        push_kept(L, w->b, KEPT_ARRAY);
        lua_setmetatable(L, -2);
    }
    for (const pgev_result *result; (result = pgev_call_result(w->call, w->part));) {
        push_rows_table(L, w, result);
        int rows = lua_gettop(L);
        rows_status status =
            wait_pause_is_due(w, WORK_PER_ENTRY) ? ROWS_PAUSED : rows_fill(L, w, result);
        if (status == ROWS_PAUSED)
            return wait_pause(L, w);
        if (status == ROWS_FAILED) {
            lua_pushinteger(L, (lua_Integer)w->part + 1);
            lua_setfield(L, -2, "index");
            if (w->handle->depth > 0)
                return finish_with(L, w, false, NULL);
            /* It has committed, and a caller who is told that it failed might send it again. */
            lua_copy(L, -1, rows);
            lua_settop(L, rows);
            pgev_error_free(w->error);
            w->error = NULL;
        }
        add_entry(L, w, result, status == ROWS_DONE);
    }
    return finish_with(L, w, true, NULL);
}

/* ---- One statement ---- */

static pgev_call *query_spliced(lua_State *L, wait *w) {
    fragment_push(L, SQL, PARAMS);
    pgev_statement spliced = splice(L, true);
    pgev_call *call = pgev_query(w->handle->db->pool, spliced.sql, spliced.params, &w->options);
    lua_copy(L, -2, SQL);
    lua_pop(L, 3);
    return call;
}

static int send_one(lua_State *L, unsigned flags, wait_finish *finish) {
    wait *w = statement_begin(L, OPTIONS);
    if (!w)
        return 2;
    w->options.flags |= flags;
    const values *all = params_begin(w->b);
    size_t at;
    const char *sql = add_plain(L, w, SQL, PARAMS, &at);
    pgev_call *call = NULL;
    if (!sql)
        call = query_spliced(L, w);
    else if (!all->no_memory)
        call = pgev_query(w->handle->db->pool, sql, params_at(all, at), &w->options);
    params_end(w->b);
    return await(L, w, call, OPTIONS, finish);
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
    const char *sql = w ? statement_verbatim(L, w, SQL) : NULL;
    if (!sql)
        return 2;
    return await(L, w, pgev_script(w->handle->db->pool, sql, &w->options), PARAMS, finish_plainly);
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
    w->call = pgev_notify(w->handle->db->pool, channel, payload, &w->options);
    if (w->handle->db->reports) {
        lua_pushliteral(L, "NOTIFY");
        lua_replace(L, SQL);
    }
    return await(L, w, w->call, OPTIONS, finish_plainly);
}

/* ---- Many statements ---- */

/* Pushes the SQL and the parameters of one statement, whose number is from 1. */
typedef void push_statement(lua_State *L, lua_Integer number);

typedef struct many {
    push_statement *push;
    size_t count;
    pgev_statement *statements;
    size_t *places;
} many;

/* False if one of them needs splicing. */
static bool add_all_plain(lua_State *L, const wait *w, const many *m) {
    const values *all = params_begin(w->b);
    for (size_t i = 0; i < m->count; i++) {
        m->push(L, (lua_Integer)i + 1);
        m->statements[i].sql = add_plain(L, w, -2, -1, &m->places[i]);
        lua_pop(L, 2);
        if (!m->statements[i].sql)
            return false;
    }
    for (size_t i = 0; i < m->count && !all->no_memory; i++)
        m->statements[i].params = params_at(all, m->places[i]);
    return true;
}

/* Pushes a table that keeps the statements alive. */
static void splice_all(lua_State *L, const many *m) {
    lua_newtable(L);
    int anchors = lua_gettop(L);
    for (size_t i = 0, held = 0; i < m->count; i++) {
        m->push(L, (lua_Integer)i + 1);
        fragment_push(L, -2, -1);
        m->statements[i] = splice(L, false);
        while (lua_gettop(L) > anchors + 2)
            lua_rawseti(L, anchors, (lua_Integer)++held);
        lua_pop(L, 2);
    }
}

/* Puts their texts in the place of the SQL, for on_query. */
static void describe_all(lua_State *L, const many *m) {
    luaL_Buffer texts;
    luaL_buffinit(L, &texts);
    for (size_t i = 0; i < m->count; i++) {
        luaL_addstring(&texts, i ? "; " : "");
        luaL_addstring(&texts, m->statements[i].sql);
    }
    luaL_pushresult(&texts);
    lua_replace(L, SQL);
}

static int send_many(lua_State *L, wait *w, int entries, push_statement *push,
                     wait_finish *finish) {
    lua_Integer length = lua_istable(L, entries) ? params_list_length(L, entries) : -1;
    if (length < 0)
        raise_misuse(L, w->b, "%s must be a table: a list with no holes",
                     entries == SQL ? "a batch" : "the parameter tables");
    int top = lua_gettop(L);
    many m = {.push = push, .count = (size_t)length};
    m.statements = lua_newuserdatauv(L, m.count * (sizeof *m.statements + sizeof *m.places), 0);
    m.places = (size_t *)(void *)(m.statements + m.count);
    bool plain = add_all_plain(L, w, &m);
    if (!plain)
        splice_all(L, &m);
    if (!plain || !w->b->params.no_memory)
        w->call = pgev_batch(w->handle->db->pool, m.statements, m.count, &w->options);
    params_end(w->b);
    if (w->handle->db->reports && entries == SQL)
        describe_all(L, &m);
    lua_pop(L, lua_gettop(L) - top);
    return await(L, w, w->call, entries + 1, finish);
}

static void push_entry(lua_State *L, lua_Integer number) {
    int type = lua_rawgeti(L, SQL, number);
    if (is_fragment(L, -1)) {
        lua_pushnil(L);
        return;
    }
    if (type != LUA_TTABLE || (lua_rawgeti(L, -1, 1) != LUA_TSTRING && !is_fragment(L, -1)))
        raise_misuse(L, binding_of(L),
                     "a batch is a list of { sql, params }, with sql a string or a fragment: "
                     "entry %d is not",
                     (int)number);
    lua_rawgeti(L, -2, 2);
    lua_remove(L, -3);
}

static int batch(lua_State *L) {
    wait *w = statement_begin(L, PARAMS);
    return w ? send_many(L, w, SQL, push_entry, finish_batch) : 2;
}

static void push_repeated(lua_State *L, lua_Integer number) {
    lua_pushvalue(L, SQL);
    lua_rawgeti(L, PARAMS, number);
}

static int execute_many(lua_State *L) {
    wait *w = statement_begin(L, OPTIONS);
    if (!w || (!is_fragment(L, SQL) && !statement_text(L, w, SQL, "the SQL")))
        return 2;
    w->options.flags |= PGEV_NO_ROWS;
    return send_many(L, w, PARAMS, push_repeated, finish_execute);
}

void statements_open(lua_State *L, binding *b) {
    static const luaL_Reg functions[] = {
        {"query", query},   {"query_one", query_one}, {"execute", execute},
        {"script", script}, {"notify", notify},       {"execute_many", execute_many},
        {"batch", batch},   {"fetch", fetch},         {0}};
    binding_add(L, functions);
    lua_newtable(L);
    lua_pushvalue(L, -1);
    set_kept(L, b, KEPT_COMPOSED);
    lua_setfield(L, -2, "Composed");
    options_open(L);
    fragments_open(L);
    splice_open(L);
    hooks_open(L);
}
