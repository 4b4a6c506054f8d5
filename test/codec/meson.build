suites += {'file': 'placeholders.c', 'server': false, 'sources': files('values.c', 'fuzz/scan.c')}
suites += {'file': 'classes.c'}
suites += {'file': 'numbers.c', 'server': false, 'sources': files('values.c', 'fuzz/number.c')}
suites += {'file': 'json.c', 'server': false, 'sources': files('values.c', 'fuzz/json.c')}
suites += {'file': 'cells.c', 'server': false, 'sources': files('values.c', 'fuzz/array.c')}
