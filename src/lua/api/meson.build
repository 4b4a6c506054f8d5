# Functions that only Lua calls.
lua_module_sources += files(
  'changes.c',
  'columns.c',
  'futures.c',
<<<<<<< Updated upstream
  'jobs.c',
=======
  'changes.c',
>>>>>>> Stashed changes
  'module.c',
  'tasks.c',
)
