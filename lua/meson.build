lua_dir = get_option('datadir') / 'lua' / '5.4'
install_subdir('.', install_dir: lua_dir, exclude_files: 'meson.build', strip_directory: true)
