project(
  'pgev',
  'c',
  version: '0.1.0',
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
lua = dependency('lua5.4', 'lua-5.4', 'lua', version: ['>= 5.4', '< 5.5'])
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
host_feature = get_option('host').disable_auto_if(meson.is_subproject())
tests_feature = get_option('tests').disable_auto_if(meson.is_subproject())
microhttpd = dependency('libmicrohttpd', required: host_feature)
cmocka = dependency('cmocka', required: tests_feature)

public_headers = include_directories('include')
install_headers('include/pgev.h', 'include/pgev_lua.h')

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
  subdir('bench')
endif
