# Functions that only Lua calls.
lua_module_sources += files(
  'changes.c',
  'columns.c',
  'futures.c',
  'jobs.c',
  'leases.c',
  'module.c',
  'tasks.c',
)
