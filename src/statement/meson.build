engine_sources += files(
  'cache.c',
  'copy_columns.c',
  'history.c',
  'packed.c',
  'result.c',
)
