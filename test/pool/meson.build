suites += {'file': 'cache.c', 'server': false}
suites += {'file': 'loop.c', 'server': false}
suites += {'file': 'plan.c', 'server': false}
