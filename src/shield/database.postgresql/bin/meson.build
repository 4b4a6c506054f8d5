plugin = shared_module(
  'shield_db_pgsql',
  plugin_sources,
  c_args: '-DPGEV_VERSION="@0@"'.format(meson.project_version()),
  dependencies: [shield_common_dep, lua, dependency('threads')],
  gnu_symbol_visibility: 'hidden',
  # A Lua state may close, and run the plugin's finalizers, after the host has unloaded it.
  link_args: '-Wl,-z,nodelete',
  install: true,
  install_dir: plugin_dir / 'bin',
  # The second entry serves a package that was copied into a host's own folder.
  install_rpath: '$ORIGIN/../../../..:' + get_option('prefix') / get_option('libdir'),
)
