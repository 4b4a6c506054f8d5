project('lua', 'c', version: '5.4.4', license: 'MIT', default_options: ['c_std=gnu99', 'warning_level=0'])

cc = meson.get_compiler('c')

sources = []
foreach name : '''
  api auxlib baselib code corolib ctype dblib debug do dump func gc init iolib lex mathlib mem
  oadlib object opcodes oslib parser state string strlib table tablib tm undump utf8lib vm zio
'''.split()
  sources += 'src/l@0@.c'.format(name)
endforeach

# Static, since only programs link Lua: a module takes its symbols from the program.
liblua = static_library(
  'lua5.4',
  sources,
  c_args: '-DLUA_USE_LINUX',
  dependencies: [cc.find_library('m'), dependency('dl')],
)

lua_dep = declare_dependency(link_whole: liblua, link_args: '-Wl,--export-dynamic', include_directories: 'src')
