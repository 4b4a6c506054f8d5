simulation = {
  'file': 'simulation/main.c',
  'name': 'simulation',
  'server': false,
  'sources': files(
    'callers.c',
    'clock.c',
    'commands.c',
    'database.c',
    'fairness.c',
    'mixes.c',
    'postmaster.c',
    'process.c',
    'sim.c',
    'stalls.c',
    'throughput.c',
    'transaction.c',
    'wire.c',
  ),
  'link_args': ['-Wl,--wrap=clock_gettime', '-Wl,--wrap=getrandom'],
}
suites += simulation
suites += simulation + {'name': 'simulation_long', 'soak': true, 'args': ['3000']}
