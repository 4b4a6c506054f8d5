engine_sources += files('buf.c', 'error.c', 'value.c')
