engine_sources += files(
  'cancel.c',
  'cancel_key.c',
  'cancel_packet.c',
  'conn.c',
  'dial.c',
  'options.c',
  'refusal.c',
  'resolve.c',
  'route.c',
  'recv_meter.c',
  'tls.c',
  'url_fault.c',
)
