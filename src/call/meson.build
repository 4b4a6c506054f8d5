engine_sources += files(
  'call.c',
  'encode_hook.c',
  'maybe_applied.c',
  'part.c',
  'queue.c',
  'report.c',
  'sleep.c',
  'turn.c',
)
