# Functions that only Lua calls.
lua_module_sources += files(
  'futures.c',
  'module.c',
  'tasks.c',
)
