/* Beginning and ending a `tx` or a `conn`. */
#include <string.h>

#include "lua/errors.h"
#include "lua/hooks.h"
#include "lua/options.h"

/* Stack slots. */
enum {
    HOLDER = 1,
    OPTIONS,
    NEW_LEASE,
    ENDING = 2
};

/* ---- Beginning ---- */

static void push_lease(lua_State *L, handle *holder, int depth, bool owned) {
    handle *h = lua_newuserdatauv(L, sizeof *h, LEASE_VALUES);
    *h = (handle){.b = holder->b, .db = holder->db, .depth = depth};
    list_init(&h->link);
    push_kept(L, h->b, depth ? KEPT_TRANSACTION : KEPT_CONNECTION);
    lua_setmetatable(L, NEW_LEASE);
    handle_push_pool(L, HOLDER);
    lua_setiuservalue(L, NEW_LEASE, LEASE_POOL);
    if (h->db->reports || h->db->labels) {
        hooks_push_tag(L, OPTIONS);
        lua_setiuservalue(L, NEW_LEASE, LEASE_TAG);
    }
    if (owned) {
        h->owner = wait_identity(L, h->b);
        lua_pushthread(h->owner);
        lua_xmove(h->owner, L, 1);
        lua_setiuservalue(L, NEW_LEASE, LEASE_OWNER);
    }
}

static int take_lease(lua_State *L, wait *w) {
    handle *h = lua_touserdata(L, NEW_LEASE), *holder = w->handle;
    if (pgev_call_error(w->call))
        return push_failure(L, w->b, pgev_call_error(w->call));
    /* Its owner's calls must go on reaching it, or they would run outside any transaction. */
    if (holder->child && !holder->child->ending)
        return push_failure(
            L, w->b,
            &(pgev_error){
                .code = PGEV_E_QUERY_FAILED,
                .message =
                    "another coroutine's transaction on this connection has failed, and has not been ended"});
    h->lease = pgev_call_take_lease(w->call);
    h->blocking = w->manner == BLOCK;
    list_append(&w->b->leases, &h->link);
    if (h->owner)
        handle_watch_owners(w->b);
    if (holder->lease) {
        if (holder->child)
            holder->child->parent = NULL;
        h->parent = holder;
        holder->child = h;
        lua_pushvalue(L, NEW_LEASE);
        lua_setiuservalue(L, HOLDER, LEASE_CHILD);
    }
    lua_pushboolean(L, true);
    lua_pushvalue(L, NEW_LEASE);
    return 2;
}

/* What on_query is told, by depth: for a connection, a transaction and a savepoint. */
static const char *command_for(const handle *h, const char *const commands[3]) {
    return commands[h->depth < 2 ? h->depth : 2];
}

static int finish_lease(lua_State *L, wait *w) {
    static const char *const commands[] = {"(acquire)", "BEGIN", "SAVEPOINT"};
    const char *command = command_for(lua_touserdata(L, NEW_LEASE), commands);
    return hooks_report_command(L, w, command, NEW_LEASE, take_lease(L, w));
}

static int read_timeout(lua_State *L, const char *key) {
    lua_getfield(L, OPTIONS, key);
    int ms = handle_read_timeout(L, key);
    lua_pop(L, 1);
    return ms;
}

static bool read_flag(lua_State *L, const char *key) {
    lua_getfield(L, OPTIONS, key);
    bool set = lua_toboolean(L, -1);
    lua_pop(L, 1);
    return set;
}

/* begin(holder, options?): the Lua half has checked them, and made `isolation` a number. With
 * `shared`, any coroutine may use the transaction, and it forbids nothing. */
static int begin(lua_State *L) {
    handle *holder = handle_route(L, handle_check(L));
    pgev_transaction transaction = {0};
    bool owned = true;
    lua_settop(L, OPTIONS);
    if (lua_istable(L, OPTIONS)) {
        lua_getfield(L, OPTIONS, "isolation");
        transaction.isolation = (pgev_isolation)lua_tointeger(L, -1);
        lua_pop(L, 1);
        transaction.read_only = read_flag(L, "read_only");
        transaction.deferrable = read_flag(L, "deferrable");
        transaction.timeout_ms = read_timeout(L, "timeout_ms");
        transaction.idle_ms = read_timeout(L, "idle_ms");
        owned = !read_flag(L, "shared");
    }
    if (!transaction.timeout_ms)
        transaction.timeout_ms = holder->defaults.timeout_ms;
    push_lease(L, holder, holder->depth + 1, owned);
    wait *w = handle_wait(L, holder);
    if (!w)
        return 2;
    if (lua_istable(L, OPTIONS))
        options_read_transaction(L, w, OPTIONS);
    if (lua_istable(L, OPTIONS) && read_flag(L, "in_turn"))
        w->options.flags |= PGEV_IN_TURN;
    w->options.timeout_ms = owned ? 0 : transaction.timeout_ms;
    return wait_for(L, w, pgev_begin(holder->db->pool, &transaction, &w->options), finish_lease);
}

/* acquire(db, options): the Lua half has checked them. */
static int acquire(lua_State *L) {
    handle *db = handle_route(L, handle_check(L));
    lua_settop(L, OPTIONS);
    push_lease(L, db, 0, false);
    wait *w = handle_wait(L, db);
    if (!w)
        return 2;
    w->options.timeout_ms = db->defaults.timeout_ms;
    options_read_transaction(L, w, OPTIONS);
    ((handle *)lua_touserdata(L, NEW_LEASE))->defaults.timeout_ms = w->options.timeout_ms;
    w->options.timeout_ms = 0;
    return wait_for(L, w, pgev_acquire(db->db->pool, &w->options), finish_lease);
}

/* take_turn(db, options): gives a lease that only holds the turn of their order_key. */
static int take_turn(lua_State *L) {
    handle *db = handle_route(L, handle_check(L));
    lua_settop(L, OPTIONS);
    push_lease(L, db, 0, false);
    wait *w = handle_wait(L, db);
    if (!w)
        return 2;
    w->options.timeout_ms = db->defaults.timeout_ms;
    options_read_transaction(L, w, OPTIONS);
    return wait_for(L, w, pgev_take_turn(db->db->pool, &w->options), take_lease);
}

/* ---- Ending ---- */

static int finish_ending(lua_State *L, wait *w, const char *const commands[3]) {
    handle_release(w->handle);
    return hooks_report_command(L, w, command_for(w->handle, commands), ENDING,
                                wait_finish_plainly(L, w));
}

static int finish_commit(lua_State *L, wait *w) {
    static const char *const commands[] = {"(release)", "COMMIT", "RELEASE SAVEPOINT"};
    return finish_ending(L, w, commands);
}

static int finish_rollback(lua_State *L, wait *w) {
    static const char *const commands[] = {"(release)", "ROLLBACK", "ROLLBACK TO SAVEPOINT"};
    return finish_ending(L, w, commands);
}

static int end(lua_State *L, pgev_call *(*how)(pgev_pool *, const pgev_options *),
               wait_finish *finish) {
    handle *h = handle_check(L);
    lua_settop(L, 1);
    lua_pushvalue(L, 1); /* routing replaces the first */
    handle_route(L, h);
    wait *w = handle_wait(L, h);
    if (!w)
        return 2;
    if (h->child) {
        handle_release(h->child);
        handle_fail(h, &(pgev_error){.code = PGEV_E_TRANSACTION_ROLLED_BACK,
                                     .message = "a savepoint inside it was left open"});
    }
    h->ending = true;
    return wait_for(L, w, how(h->db->pool, &w->options), finish);
}

static int commit(lua_State *L) {
    return end(L, pgev_commit, finish_commit);
}

static int rollback(lua_State *L) {
    return end(L, pgev_rollback, finish_rollback);
}

static int release(lua_State *L) {
    handle *h = handle_check(L);
    if (wait_coroutine_is_closing(L))
        handle_abandon(h, "its coroutine was closed");
    else
        handle_release(h);
    return 0;
}

static int register_pool(lua_State *L) {
    hooks_register(L, 1);
    return 0;
}

static int collect(lua_State *L) {
    handle *h = lua_touserdata(L, 1);
    if (!h->lease)
        return 0;
    lua_pushcfunction(L, register_pool); /* which may be garbage too */
    lua_getiuservalue(L, 1, LEASE_POOL);
    lua_pcall(L, 1, 0, 0);
    handle_abandon(h, "it was collected while still open");
    return 0;
}

/* ---- Inspecting ---- */

/* route(handle): the level that the caller's calls run in. */
static int route(lua_State *L) {
    handle_route(L, handle_check(L));
    lua_settop(L, 1);
    return 1;
}

static int transaction_level(lua_State *L) {
    const handle *deepest = handle_transaction(L, handle_check(L)->db);
    lua_pushinteger(L, deepest ? deepest->depth : 0);
    return 1;
}

static int is_open(lua_State *L) {
    lua_pushboolean(L, handle_check(L)->lease != NULL);
    return 1;
}

static int first_error(lua_State *L) {
    const handle *h = handle_check(L);
    const pgev_error *error = h->lease ? pgev_lease_error(h->lease) : NULL;
    if (error)
        push_error(L, h->b, error);
    return error != NULL;
}

/* Leaves them on the stack. */
static void read_server_fields(lua_State *L, int index, pgev_error *error) {
    static const char *const names[] = {"sqlstate", "detail", "hint",       "context", "schema",
                                        "table",    "column", "constraint", "sql"};
    const char **fields[] = {&error->sqlstate, &error->detail,     &error->hint,
                             &error->context,  &error->schema,     &error->table,
                             &error->column,   &error->constraint, &error->sql};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        *fields[i] = lua_getfield(L, index, names[i]) == LUA_TSTRING ? lua_tostring(L, -1) : NULL;
}

/* fail(handle, code, message, err?) */
static int fail(lua_State *L) {
    pgev_error error = {.message = luaL_checkstring(L, 3)};
    const char *name = luaL_checkstring(L, 2);
    if (lua_istable(L, 4))
        read_server_fields(L, 4, &error);
    while (error.code < PGEV_E_QUERY_FAILED && strcmp(pgev_code_name(error.code), name) != 0)
        error.code++;
    handle_fail(handle_check(L), &error);
    return 0;
}

static void add_metatable(lua_State *L, binding *b, kept which, const char *name) {
    static const luaL_Reg methods[] = {{"__close", release}, {"__gc", collect}, {0}};
    lua_newtable(L);
    binding_add(L, methods);
    lua_pushvalue(L, -1);
    set_kept(L, b, which);
    lua_setfield(L, -2, name);
}

void leases_open(lua_State *L, binding *b) {
    static const luaL_Reg functions[] = {
        {"begin", begin},         {"acquire", acquire},
        {"take_turn", take_turn}, {"commit", commit},
        {"rollback", rollback},   {"release", release},
        {"route", route},         {"transaction_level", transaction_level},
        {"is_open", is_open},     {"first_error", first_error},
        {"fail", fail},           {0}};
    binding_add(L, functions);
    add_metatable(L, b, KEPT_TRANSACTION, "Transaction");
    add_metatable(L, b, KEPT_CONNECTION, "Connection");
}
