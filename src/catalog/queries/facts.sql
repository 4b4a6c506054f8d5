-- What each name and object leads to directly. It locks no table of the user's. A row has:
--
--   kind, owner  the entry that it is about: a letter of entry_kind, and an OID or a name's number
--   fact         what it says; facts.c reads each
--   number       an OID, or a version for a stamp
--   when         the effects or uses of a statement, one of which it needs in order to count
--   only         with `when`, a column that an UPDATE must set; else an operator that must be used
--   label, text  for a reason to show; the code, or the effects
WITH matches AS @MATCHES@,
relations AS (
  SELECT oid, relname, relkind, relrowsecurity, reltype FROM pg_catalog.pg_class WHERE oid = @RELATIONS@),
functions AS (
  SELECT p.*, l.lanname, p.oid < @FIRST_USER_OID@ OR l.lanname IN ('c', 'internal') AS in_c
    FROM pg_catalog.pg_proc p JOIN pg_catalog.pg_language l ON l.oid = p.prolang WHERE p.oid = @FUNCTIONS@),
types AS (
  SELECT oid, typname, typtype, typarray, typbasetype, typelem, typrelid, typcategory, typdefaultbin
    FROM pg_catalog.pg_type WHERE oid = @TYPES@),

-- A trigger has a row for each of its events. An UPDATE fires a foreign key's triggers only if it
-- may set one of the key's columns, so those have a row for each column.
triggers AS (
  SELECT t.tgrelid, t.tgname, t.tgfoid, t.tgisinternal, t.tginitdeferred, t.tgqual, t.tgconstrrelid,
         t.tgfoid::regproc::text AS action, e.event, key.name AS key_column
    FROM pg_catalog.pg_trigger t
    JOIN (VALUES (4, 'inserts'), (8, 'deletes'), (16, 'updates')) e (tgtype_bit, event) ON t.tgtype & e.tgtype_bit <> 0
    LEFT JOIN LATERAL (
      SELECT CASE a.attgenerated WHEN '' THEN a.attname::text END AS name
        FROM pg_catalog.pg_constraint k JOIN pg_catalog.pg_attribute a ON a.attrelid = t.tgrelid
       WHERE e.event = 'updates' AND k.oid = t.tgconstraint AND k.contype = 'f'
         AND (k.conrelid = a.attrelid AND a.attnum = ANY (k.conkey)
              OR k.confrelid = a.attrelid AND a.attnum = ANY (k.confkey))
      OFFSET 0) key ON true
   WHERE t.tgrelid = @RELATIONS@ AND t.tgenabled <> 'D'),
cascades AS (SELECT * FROM triggers WHERE tgisinternal AND (action LIKE '%cascade%' OR action LIKE '%set%')),

-- Functions that run with no name in the text. An operator's counts wherever it is spelled, since a
-- literal can have any type. BETWEEN, IN, LIKE, CASE and joins stand for comparisons that are not
-- spelled, so those count wherever their types may occur, as casts and index support do. Functions
-- in C are left out, unless they are volatile: index support often is, and never has an effect.
implied AS (
  SELECT i.* FROM (
      SELECT oprcode::oid AS function, true AS is_called,
             CASE WHEN NOT c.compares THEN oprname::text END AS symbol,
             CASE WHEN c.compares AND LEAST(oprleft, oprright) >= @FIRST_USER_OID@ THEN ARRAY[oprleft, oprright] END AS types
        FROM pg_catalog.pg_operator,
             LATERAL (SELECT oprname IN ('=', '<>', '<', '>', '<=', '>=', '~~', '!~~', '~~*', '!~~*', '~', '!~') AS compares) c
       WHERE oid >= @FIRST_USER_OID@
      UNION ALL SELECT castfunc, true, NULL,
             CASE WHEN GREATEST(castsource, casttarget) >= @FIRST_USER_OID@ THEN ARRAY[castsource, casttarget] END
        FROM pg_catalog.pg_cast WHERE oid >= @FIRST_USER_OID@
      UNION ALL SELECT amproc, false, NULL, ARRAY[amproclefttype] FROM pg_catalog.pg_amproc WHERE oid >= @FIRST_USER_OID@) i
   WHERE (SELECT l.lanname NOT IN ('c', 'internal') OR i.is_called AND p.provolatile = 'v'
            FROM pg_catalog.pg_proc p JOIN pg_catalog.pg_language l ON l.oid = p.prolang WHERE p.oid = i.function))

-- Names. x.f may call f(x), unless f is a built-in that cannot have an effect.
SELECT 'n', n, found.* FROM matches m, LATERAL (
    SELECT 'relation', oid::int8, NULL::text, NULL::text, NULL::text, NULL::text FROM pg_catalog.pg_class
     WHERE relname = m.name AND relnamespace = ANY (path) AND relkind NOT IN ('i', 'I', 't')
    UNION ALL SELECT 'type', oid::int8, NULL, NULL, NULL, NULL FROM pg_catalog.pg_type
     WHERE typname = m.name AND typnamespace = ANY (path) AND typrelid = 0
    UNION ALL SELECT 'schema', 0, NULL, NULL, NULL, NULL FROM pg_catalog.pg_namespace WHERE nspname = m.name
    UNION ALL SELECT DISTINCT CASE WHEN oid < @FIRST_USER_OID@ THEN 'built_in' ELSE 'function' END,
           CASE WHEN oid < @FIRST_USER_OID@ THEN 0 ELSE oid::int8 END,
           CASE WHEN pronargs > 0 AND pronargs - pronargdefaults < 2 AND (oid >= @FIRST_USER_OID@ OR provolatile = 'v')
                THEN 'called attribute' ELSE 'called' END,
           NULL, proname::text, pg_catalog.concat(provolatile, proparallel) FROM pg_catalog.pg_proc
     WHERE proname = m.name AND pronamespace = ANY (path) AND (oid >= @FIRST_USER_OID@ OR provolatile <> 'i')
    OFFSET 0) found

-- Relations. A row that moves between partitions is deleted and inserted.
UNION ALL SELECT 'r', inhparent::int8, 'relation', inhrelid::int8, NULL, NULL, NULL, NULL
  FROM pg_catalog.pg_inherits WHERE inhparent = @RELATIONS@
UNION ALL SELECT 'r', r.oid::int8, 'effects', 0, k.event, NULL, k.cause || relname, k.effects FROM relations r
  JOIN (VALUES ('f', NULL, 'the foreign table ', 'opaque'), ('p', 'updates', 'a partition of ', 'inserts deletes'),
               ('v', 'updates', 'the view ', 'updates_any')) k (relkind, event, cause, effects) ON k.relkind = r.relkind::text
UNION ALL SELECT DISTINCT 'r', attrelid::int8, 'type', atttypid::int8, NULL, NULL, NULL, NULL
  FROM pg_catalog.pg_attribute WHERE attrelid = @RELATIONS@ AND atttypid >= @FIRST_USER_OID@
UNION ALL SELECT 'r', attrelid::int8, 'effects', 0, 'inserts updates', NULL, 'an identity column', 'sequence'
  FROM pg_catalog.pg_attribute WHERE attrelid = @RELATIONS@ AND attidentity <> ''
UNION ALL SELECT 'r', r.oid::int8, 'function', function::int8, NULL, NULL, NULL, NULL FROM implied i, relations r
 WHERE i.types && ARRAY[reltype, (SELECT typarray FROM pg_catalog.pg_type WHERE oid = reltype)]
UNION ALL SELECT 'r', ev_class::int8, 'tree', 0, CASE WHEN ev_type <> '1' THEN 'inserts updates deletes' END, NULL,
       'a view or rule of ' || relname, pg_catalog.concat(ev_action, ev_qual)
  FROM pg_catalog.pg_rewrite JOIN relations r ON r.oid = ev_class WHERE ev_class = @RELATIONS@ AND r.relkind <> 'm'
UNION ALL SELECT 'r', polrelid::int8, 'tree', 0, NULL, NULL, 'the policy ' || polname, pg_catalog.concat(polqual, polwithcheck)
  FROM pg_catalog.pg_policy WHERE polrelid = ANY (ARRAY(SELECT oid FROM relations WHERE relrowsecurity))
UNION ALL SELECT 'r', adrelid::int8, 'tree', 0, 'inserts updates', NULL, 'a default', adbin::text
  FROM pg_catalog.pg_attrdef WHERE adrelid = @RELATIONS@
UNION ALL SELECT 'r', conrelid::int8, 'tree', 0, 'inserts updates', NULL, 'the constraint ' || conname, conbin::text
  FROM pg_catalog.pg_constraint WHERE conrelid = @RELATIONS@ AND conbin IS NOT NULL
UNION ALL SELECT 'r', indrelid::int8, 'tree', 0, 'inserts updates', NULL, 'an index', pg_catalog.concat(indexprs, indpred)
  FROM pg_catalog.pg_index WHERE indrelid = @RELATIONS@ AND (indexprs IS NOT NULL OR indpred IS NOT NULL)
-- An extension's index, such as pgvector's, may answer approximately.
UNION ALL SELECT 'r', indrelid::int8, 'effects', 0, NULL, NULL, 'an index', 'unmergeable' FROM pg_catalog.pg_index
 WHERE indrelid = @RELATIONS@ AND (SELECT relam FROM pg_catalog.pg_class WHERE oid = indexrelid) >= @FIRST_USER_OID@

-- Triggers. Version 14 calls those internal that a partition has from its parent.
UNION ALL SELECT 'r', tgrelid::int8, 'function', tgfoid::int8, event, NULL, NULL, NULL FROM triggers
 WHERE NOT tgisinternal OR tgfoid >= @FIRST_USER_OID@
UNION ALL SELECT 'r', tgrelid::int8, 'tree', 0, event, NULL, 'the trigger ' || tgname, tgqual::text FROM triggers WHERE tgqual IS NOT NULL
UNION ALL SELECT 'r', tgrelid::int8, 'effects', 0, event, key_column, 'a deferred constraint', 'defers' FROM triggers WHERE tginitdeferred
UNION ALL SELECT 'r', tgrelid::int8, 'relation', tgconstrrelid::int8, event, key_column, NULL, NULL FROM cascades
UNION ALL SELECT 'r', tgrelid::int8, 'effects', 0, event, key_column, 'a cascade',
       CASE WHEN action LIKE '%cascade_del%' THEN 'deletes' ELSE 'updates updates_any' END FROM cascades

-- Functions.
UNION ALL SELECT 'f', oid::int8, 'built_in', oid::int8, NULL, NULL, proname::text, pg_catalog.concat(provolatile, proparallel)
  FROM functions WHERE in_c
UNION ALL SELECT 'f', oid::int8, lanname::text, 0, NULL, NULL, 'the function ' || proname, prosrc
  FROM functions WHERE NOT in_c AND lanname IN ('sql', 'plpgsql')
UNION ALL SELECT 'f', oid::int8, 'effects', 0, NULL, NULL, pg_catalog.concat('the function ', proname, ', in ', lanname), 'opaque'
  FROM functions WHERE NOT in_c AND lanname NOT IN ('sql', 'plpgsql')
UNION ALL SELECT 'f', oid::int8, 'tree', 0, NULL, NULL, 'the function ' || proname, pg_catalog.concat(prosqlbody, proargdefaults)
  FROM functions WHERE oid >= @FIRST_USER_OID@
UNION ALL SELECT 'f', oid::int8, 'searches', 0, NULL, NULL, NULL,
       pg_catalog.format('%s %I', pg_catalog.array_to_string(proconfig, ' '), pg_catalog.pg_get_userbyid(proowner))
  FROM functions WHERE proconfig IS NOT NULL OR prosecdef
UNION ALL SELECT 'f', oid::int8, 'type', pg_catalog.unnest(coalesce(proallargtypes, proargtypes::oid[]) || prorettype)::int8,
       NULL, NULL, NULL, NULL FROM functions WHERE oid >= @FIRST_USER_OID@
UNION ALL SELECT 'f', aggfnoid::oid::int8, 'function',
       pg_catalog.unnest(ARRAY[aggtransfn, aggfinalfn, aggcombinefn, aggmtransfn, aggminvtransfn, aggmfinalfn])::oid::int8,
       NULL, NULL, NULL, NULL FROM pg_catalog.pg_aggregate WHERE aggfnoid = @FUNCTIONS@ AND aggfnoid >= @FIRST_USER_OID@
-- A sentinel names a function by a call of it, where one can be written.
UNION ALL SELECT 'f', f.oid::int8, CASE WHEN c.can_call THEN 'reference' ELSE 'effects' END, 0, NULL, NULL, NULL,
       CASE WHEN c.can_call THEN pg_catalog.format('%s.%I(%s)', pronamespace::regnamespace, proname, nulls) ELSE 'unwatched' END
  FROM functions f, LATERAL (
    SELECT pg_catalog.string_agg(pg_catalog.format('NULL::%s.%I', typnamespace::regnamespace, typname), ', ' ORDER BY n) AS nulls,
           pg_catalog.bool_and(typtype <> 'p' AND pg_catalog.has_schema_privilege(typnamespace, 'USAGE')) IS NOT FALSE
             AND prokind = 'f' AND provariadic = 0 AND pg_catalog.has_schema_privilege(pronamespace, 'USAGE') AS can_call
      FROM pg_catalog.unnest(f.proargtypes) WITH ORDINALITY u (oid, n) JOIN pg_catalog.pg_type USING (oid)) c
 WHERE f.oid >= @FIRST_USER_OID@

-- Types. The server does not parse a sentinel again when a domain gains a constraint.
UNION ALL SELECT 't', oid::int8, 'type', pg_catalog.unnest(ARRAY[typbasetype, typelem])::int8, NULL, NULL, NULL, NULL FROM types
UNION ALL SELECT 't', t.oid::int8, 'type', rngsubtype::int8, NULL, NULL, NULL, NULL
  FROM types t JOIN pg_catalog.pg_range ON t.oid IN (rngtypid, rngmultitypid)
UNION ALL SELECT 't', oid::int8, 'relation', typrelid::int8, NULL, NULL, NULL, NULL FROM types
UNION ALL SELECT 't', t.oid::int8, 'function', function::int8, NULL, NULL, NULL, NULL
  FROM implied i, types t WHERE i.types && ARRAY[t.oid, typarray]
UNION ALL SELECT 't', contypid::int8, 'tree', 0, NULL, NULL, 'the constraint ' || conname, conbin::text
  FROM pg_catalog.pg_constraint WHERE contypid = @TYPES@
UNION ALL SELECT 't', oid::int8, 'tree', 0, 'inserts updates', NULL, 'the domain ' || typname, typdefaultbin::text FROM types
UNION ALL SELECT 't', oid::int8, 'effects', 0, 'inserts updates deletes', NULL, NULL, 'unwatched' FROM types WHERE typtype = 'd'
UNION ALL SELECT 't', oid::int8, 'array_type', oid::int8, NULL, NULL, NULL, typarray::text FROM types WHERE typcategory <> 'C'

-- The database.
UNION ALL SELECT 'd', 0, 'function', function::int8, NULL, symbol, NULL, NULL FROM implied WHERE @DATABASE@ AND types IS NULL
UNION ALL SELECT 'd', 0, 'array_type', oid::int8, NULL, NULL, NULL, typarray::text FROM pg_catalog.pg_type
 WHERE @DATABASE@ AND oid < @FIRST_USER_OID@ AND typarray <> 0 AND typcategory <> 'C'

-- The stamps come from the same snapshot.
UNION ALL SELECT *, NULL, NULL, NULL, NULL FROM (@SHAPE@ UNION ALL @RULES@ UNION ALL @NAMES@) stamps
