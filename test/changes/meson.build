foreach name : ['delivery', 'values', 'slots', 'refusals', 'faults', 'mirror', 'volume']
  suites += {'file': name + '.lua', 'depends': probe}
endforeach

suites += {'file': 'mirror.lua', 'name': 'mirror_long', 'soak': true, 'args': ['100'], 'depends': probe}
suites += {'file': 'pgoutput.c', 'server': false}
suites += {'file': 'c_api.c', 'sources': files('../flows/fixture.c'), 'dependencies': pgev_dep}
