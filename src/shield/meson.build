# Where the Lua files are installed. "@" stands for libpgev's folder, so that a prefix can move.
prefix_from_libdir = '@'
foreach _ : get_option('libdir').split('/')
  prefix_from_libdir = prefix_from_libdir / '..'
endforeach
if get_option('libdir').startswith('/')
  prefix_from_libdir = get_option('prefix')
endif
installed_lua_dir = prefix_from_libdir / get_option('datadir') / 'lua' / lua_version

# What the plugin and pgev-host have in common.
shield_common_dep = declare_dependency(
  link_with: static_library(
    'shield_common',
    files('paths.c', 'settings.c'),
    c_args: '-DPGEV_LUA_DIR="' + installed_lua_dir + '"',
    dependencies: [pgev_dep, lua_headers],
    gnu_symbol_visibility: 'hidden',
    pic: true,
  ),
  include_directories: '.',
  dependencies: [pgev_dep, dependency('dl')],
)

plugin_sources = files('database.c', 'namespace.c', 'plugin.c', 'stats.c')
subdir('database.postgresql')
