# Each folder adds to `suites`; docs/testing.md lists the keys.
folders = ['support', 'codec', 'conn', 'pool', 'driver', 'sharing', 'tenants', 'flows', 'faults', 'changes', 'host', 'orm', 'nginx']

root = meson.project_source_root()
build = meson.project_build_root()
stock_lua = find_program(
  'lua' + lua_version,
  lua.get_variable(pkgconfig: 'prefix', default_value: '') / 'bin/lua',
  required: false,
)
lua_suffix = lua_version.underscorify()
test_env = {
  'PGEV_ROOT': root,
  'PGEV_BUILD': build,
  'PGEV_PROXY': proxy.full_path(),
  'PGEV_LUA': build / 'test/support/lua',
  'LUA_PATH_' + lua_suffix: '@0@/lua/?.lua;@0@/lua/?/init.lua;@0@/test/?.lua;@0@/test/?/init.lua;;'.format(root),
  'LUA_CPATH_' + lua_suffix: build / 'src/lua/?.so;;',
  'PGEV_STOCK_LUA': stock_lua.found() ? stock_lua.full_path() : '',
  'CMOCKA_MESSAGE_OUTPUT': 'TAP',
  'UBSAN_OPTIONS': 'halt_on_error=1:print_stacktrace=1',
}

add_test_setup('quick', exclude_suites: 'soak', is_default: true)

foreach folder : folders
  suites = []
  subdir(folder)

  foreach suite : suites
    file = folder / suite['file']
    stem = suite.get('name', suite['file'].split('.')[0])
    soak = suite.get('soak', false)

    if file.endswith('.c')
      program = executable(
        (folder + '_' + stem).underscorify(),
        file,
        suite.get('sources', []),
        c_args: suite.get('c_args', []),
        link_args: suite.get('link_args', []),
        dependencies: [support_dep, suite.get('dependencies', engine_dep)],
        build_by_default: false,
      )
      args = []
    elif file.endswith('.lua')
      program = test_lua
      args = files('support/suite.lua', file)
    else
      program = find_program('bash')
      args = files(file)
    endif

    if suite.get('server', true)
      args = ['run', file.endswith('.sh') ? 'bash' : program] + args
      program = postgres
    endif

    test(
      folder / stem,
      program,
      args: args + suite.get('args', []),
      depends: [get_variable('lua_module', []), proxy, test_lua, suite.get('depends', [])],
      env: test_env + {'PGEV_WATCHDOG': soak ? '3600' : '120'} + suite.get('env', {}),
      protocol: file.endswith('.lua') ? 'tap' : 'exitcode',
      suite: soak ? 'soak' : folder,
      timeout: soak ? 7200 : 600,
      is_parallel: not suite.get('alone', false),
      workdir: root,
    )
  endforeach
endforeach
