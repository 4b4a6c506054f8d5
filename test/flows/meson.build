foreach name : [
  'transaction', 'savepoint', 'commit', 'holding', 'bank', 'mixed',
  'batch', 'insert', 'insert_types', 'upsert', 'connection', 'cursor', 'copy', 'csv', 'dump',
  'volume', 'listen', 'gap', 'mistakes', 'recipes',
]
  suites += {'file': name + '.lua'}
endforeach

suites += {'file': 'bank.lua', 'name': 'bank_long', 'soak': true, 'args': ['50']}
suites += {'file': 'insert_types.lua', 'name': 'insert_types_long', 'soak': true, 'args': ['200']}
suites += {'file': 'mixed.lua', 'name': 'mixed_long', 'soak': true, 'args': ['20000']}
suites += {'file': 'volume.lua', 'name': 'volume_long', 'soak': true, 'args': ['10000000']}

foreach name : ['c_calls', 'c_leases', 'c_streams']
  suites += {'file': name + '.c', 'sources': files('fixture.c'), 'dependencies': pgev_dep}
endforeach

transfer_example = executable(
  'transfer',
  meson.project_source_root() / 'docs/examples/transfer.c',
  dependencies: pgev_dep,
  build_by_default: false,
)
suites += {'file': 'examples.lua', 'depends': transfer_example}
