# What the module's functions share. These files never call those of api.
lua_module_sources = files(
  'caller.c',
  'errors.c',
  'fragments.c',
  'handle.c',
  'hooks.c',
  'interrupt.c',
  'options.c',
  'params.c',
  'pools.c',
  'rows.c',
  'settings.c',
  'signal.c',
  'splice.c',
  'statements.c',
  'values.c',
  'wait.c',
)

subdir('api')

# Built in a folder of that name, so that `require "pgev.core"` finds it there too.
subdir('pgev')
