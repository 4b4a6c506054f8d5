lua_module = shared_module(
  'core',
  lua_module_sources,
  name_prefix: '',
  include_directories: private_headers,
  dependencies: [pgev_dep.partial_dependency(includes: true), lua_headers, libm],
  link_with: libpgev,
  gnu_symbol_visibility: 'hidden',
  install: true,
  install_dir: get_option('libdir') / 'lua' / lua_version / 'pgev',
  install_rpath: '$ORIGIN/../../..',
)
