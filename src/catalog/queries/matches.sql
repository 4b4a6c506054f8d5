-- Each name that is asked about, with its number and the schemas in which it is looked up.
-- A gap in the list keeps the place of an entry that is no name.
(SELECT n, name, schema, CASE schema
          WHEN '' THEN (SELECT pg_catalog.array_agg(pg_catalog.quote_ident(s)::regnamespace::oid)
                          FROM pg_catalog.unnest(pg_catalog.current_schemas(false) || 'pg_catalog'::name) s)
          ELSE ARRAY[pg_catalog.to_regnamespace(pg_catalog.quote_ident(schema))::oid] END AS path
   FROM ROWS FROM (pg_catalog.unnest((SELECT $4::name[])), pg_catalog.unnest((SELECT $5::name[])))
        WITH ORDINALITY AS asked (schema, name, n)
  WHERE name <> '' OFFSET 0)
