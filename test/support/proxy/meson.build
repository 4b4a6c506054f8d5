proxy = executable('proxy', 'link.c', 'main.c', 'wire.c', dependencies: libev)
