/* db:with: a handle on a pool whose calls have options by default. */
#include "lua/errors.h"
#include "lua/options.h"
#include "lua/settings.h"

/* Stack slots. */
enum {
    OUTER = 1,
    OPTIONS,
    VIEW
};

static void push_view(lua_State *L, const handle *outer) {
    handle *view = lua_newuserdatauv(L, sizeof *view, VIEW_VALUES);
    *view = (handle){.b = outer->b,
                     .db = outer->db,
                     .is_view = true,
                     .blocking = outer->db->blocking,
                     .defaults = outer->defaults};
    push_kept(L, view->b, KEPT_VIEW);
    lua_setmetatable(L, VIEW);
    handle_push_pool(L, OUTER);
    lua_setiuservalue(L, VIEW, LEASE_POOL);
    for (int value = LEASE_POOL + 1; outer->is_view && value <= VIEW_VALUES; value++) {
        lua_getiuservalue(L, OUTER, value);
        lua_setiuservalue(L, VIEW, value);
    }
}

/* with(db or view, options) */
static int with(lua_State *L) {
    const handle *outer = handle_check(L);
    if (handle_is_lease(outer))
        raise_misuse(L, outer->b, "only a pool or a view of one has `with`");
    lua_settop(L, OPTIONS);
    push_view(L, outer);
    options_read_view(L, lua_touserdata(L, VIEW), OPTIONS);
    return 1;
}

static int pool_of(lua_State *L) {
    handle_check(L);
    handle_push_pool(L, 1);
    return 1;
}

/* settings(handle): a view's as a table, or nil. */
static int settings(lua_State *L) {
    const handle *h = handle_check(L);
    if (h->defaults.settings)
        settings_push_table(L, h->defaults.settings);
    else
        lua_pushnil(L);
    return 1;
}

/* order_key(handle): a view's, or nil. */
static int order_key(lua_State *L) {
    if (handle_check(L)->is_view)
        lua_getiuservalue(L, 1, VIEW_ORDER_KEY);
    else
        lua_pushnil(L);
    return 1;
}

/* A view has no finalizer, so that one for each request costs little. */
void views_open(lua_State *L, binding *b) {
    static const luaL_Reg functions[] = {{"with", with},
                                         {"pool_of", pool_of},
                                         {"settings", settings},
                                         {"order_key", order_key},
                                         {0}};
    binding_add(L, functions);
    lua_newtable(L);
    lua_pushvalue(L, -1);
    set_kept(L, b, KEPT_VIEW);
    lua_setfield(L, -2, "View");
}
