foreach name : ['inspection', 'orm', 'paths', 'refusals', 'sharing', 'views', 'watching']
  suites += {'file': name + '.lua'}
endforeach

suites += {'file': 'random.lua', 'args': ['60']}
suites += {'file': 'random.lua', 'name': 'random_long', 'soak': true, 'args': ['3000']}
suites += {'file': 'c_api.c', 'sources': files('../flows/fixture.c'), 'dependencies': pgev_dep}
