project(
  'pgev',
  'c',
  version: '0.3.0',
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
  is_luajit = lua_version == '5.1' and cc.has_header('luajit.h', dependencies: lua)
  assert(is_luajit or lua_version in ['5.4', '5.5'], 'pgev needs Lua 5.4, 5.5 or LuaJIT, not ' + lua_version)
elif lua_version == 'luajit'
  lua = dependency('luajit', version: '>= 2.1')
  lua_version = '5.1'
else
  lua = dependency(
    'lua' + lua_version,
    'lua-' + lua_version,
    'lua',
    version: ['>= ' + lua_version, '< @0@.99'.format(lua_version)],
    allow_fallback: lua_version == '5.4',
  )
endif
for_luajit = lua_version == '5.1'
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
host_feature = get_option('host').disable_auto_if(driver_only).require(
  not for_luajit,
  error_message: 'pgev-host needs Lua 5.4 or 5.5',
)
tests_feature = get_option('tests').disable_auto_if(driver_only).require(
  not for_luajit,
  error_message: 'the tests run from a build for Lua 5.4, and cover pgev.pgmoon too',
)
microhttpd = dependency('libmicrohttpd', required: host_feature)
cmocka = dependency('cmocka', required: tests_feature)

# Beside Lua 5.4, pgev.pgmoon is built only to be tested.
if for_luajit
  luajit = lua
elif cmocka.found() and lua_version == '5.4'
  luajit = dependency('luajit', version: '>= 2.1', required: false)
else
  luajit = dependency('', required: false)
endif

public_headers = include_directories('include')
install_headers('include/pgev.h', 'include/pgev_changes.h', 'include/pgev_lua.h')

subdir('src')
subdir('lua')

# For the rockspec: a rock tree has no place for libpgev, so this module holds the engine too.
shared_module(
  'pgev_core_standalone',
  name_prefix: '',
  objects: (for_luajit ? pgmoon_module : lua_module).extract_all_objects(recursive: false),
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
