engine_sources += files(
  'config.c',
)
