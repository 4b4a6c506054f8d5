-- The versions of the rows that decide a statement's parameter and result types.
-- A relation's visibility is there because renaming a schema changes none of its rows.
SELECT 'r' AS kind, oid::int8 AS owner, 'shape' AS stamp,
       xmin::text::int8 + pg_catalog.pg_table_is_visible(oid)::int
         + pg_catalog.hashtext(relnamespace::regnamespace::text) AS version
  FROM pg_catalog.pg_class WHERE oid = @RELATIONS@
UNION ALL SELECT 'r', attrelid::int8, 'shape', xmin::text::int8
  FROM pg_catalog.pg_attribute WHERE attrelid = @RELATIONS@ AND attnum > 0
UNION ALL SELECT 'f', oid::int8, 'shape', xmin::text::int8
  FROM pg_catalog.pg_proc WHERE oid = @FUNCTIONS@ AND oid >= @FIRST_USER_OID@
