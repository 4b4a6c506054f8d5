engine_sources += files(
  'cache.c',
  'copy_columns.c',
  'explain.c',
  'history.c',
  'literals.c',
  'packed.c',
  'result.c',
)
