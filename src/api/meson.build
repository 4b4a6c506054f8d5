engine_sources += files(
  'begin.c',
  'classify.c',
  'commit.c',
  'copy.c',
  'copy_io.c',
  'notify.c',
  'query.c',
  'screen.c',
  'script.c',
)
