examples = meson.project_source_root() / 'docs/examples/embed'
embedder = [pgev_dep, lua, dependency('threads')]

c_examples = []
foreach name : ['libev', 'threads']
  c_examples += executable(
    'example_' + name,
    files(examples / name + '.c'),
    dependencies: embedder,
    export_dynamic: true,
    build_by_default: false,
  )
endforeach

suites += {'file': 'examples.lua', 'depends': c_examples}
suites += {'file': 'states.c', 'dependencies': embedder, 'link_args': ['-rdynamic']}
suites += {
  'file': 'plugin.c',
  'dependencies': [embedder, dependency('dl')],
  'link_args': ['-rdynamic'],
  'depends': plugin,
  'env': {'PGEV_PLUGIN': plugin.full_path()},
}
suites += {
  'file': 'unexported.c',
  'server': false,
  'dependencies': dependency('dl'),
  'depends': plugin,
  'env': {'PGEV_PLUGIN': plugin.full_path()},
}
foreach file : ['interrupt.lua', 'reload.lua', 'scheduler.lua', 'skynet.lua']
  suites += {'file': file}
endforeach
suites += {'file': 'loop.c'}
if get_option('b_sanitize') == 'none' and lua_version == '5.4'
  suites += {'file': 'races.sh'}
endif

if microhttpd.found()
  foreach file : ['config.lua', 'messages.lua', 'lifecycle.lua', 'database.lua', 'ops.lua']
    suites += {'file': file, 'depends': pgev_host}
  endforeach
endif
