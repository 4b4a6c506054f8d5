suites += {'file': 'cache.c', 'server': false}
suites += {'file': 'loop.c', 'server': false}
suites += {'file': 'plan.c', 'server': false}
suites += {'file': 'random_calls.c', 'name': 'random_calls_long', 'soak': true, 'args': ['100']}
suites += {'file': 'random_calls.c'}
