engine_sources += files(
  'cancel.c',
  'cancel_key.c',
  'conn.c',
  'dial.c',
  'options.c',
  'refusal.c',
  'resolve.c',
  'route.c',
  'recv_meter.c',
)
