engine_sources += files(
  'connector.c',
  'copy_mode.c',
  'decode_keys.c',
  'lifecycle.c',
  'pending.c',
  'prepared.c',
  'review.c',
  'server.c',
  'session.c',
  'settings.c',
  'watchdog.c',
)
