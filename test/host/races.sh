#!/usr/bin/env bash
# Threads with their own loops, and the plugin's threads, under ThreadSanitizer. That needs a build
# of its own.
set -euo pipefail
build=$PGEV_BUILD/tsan
plugin=src/shield/database.postgresql/bin/libshield_db_pgsql.so

[[ -f $build/build.ninja ]] ||
    meson setup "$build" "$PGEV_ROOT" -Db_sanitize=thread -Db_lundef=false -Doptimization=0 -Dhost=disabled
ninja -C "$build" src/lua/pgev/core.so "$plugin" test/host/example_threads test/host_plugin

export LUA_CPATH_5_4="$build/src/lua/?.so;;" PGEV_PLUGIN=$build/$plugin TSAN_OPTIONS=halt_on_error=1
# ThreadSanitizer cannot start under the wider address randomization of newer kernels.
setarch -R "$build/test/host_plugin"
cd "$PGEV_ROOT/docs/examples/embed"
output=$(setarch -R "$build/test/host/example_threads" 2>&1) || { echo "$output" && exit 1; }
[[ $(grep -o "ms of CPU" <<<"$output" | wc -l) == 4 ]]
