engine_sources += files('heap.c', 'loop.c', 'mirror.c')
