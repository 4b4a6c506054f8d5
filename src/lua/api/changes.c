/* A change stream's changes, for the Lua half to hand out. */
#include "lua/errors.h"
#include "lua/rows.h"
#include "lua/statements.h"
#include "pgev_changes.h"

#define SOURCE_TYPE "pgev.change_source"

/* Stack slots of open_stream. */
enum {
    OPTIONS = 2,
    WANTS_SNAPSHOT,
    LOST,
    PUBLICATIONS,
    SLOT,
    AFTER,
    TIMEOUT,
    SOURCE
};

enum {
    CHANGE_FIELDS = 11
};

/* Only the collector frees the stream, since a decode function may close it in mid-row. */
typedef struct source {
    binding *b;
    pgev_stream *stream;
    int lost; /* a reference, which keeps all of it alive while open */
} source;

static source *check_source(lua_State *L, int index) {
    source *from = luaL_checkudata(L, index, SOURCE_TYPE);
    if (!from->stream)
        raise_misuse(L, from->b, "the stream has been collected");
    return from;
}

/* ---- Opening ---- */

static int call_lost(lua_State *L) {
    const source *from = lua_touserdata(L, 1);
    lua_rawgeti(L, LUA_REGISTRYINDEX, from->lost);
    lua_call(L, 0, 0);
    return 0;
}

static void on_lost(void *data) {
    source *from = data;
    if (from->lost != LUA_NOREF)
        wait_protected(from->b, call_lost, from);
}

static int finish_opening(lua_State *L, wait *w) {
    source *from = lua_touserdata(L, SOURCE);
    if (pgev_call_error(w->call))
        return push_failure(L, w->b, pgev_call_error(w->call));
    lua_pushvalue(L, LOST);
    from->lost = luaL_ref(L, LUA_REGISTRYINDEX);
    from->stream = pgev_call_take_stream(w->call);
    lua_pushboolean(L, true);
    lua_pushvalue(L, SOURCE);
    lua_pushboolean(L, pgev_stream_is_new(from->stream));
    return 3;
}

/* NULL, with `false, err` pushed, if a name holds a NUL. */
static const char **push_publications(lua_State *L, wait *w) {
    size_t count = lua_rawlen(L, PUBLICATIONS);
    const char **names = lua_newuserdatauv(L, (count + 1) * sizeof *names, 0);
    for (size_t i = 0; i < count; i++) {
        lua_rawgeti(L, PUBLICATIONS, (lua_Integer)i + 1);
        if (!(names[i] = statement_text(L, w, lua_gettop(L), "a publication's name")))
            return NULL;
        lua_pop(L, 1);
    }
    names[count] = NULL;
    return names;
}

static bool has_option(lua_State *L, const char *key) {
    lua_getfield(L, OPTIONS, key);
    bool given = lua_toboolean(L, -1);
    lua_pop(L, 1);
    return given;
}

/* open_stream(db, options, wants_snapshot, lost): `true, source, is_new`. The Lua half has checked
 * the options. lost must refer to that source. */
static int open_stream(lua_State *L) {
    handle *db = handle_route(L, handle_check(L));
    lua_settop(L, LOST);
    lua_getfield(L, OPTIONS, "publication");
    lua_getfield(L, OPTIONS, "slot");
    lua_getfield(L, OPTIONS, "after");
    lua_getfield(L, OPTIONS, "timeout_ms");
    int timeout_ms = handle_read_timeout(L, "option 'timeout_ms'");
    manner how = wait_manner_for_loop(L, db->b, "db:changes");
    source *from = lua_newuserdatauv(L, sizeof *from, 0);
    *from = (source){.b = db->b, .lost = LUA_NOREF};
    luaL_setmetatable(L, SOURCE_TYPE);
    wait *w = handle_wait(L, db);
    pgev_stream_options settings = {.allow_gaps = has_option(L, "on_gap"),
                                    .snapshot = lua_toboolean(L, WANTS_SNAPSHOT),
                                    .failover = has_option(L, "failover"),
                                    .synchronous = has_option(L, "synchronous"),
                                    .lost = on_lost,
                                    .data = from};
    if (!w || (!lua_isnil(L, SLOT) && !(settings.slot = statement_text(L, w, SLOT, "the slot"))) ||
        (!lua_isnil(L, AFTER) &&
         !(settings.after = statement_text(L, w, AFTER, "option 'after'"))) ||
        !(settings.publications = push_publications(L, w)))
        return 2;
    w->manner = db->blocking && !db->b->hosted ? RUN_LOOP : how;
    w->options.timeout_ms = timeout_ms;
    pgev_call *call = pgev_changes(db->pool, &settings, &w->options);
    lua_pop(L, 1);
    return wait_for(L, w, call, finish_opening);
}

/* ---- Changes ---- */

/* False if it could not be decoded; the error is then on top. */
static bool set_row(lua_State *L, wait *w, const char *key, const pgev_result *row) {
    if (!row)
        return true;
    w->row = 0;
    if (pgev_result_columns(row) == 0)
        lua_newtable(L);
    else if (rows_push_first(L, w, row) == ROWS_FAILED)
        return false;
    lua_setfield(L, -2, key);
    return true;
}

static void set_text(lua_State *L, const char *key, const char *text) {
    lua_pushstring(L, text);
    lua_setfield(L, -2, key);
}

static void push_all_but_rows(lua_State *L, const pgev_row_change *change) {
    static const char *const ops[] = {"insert", "update", "delete", "truncate"};
    lua_createtable(L, 0, CHANGE_FIELDS);
    set_text(L, "op", ops[change->op]);
    set_text(L, "schema", change->schema);
    set_text(L, "table", change->table);
    lua_pushinteger(L, (lua_Integer)change->lsn);
    lua_setfield(L, -2, "lsn");
    lua_pushboolean(L, change->last);
    lua_setfield(L, -2, "last");
    lua_pushboolean(L, change->first);
    lua_setfield(L, -2, "first");
    lua_pushinteger(L, (lua_Integer)change->xid);
    lua_setfield(L, -2, "xid");
    lua_pushnumber(L, change->committed_at);
    lua_setfield(L, -2, "committed_at");
    if (!change->unchanged_count)
        return;
    lua_createtable(L, (int)change->unchanged_count, 0);
    for (size_t i = 0; i < change->unchanged_count; i++) {
        lua_pushstring(L, change->unchanged[i]);
        lua_rawseti(L, -2, (lua_Integer)i + 1);
    }
    lua_setfield(L, -2, "unchanged");
}

/* next_change(db, source): confirms the change before. Gives a change; or a gap's reason; or
 * nothing; or `false, err, change` for a row that cannot be decoded, which that change lacks. */
static int next_change(lua_State *L) {
    handle *db = handle_check(L);
    const source *from = check_source(L, 2);
    pgev_stream_confirm(from->stream);
    const pgev_row_change *change = pgev_stream_take(from->stream);
    if (!change)
        return 0;
    if (change->op == PGEV_GAP) {
        lua_pushstring(L, change->reason);
        return 1;
    }
    wait *w = wait_push(L, db->b);
    w->handle = db;
    push_all_but_rows(L, change);
    int table = lua_gettop(L);
    if (set_row(L, w, "row", change->row) && set_row(L, w, "old", change->old))
        return 1;
    lua_pushboolean(L, false);
    lua_pushvalue(L, -2);
    lua_pushvalue(L, table);
    return 3;
}

/* await_change(source): confirms the change before. Fails with what ended the stream. */
static int await_change(lua_State *L) {
    const source *from = check_source(L, 1);
    pgev_stream_confirm(from->stream);
    manner how = wait_manner_for_loop(L, from->b, "a change stream");
    wait *w = wait_push(L, from->b);
    w->manner = how;
    return wait_for(L, w, pgev_stream_wait(from->stream, &w->options), wait_finish_plainly);
}

static int in_transaction(lua_State *L) {
    lua_pushboolean(L, pgev_stream_in_transaction(check_source(L, 1)->stream));
    return 1;
}

static int position(lua_State *L) {
    lua_pushstring(L, pgev_stream_position(check_source(L, 1)->stream));
    return 1;
}

/* ---- Snapshots ---- */

static int snapshot_name(lua_State *L) {
    lua_pushstring(L, pgev_stream_snapshot(check_source(L, 1)->stream));
    return 1;
}

static int release_snapshot(lua_State *L) {
    pgev_stream_confirm(check_source(L, 1)->stream);
    return 0;
}

static int discard_snapshot(lua_State *L) {
    pgev_stream_discard_snapshot(check_source(L, 1)->stream);
    return 0;
}

/* can_see_argument(fn, n): whether the function has a way to read its nth argument. */
static int can_see_argument(lua_State *L) {
    luaL_checktype(L, 1, LUA_TFUNCTION);
    lua_Integer n = luaL_checkinteger(L, 2);
    lua_Debug function;
    lua_settop(L, 1);
    lua_getinfo(L, ">u", &function);
    lua_pushboolean(L, function.isvararg || function.nparams >= n);
    return 1;
}

/* ---- Ending ---- */

static int close_stream(lua_State *L) {
    source *from = luaL_checkudata(L, 1, SOURCE_TYPE);
    if (from->stream)
        pgev_stream_close(from->stream);
    luaL_unref(L, LUA_REGISTRYINDEX, from->lost);
    from->lost = LUA_NOREF;
    return 0;
}

/* drop_stream(source, timeout_ms?) */
static int drop_stream(lua_State *L) {
    const source *from = check_source(L, 1);
    lua_settop(L, 2);
    int timeout_ms = handle_read_timeout(L, "the timeout of drop");
    manner how = wait_manner_for_loop(L, from->b, "stream:drop");
    wait *w = wait_push(L, from->b);
    w->manner = how;
    w->options.timeout_ms = timeout_ms;
    return wait_for(L, w, pgev_stream_drop(from->stream, &w->options), wait_finish_plainly);
}

static int collect(lua_State *L) {
    source *from = lua_touserdata(L, 1);
    pgev_stream_free(from->stream);
    from->stream = NULL;
    return 0;
}

void changes_open(lua_State *L) {
    static const luaL_Reg functions[] = {
        {"open_stream", open_stream},           {"next_change", next_change},
        {"await_change", await_change},         {"close_stream", close_stream},
        {"drop_stream", drop_stream},           {"stream_in_transaction", in_transaction},
        {"stream_position", position},          {"snapshot_name", snapshot_name},
        {"release_snapshot", release_snapshot}, {"discard_snapshot", discard_snapshot},
        {"can_see_argument", can_see_argument}, {0}};
    binding_add(L, functions);
    luaL_newmetatable(L, SOURCE_TYPE);
    lua_pushcfunction(L, collect);
    lua_setfield(L, -2, "__gc");
    lua_pop(L, 1);
}
