engine_sources += files(
  'begin.c',
  'commit.c',
  'copy.c',
  'copy_io.c',
  'describe.c',
  'notify.c',
  'query.c',
  'screen.c',
  'script.c',
  'statements.c',
)
