engine_sources += files(
  'cache.c',
  'copy_columns.c',
  'explain.c',
  'history.c',
  'literals.c',
  'merged.c',
  'packed.c',
  'proof.c',
  'result.c',
  'scope.c',
  'stmt.c',
)
