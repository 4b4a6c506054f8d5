probe = shared_module(
  'probe',
  'probe.c',
  name_prefix: '',
  include_directories: public_headers,
  dependencies: [lua_headers, libev],
)

other_openssl = shared_module(
  'other_openssl',
  'other_openssl.c',
  name_prefix: '',
  link_args: '-Wl,--version-script=' + meson.current_source_dir() / 'other_openssl.map',
)

fake_clock = shared_module('fake_clock', 'fake_clock.c', name_prefix: '', override_options: ['b_sanitize=none'])

names = ['ledger', 'network', 'commit', 'tls', 'failover', 'pgbouncer', 'limits', 'growth', 'fork']
foreach name : names
  suites += {'file': name + '.lua', 'depends': [probe, mock_dns, other_openssl, fake_clock]}
endforeach
suites += {'file': 'languages.lua', 'depends': probe}

suites += {
  'file': 'allocator.c',
  'name': 'memory',
  'sources': files('../support/lua.c'),
  'dependencies': lua,
  'c_args': '-fno-builtin',
  'link_args': '-rdynamic',
  'args': files('../support/suite.lua', 'memory.lua'),
  'depends': probe,
}

suites += {'file': 'ledger.lua', 'name': 'ledger_long', 'soak': true, 'args': ['1000000'], 'depends': [probe, fake_clock]}
suites += {
  'file': 'network.lua',
  'name': 'network_long',
  'soak': true,
  'args': ['soak'],
  'depends': [probe, mock_dns],
}
