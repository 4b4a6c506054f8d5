-- What each name matches, and where on its path; and the operators and casts, which need no name.
-- OFFSET 0 keeps each look-up on its index.
SELECT 'n', n, 'names', found.oid::int8 * pg_catalog.array_position(path || 0::oid, found.schema)
  FROM @MATCHES@ m, LATERAL (
    SELECT oid, relnamespace AS schema FROM pg_catalog.pg_class WHERE relname = m.name
    UNION ALL SELECT oid, pronamespace FROM pg_catalog.pg_proc WHERE proname = m.name
    UNION ALL SELECT oid, typnamespace FROM pg_catalog.pg_type WHERE typname = m.name
    UNION ALL SELECT oid, 0 FROM pg_catalog.pg_namespace WHERE nspname = m.name
    OFFSET 0) found
 WHERE found.schema = ANY (path || 0::oid) AND found.oid >= @FIRST_USER_OID@
UNION ALL SELECT 'd', 0, 'names', xmin::text::int8 FROM pg_catalog.pg_operator WHERE @DATABASE@ AND oid >= @FIRST_USER_OID@
UNION ALL SELECT 'd', 0, 'names', xmin::text::int8 FROM pg_catalog.pg_cast WHERE @DATABASE@ AND oid >= @FIRST_USER_OID@
