engine_sources += files(
  'listener.c',
  'subscription.c',
)
