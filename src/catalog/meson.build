subdir('queries')

engine_sources += files(
  'audit.c',
  'built_ins.c',
  'entry.c',
  'facts.c',
  'mirror.c',
  'node_tree.c',
  'queries.c',
  'walk.c',
)
