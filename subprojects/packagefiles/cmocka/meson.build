project('cmocka', 'c', version: '1.1.5', license: 'Apache-2.0', default_options: ['c_std=gnu99', 'warning_level=0'])

present = ['-D_GNU_SOURCE']
foreach name : '''
  CLOCK_GETTIME CLOCK_REALTIME GCC_THREAD_LOCAL_STORAGE INTTYPES_H MALLOC_H SIGLONGJMP SIGNAL_H
  STRINGS_H STRSIGNAL STRUCT_TIMESPEC
'''.split()
  present += '-DHAVE_' + name
endforeach

headers = include_directories('include', is_system: true)
libcmocka = static_library('cmocka', 'src/cmocka.c', c_args: present, include_directories: headers)

cmocka_dep = declare_dependency(link_with: libcmocka, include_directories: headers)
