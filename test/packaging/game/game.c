/* game SCRIPT: the smallest program that embeds pgev, built against a copy outside the checkout. */
#include <lualib.h>
#include <pgev_lua.h>
#include <stdio.h>

int main(int argc, char **argv) {
    if (argc != 2 || !*pgev_version())
        return 2;
    lua_State *L = luaL_newstate();
    luaL_openlibs(L);
    int failed = luaL_dofile(L, argv[1]);
    if (failed)
        fprintf(stderr, "%s\n", lua_tostring(L, -1));
    lua_close(L);
    return failed;
}
