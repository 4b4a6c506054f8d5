# Functions that only Lua calls.
lua_module_sources += files(
  'changes.c',
  'chunks.c',
  'futures.c',
  'inspection.c',
  'jobs.c',
  'leases.c',
  'module.c',
  'tasks.c',
  'views.c',
)
