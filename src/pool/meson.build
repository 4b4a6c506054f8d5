engine_sources += files(
  'boarding.c',
  'dispatch.c',
  'growth.c',
  'policy.c',
  'pool.c',
  'send_mode.c',
  'stats.c',
  'subpool.c',
  'twins.c',
)
