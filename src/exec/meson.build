engine_sources += files(
  'describe.c',
  'exclusive.c',
  'execute.c',
  'outcome.c',
  'pipeline.c',
)
