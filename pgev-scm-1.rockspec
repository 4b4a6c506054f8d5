rockspec_format = "3.0"
package = "pgev"
version = "scm-1"

-- For `luarocks make` in a checkout, which fetches nothing.
source = { url = "git+file://." }

description = {
  summary = "A non-blocking PostgreSQL driver for Lua coroutines",
  license = "MIT",
}

supported_platforms = { "linux" }
-- 5.1 stands for LuaJIT, which gets pgev.pgmoon.
dependencies = { "lua >= 5.1, ~= 5.2, ~= 5.3, < 5.6" }

build = {
  type = "command",
  build_command = [[
    rm -rf build-rock &&
    meson setup build-rock --buildtype=release -Dlua_headers="$(LUA_INCDIR)" &&
    meson compile -C build-rock pgev_core_standalone]],
  install_command = [[
    if test -e "$(LUA_INCDIR)/luajit.h"; then
      mkdir -p "$(LUADIR)/pgev" "$(LIBDIR)/pgev/pgmoon" &&
      cp -R lua/pgev/pgmoon lua/pgev/pgmoon.lua "$(LUADIR)/pgev" &&
      cp build-rock/pgev_core_standalone.so "$(LIBDIR)/pgev/pgmoon/core.so"
    else
      mkdir -p "$(LUADIR)" "$(LIBDIR)/pgev" &&
      cp -R lua/pgev lua/pgev.lua "$(LUADIR)" &&
      rm -r "$(LUADIR)/pgev/pgmoon" "$(LUADIR)/pgev/pgmoon.lua" &&
      cp build-rock/pgev_core_standalone.so "$(LIBDIR)/pgev/core.so"
    fi]],
}
