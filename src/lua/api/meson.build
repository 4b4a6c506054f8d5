# Functions that only Lua calls.
lua_module_sources += files(
  'changes.c',
  'chunks.c',
  'copy.c',
  'futures.c',
  'inspection.c',
  'jobs.c',
  'leases.c',
  'listen.c',
  'module.c',
  'tasks.c',
  'views.c',
)
