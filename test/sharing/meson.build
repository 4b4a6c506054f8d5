liar = shared_module(
  'liar',
  'liar.c',
  name_prefix: '',
  objects: lua_module.extract_all_objects(recursive: false),
  dependencies: engine_dep,
  link_args: ['-Wl,--wrap=sql_visit_effects', '-Wl,--wrap=built_in_effects', '-Wl,-z,nodelete'],
  build_by_default: false,
)

suites += {'file': 'busy_loop.lua'}
suites += {'file': 'catalog_cost.lua'}
suites += {'file': 'classes.lua'}
suites += {'file': 'company.lua'}
suites += {'file': 'fence.lua'}
suites += {'file': 'group_commit.lua'}
suites += {'file': 'large_schema.lua'}
suites += {'file': 'merged.lua'}
suites += {'file': 'order_key.lua'}
suites += {'file': 'poolers.lua'}
suites += {'file': 'renames.lua'}
suites += {'file': 'restricted.lua'}
suites += {'file': 'schema_changes.lua'}
suites += {'file': 'sessions.lua'}
suites += {'file': 'stalls.lua'}
suites += {'file': 'twins.lua'}

foreach walk : ['true', 'lying', 'off']
  suite = {
    'file': 'random_schemas.lua',
    'depends': walk == 'lying' ? liar : [],
    'env': walk == 'lying' ? {'LUA_CPATH_' + lua_suffix: liar.full_path()} : {},
  }
  name = 'random_schemas' + (walk == 'true' ? '' : '_walk_' + walk)
  suites += suite + {'name': name, 'args': [walk, '8']}
  suites += suite + {'name': name + '_long', 'args': [walk, '200'], 'soak': true}
endforeach
