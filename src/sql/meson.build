engine_sources += files(
  'classify.c',
  'command.c',
  'effects.c',
  'merge.c',
  'placeholder.c',
  'present.c',
  'psql.c',
  'quote.c',
  'scan.c',
  'template.c',
  'token.c',
  'words.c',
)
