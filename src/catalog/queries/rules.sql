-- The versions of the other rows that decide a statement's class.
SELECT 'r', inhparent::int8, 'rules', xmin::text::int8 FROM pg_catalog.pg_inherits WHERE inhparent = @RELATIONS@
UNION ALL SELECT 'r', ev_class::int8, 'rules', xmin::text::int8 FROM pg_catalog.pg_rewrite WHERE ev_class = @RELATIONS@
UNION ALL SELECT 'r', polrelid::int8, 'rules', xmin::text::int8 FROM pg_catalog.pg_policy WHERE polrelid = @RELATIONS@
UNION ALL SELECT 'r', tgrelid::int8, 'rules', xmin::text::int8 FROM pg_catalog.pg_trigger WHERE tgrelid = @RELATIONS@
UNION ALL SELECT 'r', adrelid::int8, 'rules', xmin::text::int8 FROM pg_catalog.pg_attrdef WHERE adrelid = @RELATIONS@
UNION ALL SELECT 'r', indrelid::int8, 'rules', xmin::text::int8 FROM pg_catalog.pg_index WHERE indrelid = @RELATIONS@
UNION ALL SELECT 'r', conrelid::int8, 'rules', xmin::text::int8 FROM pg_catalog.pg_constraint WHERE conrelid = @RELATIONS@
UNION ALL SELECT 't', contypid::int8, 'rules', xmin::text::int8 FROM pg_catalog.pg_constraint WHERE contypid = @TYPES@
UNION ALL SELECT 't', oid::int8, 'rules', xmin::text::int8 FROM pg_catalog.pg_type WHERE oid = @TYPES@
