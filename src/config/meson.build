engine_sources += files(
  'call_settings.c',
  'config.c',
  'pooler.c',
)
