mock_dns = executable('mock_dns', 'mock_dns.c')

suites += {'file': 'options.c', 'server': false}
suites += {'file': 'dial.c', 'sources': files('dialing.c'), 'depends': mock_dns}
suites += {'file': 'cancel.c', 'sources': files('dialing.c'), 'depends': mock_dns}
