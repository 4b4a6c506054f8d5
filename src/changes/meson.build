engine_sources += files(
  'assembler.c',
  'drop.c',
  'pgoutput.c',
  'relation.c',
  'startup.c',
  'stream.c',
  'type_lookup.c',
  'walsender.c',
)
