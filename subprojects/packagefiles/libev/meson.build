project('libev', 'c', version: '4.33', license: 'BSD-2-Clause', default_options: ['c_std=gnu11', 'warning_level=0'])

# Shared, so that a host and pgev run one copy.
libev = shared_library(
  'ev',
  'ev.c',
  c_args: ['-w', '-DEV_STANDALONE=1', '-DEV_USE_MONOTONIC=1', '-DEV_USE_NANOSLEEP=1', '-DEV_USE_POLL=1'],
  dependencies: meson.get_compiler('c').find_library('m'),
  version: '4.0.0',
  install: true,
)
install_headers('ev.h')

libev_dep = declare_dependency(link_with: libev, include_directories: include_directories('.', is_system: true))
