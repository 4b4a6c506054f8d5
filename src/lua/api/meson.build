# Functions that only Lua calls.
lua_module_sources += files(
  'columns.c',
  'futures.c',
  'jobs.c',
  'module.c',
  'tasks.c',
)
