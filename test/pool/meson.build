suites += {'file': 'abi.c', 'server': false}
suites += {'file': 'audit.c', 'server': false}
suites += {'file': 'cache.c', 'server': false}
suites += {'file': 'endings.c'}
suites += {'file': 'loop.c', 'server': false}
suites += {'file': 'loose_ends.lua'}
suites += {'file': 'neighbours.lua'}
suites += {'file': 'policy.c', 'server': false}
suites += {'file': 'random_calls.c', 'name': 'random_calls_long', 'soak': true, 'args': ['100']}
suites += {'file': 'random_calls.c'}
suites += {'file': 'random_listens.lua', 'name': 'random_listens_long', 'soak': true, 'args': ['100000']}
suites += {'file': 'random_listens.lua'}
suites += {'file': 'random_tasks.lua', 'name': 'random_tasks_long', 'soak': true, 'args': ['100']}
suites += {'file': 'random_tasks.lua'}
subdir('simulation')
