pgmoon_sources = files('channels.c', 'client.c', 'module.c', 'pools.c', 'rows.c', 'worker.c')

# Built in a folder of that name, so that `require "pgev.pgmoon.core"` finds it there too.
subdir('pgev/pgmoon')
