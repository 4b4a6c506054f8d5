engine_sources += files(
  'built_ins.c',
  'node_tree.c',
  'oid_set.c',
  'queries.c',
  'reach.c',
  'walk.c',
)
