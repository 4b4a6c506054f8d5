# Functions that only Lua calls.
lua_module_sources += files(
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
