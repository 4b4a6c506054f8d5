engine_sources += files(
  'convoy.c',
  'describe.c',
  'exclusive.c',
  'execute.c',
  'hook_turn.c',
  'inspect.c',
  'merge.c',
  'outcome.c',
  'pipeline.c',
  'read_group.c',
  'write_chain.c',
)
