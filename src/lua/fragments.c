/* A fragment refers to those inside it, and nothing is joined until it is sent. So building a deep
 * one takes linear time, and no recursion limits its depth. */
#include "lua/fragments.h"

#include <string.h>

#include "lua/errors.h"
#include "lua/params.h"

enum {
    MOST_TEXT_BYTES = 1 << 30,
    MOST_VALUES = 1 << 25,
    QUOTED_BYTES = 60
};

bool is_fragment(lua_State *L, int index) {
    return lua_type(L, index) == LUA_TUSERDATA && luaL_testudata(L, index, FRAGMENT_TYPE);
}

/* ---- Templates. A weak table keeps each text's, for as long as it is in use. ---- */

static const char template_caches[2]; /* their addresses are keys in the registry */

static int new_block(lua_State *L) {
    lua_newuserdatauv(L, (size_t)lua_tointeger(L, 1), 0);
    return 1;
}

/* It must not raise through the engine. */
static void *allocate(void *data, size_t size) {
    lua_State *L = data;
    lua_pushcfunction(L, new_block);
    lua_pushinteger(L, (lua_Integer)size);
    return lua_pcall(L, 1, 1, 0) == LUA_OK ? lua_touserdata(L, -1) : NULL;
}

static const pgev_template *push_template(lua_State *L, int sql, bool named) {
    lua_rawgetp(L, LUA_REGISTRYINDEX, &template_caches[named]);
    lua_pushvalue(L, sql);
    if (lua_rawget(L, -2) == LUA_TNIL) {
        lua_pop(L, 1);
        if (!pgev_template_new(lua_tostring(L, sql), named, allocate, L))
            luaL_error(L, "not enough memory");
        lua_pushvalue(L, sql);
        lua_pushvalue(L, -2);
        lua_rawset(L, -4);
    }
    lua_remove(L, -2);
    return lua_touserdata(L, -1);
}

/* ---- Copying the parameters ---- */

/* Reads them into the binding's values. named is NULL where the SQL can have no names. */
static const values *read_params(lua_State *L, int params, const pgev_template *named) {
    binding *b = binding_of(L);
    values *all = params_begin(b);
    if (!lua_isnil(L, params))
        params_add_named(L, b, params, named ? named->names : NULL, named ? named->parameters : 0,
                         all);
    if (all->no_memory)
        luaL_error(L, "not enough memory");
    return all;
}

static bool is_map(const values *all) {
    return all->count && all->items->kind == PGEV_MAP;
}

/* Pushes a fragment that holds its text, the template of that, and a copy of the parameters. */
static fragment *push_copy(lua_State *L, int sql, int params) {
    int top = lua_gettop(L);
    bool may_be_named = lua_istable(L, params) && lua_rawlen(L, params) == 0;
    const pgev_template *named = may_be_named ? push_template(L, sql, true) : NULL;
    const values *all = read_params(L, params, named);
    size_t size = values_size(all);
    const pgev_template *template = named && is_map(all) ? named : push_template(L, sql, false);
    size_t head = sizeof(fragment) + template->parameters * sizeof(slot);
    fragment *f = memset(lua_newuserdatauv(L, head + size, FRAGMENT_FAULT), 0, head);
    /* An allocation may run finalizers, and so what was read before it is stale. */
    all = read_params(L, params, named);
    if (values_size(all) != size || is_map(all) != (template == named))
        raise_misuse(L, binding_of(L), "a finalizer changed the parameters while they were read");
    pgev_value *copies = (pgev_value *)(void *)(f->slots + template->parameters);
    values_copy(all, copies, (char *)(copies + all->count));
    f->params = size ? copies : NULL;
    params_end(binding_of(L));
    f->template = template;
    lua_insert(L, top + 1);
    lua_setiuservalue(L, top + 1, FRAGMENT_TEMPLATE);
    lua_pushvalue(L, sql);
    lua_setiuservalue(L, top + 1, FRAGMENT_SOURCE);
    lua_settop(L, top + 1);
    luaL_setmetatable(L, FRAGMENT_TYPE);
    return f;
}

/* ---- Binding them. The fragment is on top. ---- */

/* The problem is on top of the fragment, and is popped. */
static void set_fault(lua_State *L, fragment *f) {
    lua_getiuservalue(L, -2, FRAGMENT_SOURCE);
    size_t size, shown;
    const char *sql = lua_tolstring(L, -1, &size);
    for (shown = size < QUOTED_BYTES ? size : QUOTED_BYTES; shown && (sql[shown] & 0xc0) == 0x80;)
        shown--;
    lua_pushlstring(L, sql, shown);
    f->fault = lua_pushfstring(L, "in \"%s%s\": %s", lua_tostring(L, -1), shown < size ? "..." : "",
                               lua_tostring(L, -3));
    lua_setiuservalue(L, -5, FRAGMENT_FAULT);
    lua_pop(L, 3);
}

/* Makes s the fragment on top of its parent, if that is one, and pops it. */
static void adopt(lua_State *L, fragment *parent, slot *s) {
    if (is_fragment(L, -1)) {
        *s = (slot){.child = lua_touserdata(L, -1)};
        if (!parent->nests) {
            lua_newtable(L);
            lua_setiuservalue(L, -3, FRAGMENT_CHILDREN);
        }
        parent->nests = true;
        lua_getiuservalue(L, -2, FRAGMENT_CHILDREN);
        lua_pushvalue(L, -2);
        lua_rawseti(L, -2, s - parent->slots + 1);
        lua_pop(L, 1);
    }
    lua_pop(L, 1);
}

/* These two push what is wrong, and then return false. */

static bool bind_list(lua_State *L, fragment *f, int params) {
    size_t count = f->template->parameters;
    const pgev_value *value = f->params + 1;
    for (size_t i = 0; i < f->params->size && i < count; i++, value = pgev_value_next(value)) {
        f->slots[i].value = value;
        if (value->kind == PGEV_UNFIT && lua_istable(L, params)) {
            lua_rawgeti(L, params, (lua_Integer)i + 1);
            adopt(L, f, &f->slots[i]);
        }
    }
    if (f->params->size > count)
        lua_pushfstring(L, "parameter %d is surplus: the SQL has %d placeholder%s",
                        (int)f->params->size, (int)count, count == 1 ? "" : "s");
    return f->params->size <= count;
}

static bool bind_map(lua_State *L, fragment *f, int params) {
    const pgev_template *template = f->template;
    const pgev_value *key = f->params + 1;
    lua_createtable(L, 0, (int)f->params->size);
    for (uint32_t i = 0; i < f->params->size; i++, key = pgev_value_next(key + 1)) {
        lua_pushlstring(L, key->as.bytes, key->size);
        lua_pushinteger(L, key + 1 - f->params);
        lua_rawset(L, -3);
    }
    lua_insert(L, -2);
    const char *missing = NULL;
    for (size_t i = 0; i < template->parameters; i++) {
        lua_getfield(L, -2, template->names[i]);
        lua_Integer place = lua_tointeger(L, -1);
        lua_pop(L, 1);
        missing = place || missing ? missing : template->names[i];
        f->slots[i].value = place ? f->params + place : NULL;
        if (place && f->params[place].kind == PGEV_UNFIT) {
            lua_pushstring(L, template->names[i]);
            lua_rawget(L, params);
            adopt(L, f, &f->slots[i]);
        }
    }
    lua_remove(L, -2);
    if (missing)
        lua_pushfstring(L, "parameter :%s is missing (for NULL, give pg.null)", missing);
    return !missing;
}

static bool bind(lua_State *L, fragment *f, int params) {
    pgev_kind kind = f->params ? f->params->kind : PGEV_NULL;
    if (kind == PGEV_LIST)
        return bind_list(L, f, params);
    if (kind == PGEV_MAP)
        return bind_map(L, f, params);
    if (kind == PGEV_UNFIT)
        lua_pushlstring(L, f->params->as.bytes, f->params->size);
    else if (f->template->parameters)
        lua_pushliteral(L, "it has placeholders, but no parameters (a literal ? is written ?\?)");
    return kind != PGEV_UNFIT && !f->template->parameters;
}

/* Adds up what is inside it. Gives why it cannot be sent, or NULL. */
static const char *measure(fragment *f) {
    const pgev_template *template = f->template;
    f->text_bytes = strlen(template->text) + template->count * PLACEHOLDER_BYTES;
    for (slot *s = f->slots; s < f->slots + template->parameters; s++) {
        const fragment *child = s->child;
        if (child && child->fault)
            return child->fault;
        s->offset = f->bound;
        f->bound += child ? child->bound : 1;
        f->values += child      ? child->values
                     : s->value ? (size_t)(pgev_value_next(s->value) - s->value)
                                : 1;
        f->depth = child && child->depth >= f->depth ? child->depth + 1 : f->depth;
    }
    for (size_t i = 0; i < template->count; i++) {
        size_t number = template->placeholders[i].number;
        if (number && f->slots[number - 1].child)
            f->text_bytes += f->slots[number - 1].child->text_bytes;
    }
    if (f->bound > PGEV_MAX_PARAMS)
        return "a statement takes at most 65535 parameters: pass an array, as in = ANY(?)";
    if (f->values > MOST_VALUES)
        return "the parameters have more than 33 million parts";
    return f->text_bytes > MOST_TEXT_BYTES ? "the SQL is over the server's limit of 1 GB" : NULL;
}

static bool has_table_of_fragments(const fragment *f) {
    for (const slot *s = f->slots; s < f->slots + f->template->parameters; s++) {
        if (!s->value || s->value->kind < PGEV_LIST)
            continue;
        for (const pgev_value *v = s->value, *end = pgev_value_next(v); v < end; v++)
            if (v->kind == PGEV_UNFIT && v->as.bytes == UNFIT_FRAGMENT)
                return true;
    }
    return false;
}

static fragment *complete(lua_State *L, fragment *f, int sql, int params) {
    if (strlen(lua_tostring(L, sql)) != lua_rawlen(L, sql)) {
        f->fault = "the SQL holds a NUL byte";
        f->nests = true; /* so that its text is not sent cut short */
        return f;
    }
    if (!bind(L, f, params)) {
        set_fault(L, f);
    } else if (has_table_of_fragments(f)) {
        lua_pushliteral(L, "a parameter is a table that holds a fragment: to make one piece of SQL "
                           "of a list, use pg.join");
        set_fault(L, f);
        f->nests = true; /* or the engine would take the table for a value, and advise a cast */
    } else if (f->template->fault) {
        lua_pushstring(L, f->template->fault);
        set_fault(L, f);
    } else {
        f->fault = measure(f);
    }
    return f;
}

void fragment_push(lua_State *L, int sql, int params) {
    luaL_checkstack(L, 16, NULL);
    sql = lua_absindex(L, sql);
    params = lua_absindex(L, params);
    params_check(L, params);
    if (!is_fragment(L, sql)) {
        check_string(L, sql, "the SQL, if not a pg.sql,", &(size_t){0});
        complete(L, push_copy(L, sql, params), sql, params);
    } else if (lua_isnil(L, params)) {
        lua_pushvalue(L, sql);
    } else {
        const fragment *given = lua_touserdata(L, sql);
        lua_getiuservalue(L, sql, FRAGMENT_SOURCE);
        sql = lua_gettop(L);
        fragment *f = complete(L, push_copy(L, sql, params), sql, params);
        lua_remove(L, -2);
        if (given->params) {
            f->fault = "this fragment has its parameters already: pass nil in their place, and "
                       "any options after that";
            f->nests = true;
        }
    }
}

void fragment_push_borrowing(lua_State *L, int sql, int children, int holder) {
    luaL_checkstack(L, 16, NULL);
    lua_pushnil(L);
    fragment *f = push_copy(L, sql, lua_gettop(L));
    lua_remove(L, -2);
    f->params = lua_touserdata(L, holder);
    lua_pushvalue(L, holder);
    lua_setiuservalue(L, -2, FRAGMENT_BORROWED);
    complete(L, f, sql, children);
}

/* ---- For the Lua half ---- */

static int new_fragment(lua_State *L) {
    lua_settop(L, 2);
    fragment_push(L, 1, 2);
    return 1;
}

static int test_fragment(lua_State *L) {
    lua_pushboolean(L, is_fragment(L, 1));
    return 1;
}

static int has_parameters(lua_State *L) {
    const fragment *f = luaL_checkudata(L, 1, FRAGMENT_TYPE);
    lua_pushboolean(L, f->bound > 0);
    return 1;
}

void fragments_open(lua_State *L) {
    static const luaL_Reg functions[] = {{"sql", new_fragment},
                                         {"is_fragment", test_fragment},
                                         {"has_parameters", has_parameters},
                                         {0}};
    binding_add(L, functions);
    luaL_newmetatable(L, FRAGMENT_TYPE);
    lua_pop(L, 1);
    for (size_t i = 0; i < sizeof template_caches; i++) {
        lua_newtable(L);
        lua_createtable(L, 0, 1);
        lua_pushliteral(L, "v");
        lua_setfield(L, -2, "__mode");
        lua_setmetatable(L, -2);
        lua_rawsetp(L, LUA_REGISTRYINDEX, &template_caches[i]);
    }
}
