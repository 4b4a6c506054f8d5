# Functions that only Lua calls.
lua_module_sources += files(
  'module.c',
  'tasks.c',
)
