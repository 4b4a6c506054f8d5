postgres = find_program(meson.current_source_dir() / 'postgres')

test_lua = executable('lua', 'lua.c', dependencies: lua, export_dynamic: true)

executable('with_url', 'with_url.c', dependencies: libpq)

support_dep = declare_dependency(
  link_with: static_library('support', 'support.c', dependencies: cmocka),
  include_directories: include_directories('.'),
  dependencies: cmocka,
)

suites += {'file': 'layers.lua'}
suites += {'file': 'selftest.lua'}
suites += {'file': 'selftest.c', 'name': 'selftest_c', 'dependencies': []}
