lua_dir = get_option('datadir') / 'lua' / lua_version
if for_luajit
  install_data('pgev/pgmoon.lua', install_dir: lua_dir / 'pgev')
  install_subdir('pgev/pgmoon', install_dir: lua_dir / 'pgev')
else
  install_subdir(
    '.',
    install_dir: lua_dir,
    exclude_files: ['meson.build', 'pgev/pgmoon.lua'],
    exclude_directories: 'pgev/pgmoon',
    strip_directory: true,
  )
endif
