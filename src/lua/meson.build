lua_module_sources = files(
  'copy.c',
  'errors.c',
  'handle.c',
  'hooks.c',
  'leases.c',
  'listen.c',
  'module.c',
  'options.c',
  'params.c',
  'pools.c',
  'rows.c',
  'statements.c',
  'tasks.c',
  'values.c',
  'wait.c',
)

# Built in a folder of that name, so that `require "pgev.core"` finds it there too.
subdir('pgev')
