engine_sources += files(
  'lease.c',
  'savepoint.c',
)
