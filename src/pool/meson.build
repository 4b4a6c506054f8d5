engine_sources += files(
  'arrivals.c',
  'dispatch.c',
  'growth.c',
  'policy.c',
  'pool.c',
  'send_mode.c',
  'stats.c',
  'subpool.c',
)
