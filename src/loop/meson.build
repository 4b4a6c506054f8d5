engine_sources += files('backend_fd.c', 'heap.c', 'io.c', 'loop.c', 'read_fd.c', 'run.c')
