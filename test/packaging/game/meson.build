project('game', 'c')

executable(
  'game',
  'game.c',
  dependencies: [dependency('pgev', fallback: 'pgev'), dependency('lua5.4')],
  install: true,
  install_rpath: '$ORIGIN/../lib',
)
