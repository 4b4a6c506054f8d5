if luajit.found()
  # nginx and luajit are built without the sanitizers, so they must load their library first.
  env = {}
  if get_option('b_sanitize').contains('address')
    env = {'PGEV_PRELOAD': run_command(cc.cmd_array(), '-print-file-name=libasan.so', check: true).stdout().strip()}
  endif
  suites += {'file': 'interface.lua', 'depends': pgmoon_module, 'env': env}
  suites += {'file': 'lifecycle.lua', 'depends': pgmoon_module, 'env': env}
endif
