pgmoon_module = shared_module(
  'core',
  pgmoon_sources,
  name_prefix: '',
  dependencies: [
    pgev_dep.partial_dependency(includes: true),
    luajit.partial_dependency(compile_args: true, includes: true).as_system(),
    libm,
  ],
  link_with: libpgev,
  # nginx keeps a pointer to its handler after lua_close.
  link_args: '-Wl,-z,nodelete',
  gnu_symbol_visibility: 'hidden',
  install: for_luajit,
  install_dir: get_option('libdir') / 'lua/5.1/pgev/pgmoon',
  install_rpath: '$ORIGIN/../../../..',
)
