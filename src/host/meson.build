if microhttpd.found()
  libdir_from_bindir = '$ORIGIN'
  foreach _ : get_option('bindir').split('/')
    libdir_from_bindir = libdir_from_bindir / '..'
  endforeach

  pgev_host = executable(
    'pgev-host',
    files('api.c', 'main.c', 'ops.c', 'service.c', 'values.c'),
    dependencies: [shield_common_dep, lua, microhttpd],
    export_dynamic: true, # C modules take Lua's functions from the program
    install: true,
    install_rpath: libdir_from_bindir / get_option('libdir'),
  )
endif
