lua_dir = get_option('datadir') / 'lua' / lua_version
install_subdir('.', install_dir: lua_dir, exclude_files: 'meson.build', strip_directory: true)
