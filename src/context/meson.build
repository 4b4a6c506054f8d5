engine_sources += files(
  'context.c',
  'log.c',
)
