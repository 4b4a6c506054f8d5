engine_sources += files('heap.c', 'io.c', 'loop.c', 'backend_fd.c', 'run.c')
