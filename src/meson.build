private_headers = include_directories('.')

# Each layer adds its files, and uses only the layers before it.
engine_sources = []
subdir('base')
subdir('sql')
subdir('codec')
subdir('loop')
subdir('conn')
subdir('config')
subdir('catalog')
subdir('statement')
subdir('context')
subdir('call')
subdir('server')
subdir('transaction')
subdir('exec')
subdir('listen')
subdir('pool')
subdir('api')
subdir('changes')

engine_libraries = [libpq, cares, libev, libm]

# Also linked straight into the unit tests, which reach hidden functions.
engine = static_library(
  'engine',
  engine_sources,
  c_args: '-DPGEV_VERSION="@0@"'.format(meson.project_version()),
  include_directories: [public_headers, private_headers],
  dependencies: engine_libraries,
  gnu_symbol_visibility: 'hidden',
  pic: true,
)
engine_dep = declare_dependency(
  link_with: engine,
  include_directories: [public_headers, private_headers],
  dependencies: engine_libraries,
)

libpgev = shared_library(
  'pgev',
  link_whole: engine,
  include_directories: public_headers,
  dependencies: engine_libraries,
  # lua_close unloads modules, but the libraries under libpq leave exit handlers behind.
  link_args: ['-Wl,-z,nodelete', '-Wl,-Bsymbolic-functions'],
  # docs/c-api.md says when the first number, which is the soname's, goes up.
  version: '1.0.0',
  install: true,
)
pgev_dep = declare_dependency(
  link_with: libpgev,
  include_directories: public_headers,
  dependencies: libev,
)
meson.override_dependency('pgev', pgev_dep)

import('pkgconfig').generate(
  libpgev,
  description: 'Non-blocking PostgreSQL driver for libev and Lua',
  libraries: libev,
)

if not for_luajit
  subdir('lua')
  subdir('shield')
  subdir('host')
endif
if luajit.found()
  subdir('nginx')
endif
