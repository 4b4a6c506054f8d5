engine_sources += files(
  'assembler.c',
  'commands.c',
  'drop.c',
  'history.c',
  'pgoutput.c',
  'relation.c',
  'startup.c',
  'stream.c',
  'survey.c',
  'type_lookup.c',
  'walsender.c',
)
