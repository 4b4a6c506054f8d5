serve = files('drivers/c/serve.c')

executable('bench-pgev', 'drivers/c/pgev.c', serve, dependencies: pgev_dep)
executable('bench-changes', 'drivers/c/changes.c', dependencies: pgev_dep)
executable(
  'bench-threads',
  'drivers/c/threads.c',
  serve,
  dependencies: [libpq, libev, dependency('threads')],
)
shared_module('floor', 'drivers/c/floor.c', name_prefix: '', dependencies: [libpq, lua_headers])

test(
  'bench/verdicts',
  test_lua,
  args: files('../test/support/suite.lua', 'test.lua'),
  depends: get_variable('lua_module', []),
  env: test_env + {'LUA_PATH_5_4': root / '?.lua;' + test_env['LUA_PATH_5_4']},
  protocol: 'tap',
  suite: 'bench',
)
