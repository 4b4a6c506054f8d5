foreach name : [
  'delivery',
  'transactions',
  'values',
  'snapshot',
  'slots',
  'refusals',
  'faults',
  'failover',
  'exactly_once',
  'mirror',
  'volume',
]
  suites += {'file': name + '.lua', 'depends': probe}
endforeach

suites += {'file': 'mirror.lua', 'name': 'mirror_long', 'soak': true, 'args': ['100'], 'depends': probe}
suites += {'file': 'pgoutput.c', 'server': false}
suites += {'file': 'identifiers.c', 'server': false}
suites += {'file': 'c_api.c', 'sources': files('../flows/fixture.c'), 'dependencies': pgev_dep}
