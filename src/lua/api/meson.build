# Functions that only Lua calls.
lua_module_sources += files(
  'changes.c',
  'columns.c',
  'futures.c',
  'jobs.c',
  'module.c',
  'tasks.c',
)
