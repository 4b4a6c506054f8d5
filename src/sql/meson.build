engine_sources += files('classify.c', 'command.c', 'quote.c', 'scan.c', 'token.c', 'words.c')
