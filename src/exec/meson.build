engine_sources += files(
  'describe.c',
  'exclusive.c',
  'execute.c',
  'hook_turn.c',
  'outcome.c',
  'pipeline.c',
)
