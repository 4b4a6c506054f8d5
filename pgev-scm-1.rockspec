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
dependencies = { "lua >= 5.4, < 5.5" }

build = {
  type = "command",
  build_command = [[
    meson setup build-rock --buildtype=release -Dhost=disabled -Dtests=disabled &&
    meson compile -C build-rock pgev_core_standalone]],
  install_command = [[
    mkdir -p "$(LUADIR)" "$(LIBDIR)/pgev" &&
    cp -R lua/pgev lua/pgev.lua "$(LUADIR)" &&
    cp build-rock/pgev_core_standalone.so "$(LIBDIR)/pgev/core.so"]],
}
