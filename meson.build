project(
  'pgev',
  'c',
  version: '0.2.0',
  license: 'MIT',
  meson_version: '>= 1.0.0',
  default_options: ['c_std=c11', 'warning_level=2', 'buildtype=debugoptimized'],
)

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE',
  '-DHASH_NONFATAL_OOM=1',
  '-Wshadow',
  '-Wconversion',
  # A Lua built as C++ raises and yields by throwing through our frames.
  '-fexceptions',
  '-fno-plt',
  language: 'c',
)

libpq = dependency('libpq')
cares = dependency('libcares')
libm = cc.find_library('m')

lua_version = get_option('lua')
hosts_own_lua = get_option('lua_headers') != ''
if hosts_own_lua
  lua = declare_dependency(compile_args: '-I' + get_option('lua_headers'))
  number = cc.compute_int('LUA_VERSION_NUM', prefix: '#include <lua.h>', dependencies: lua)
  lua_version = '@0@.@1@'.format(number / 100, number % 100)
  assert(lua_version in ['5.4', '5.5'], 'pgev needs Lua 5.4 or 5.5, not ' + lua_version)
else
  lua = dependency(
    'lua' + lua_version,
    'lua-' + lua_version,
    'lua',
    version: ['>= ' + lua_version, '< @0@.99'.format(lua_version)],
    allow_fallback: lua_version == '5.4',
  )
endif
lua_headers = lua.partial_dependency(compile_args: true, includes: true)

# libev installs no pkg-config file: take a parent project's, then the system's, then the wrap.
libev = dependency('libev', method: 'pkg-config', required: false)
if not libev.found()
  libev = cc.find_library('ev', has_headers: 'ev.h', required: false)
endif
if not libev.found()
  libev = dependency('libev')
endif

# A project that embeds pgev gets only the driver, unless it asks for more.
driver_only = meson.is_subproject() or hosts_own_lua
host_feature = get_option('host').disable_auto_if(driver_only)
tests_feature = get_option('tests').disable_auto_if(driver_only)
microhttpd = dependency('libmicrohttpd', required: host_feature)
cmocka = dependency('cmocka', required: tests_feature)

public_headers = include_directories('include')
install_headers('include/pgev.h', 'include/pgev_changes.h', 'include/pgev_lua.h')

subdir('src')
subdir('lua')

# For the rockspec: a rock tree has no place for libpgev, so this module holds the engine too.
shared_module(
  'pgev_core_standalone',
  name_prefix: '',
  objects: lua_module.extract_all_objects(recursive: false),
  link_whole: engine,
  dependencies: engine_libraries,
  link_args: ['-Wl,-z,nodelete', '-Wl,-Bsymbolic-functions'],
  build_by_default: false,
)

if cmocka.found()
  subdir('test/support/proxy')
  subdir('test')
  if lua_version == '5.4' # its peers are Debian's
    subdir('bench')
  endif
endif
