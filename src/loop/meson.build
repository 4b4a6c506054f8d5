engine_sources += files('heap.c', 'io.c', 'loop.c', 'mirror.c', 'run.c')
