#include "paths.h"

#include <dlfcn.h>
#include <lauxlib.h>
#include <lualib.h>
#include <pgev.h>
#include <string.h>

/* With the library's folder and the package table on the stack. In pattern, @ is that folder. */
static void prepend(lua_State *L, const char *field, const char *pattern) {
    luaL_gsub(L, pattern, "@", lua_tostring(L, -2));
    lua_getfield(L, -2, field);
    if (strstr(luaL_checkstring(L, -1), lua_tostring(L, -2))) {
        lua_pop(L, 2);
        return;
    }
    lua_concat(L, 2);
    lua_setfield(L, -2, field);
}

void add_installed_paths(lua_State *L) {
    Dl_info library;
    if (!dladdr(pgev_version(), &library))
        luaL_error(L, "cannot tell where libpgev is");
    const char *slash = strrchr(library.dli_fname, '/');
    lua_pushlstring(L, library.dli_fname, slash ? (size_t)(slash - library.dli_fname) : 0);
    if (lua_getglobal(L, LUA_LOADLIBNAME) != LUA_TTABLE)
        luaL_error(L, "pgev needs Lua's package library");
    prepend(L, "path", PGEV_LUA_DIR "/?.lua;" PGEV_LUA_DIR "/?/init.lua;");
    prepend(L, "cpath", "@/lua/" LUA_VERSION_MAJOR "." LUA_VERSION_MINOR "/?.so;");
    lua_pop(L, 2);
}
