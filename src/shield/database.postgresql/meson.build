# The build folder has the package's layout too, so a host can load it from there.
plugin_dir = get_option('libdir') / 'pgev' / 'plugins' / 'database.postgresql'
plugin_manifest = configure_file(
  input: 'manifest.yaml.in',
  output: 'manifest.yaml',
  configuration: {'VERSION': meson.project_version()},
  install_dir: plugin_dir,
)
subdir('bin')
