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
dependencies = { "lua >= 5.4, < 5.6" }

build = {
  type = "command",
  build_command = [[
    rm -rf build-rock &&
    meson setup build-rock --buildtype=release -Dlua_headers="$(LUA_INCDIR)" &&
    meson compile -C build-rock pgev_core_standalone]],
  install_command = [[
    mkdir -p "$(LUADIR)" "$(LIBDIR)/pgev" &&
    cp -R lua/pgev lua/pgev.lua "$(LUADIR)" &&
    cp build-rock/pgev_core_standalone.so "$(LIBDIR)/pgev/core.so"]],
}
