engine_sources += files(
  'call.c',
  'maybe_applied.c',
  'part.c',
  'sleep.c',
)
