suites += {
  'file': 'simulation/main.c',
  'name': 'simulation',
  'server': false,
  'sources': files(
    'callers.c',
    'clock.c',
    'commands.c',
    'database.c',
    'postmaster.c',
    'process.c',
    'sim.c',
    'stalls.c',
    'transaction.c',
    'wire.c',
  ),
  'link_args': ['-Wl,--wrap=clock_gettime', '-Wl,--wrap=getrandom'],
}
