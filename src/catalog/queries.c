#include "catalog/queries.h"

#include "sql/effects.h"

/* The SQL spells these as numbers. 16384 is the first OID of a user's object, and languages 12 and
 * 13 are `internal` and C. */
_Static_assert(EFFECT_INSERTS == 4 && EFFECT_DELETES == 8 && EFFECT_UPDATES == 16 &&
                   EFFECT_UPDATES_ANY == 32 && EFFECT_OPAQUE == 128,
               "effects");
_Static_assert(PARAM_EFFECTS - PARAM_NAMES == NAME_USES, "parameters");

/* The subselect hides the array's length. Else the server would plan a check anew each time. */
#define ANY_OID(number) "ANY ((SELECT $" #number "::oid[])::oid[])"
#define NAMED ANY_OID(1)
#define FUNCTIONS ANY_OID(2)
#define RELATIONS ANY_OID(3)
#define TYPES ANY_OID(4)
#define NAMES "ANY ($5::name[])"
#define CALLED "ANY ($6::name[])"
#define ATTRIBUTES "ANY ($7::name[])"
#define ASSIGNED "ANY ($8::name[])"
#define EFFECTS "$10::int"

#define VERSION "xmin::text::int8"
#define VERSIONS "(SELECT coalesce(pg_catalog.sum(" VERSION "), 0) FROM"

#define SHAPE_STAMP                                                                            \
    " coalesce((SELECT pg_catalog.sum(" VERSION                                                \
    " + pg_catalog.pg_table_is_visible(oid)::int) FROM pg_catalog.pg_class WHERE oid = " NAMED \
    "), 0)"                                                                                    \
    " + " VERSIONS " pg_catalog.pg_attribute WHERE attrelid = " NAMED " AND attnum > 0)"       \
    " + " VERSIONS " pg_catalog.pg_proc WHERE oid = " FUNCTIONS ")"

/* A new function, operator or cast may be a better match for any name, so those count too. */
#define FULL_STAMP                                                                   \
    " " SHAPE_STAMP " + " VERSIONS " pg_catalog.pg_class WHERE oid = " RELATIONS ")" \
    " + " VERSIONS " pg_catalog.pg_inherits WHERE inhparent = " RELATIONS ")"        \
    " + " VERSIONS " pg_catalog.pg_rewrite WHERE ev_class = " RELATIONS ")"          \
    " + " VERSIONS " pg_catalog.pg_policy WHERE polrelid = " RELATIONS ")"           \
    " + " VERSIONS " pg_catalog.pg_trigger WHERE tgrelid = " RELATIONS ")"           \
    " + " VERSIONS " pg_catalog.pg_attrdef WHERE adrelid = " RELATIONS ")"           \
    " + " VERSIONS " pg_catalog.pg_index WHERE indrelid = " RELATIONS ")"            \
    " + " VERSIONS " pg_catalog.pg_constraint WHERE conrelid = " RELATIONS ")"       \
    " + " VERSIONS " pg_catalog.pg_constraint WHERE contypid = " TYPES ")"           \
    " + " VERSIONS " pg_catalog.pg_type WHERE oid = " TYPES " AND oid >= 16384)"     \
    " + (SELECT pg_catalog.max(oid)::int8 FROM pg_catalog.pg_proc)"                  \
    " + (SELECT pg_catalog.max(oid)::int8 FROM pg_catalog.pg_operator)"              \
    " + (SELECT pg_catalog.max(oid)::int8 FROM pg_catalog.pg_cast)"

/* Plain SQL has no RAISE. This is what the server's log shows. */
#define OR_FAIL \
    " THEN pg_catalog.current_setting('pgev: the schema has changed, so the call is sent again') END"

const char SHAPE_CHECK[] = "SELECT CASE WHEN " SHAPE_STAMP " <> $3::numeric" OR_FAIL;
const char FULL_CHECK[] = "SELECT CASE WHEN " FULL_STAMP " <> $5::numeric" OR_FAIL;

const char WALK_QUERY[] =
    " WITH schemas AS (SELECT oid FROM pg_catalog.pg_namespace WHERE nspname = " NAMES "),"
    " relations AS (SELECT oid, relname, relkind, relrowsecurity, reltype FROM pg_catalog.pg_class WHERE oid = " RELATIONS
    "),"
    " types AS (SELECT oid, typname, typtype, typarray, typbasetype, typelem, typrelid, typcategory, typdefaultbin"
    " FROM pg_catalog.pg_type WHERE oid = " TYPES "),"
    /* The user's types whose values may occur. Only an operator or a cast between those can run. */
    " in_use AS (SELECT pg_catalog.unnest(ARRAY[oid, typarray]) AS oid FROM pg_catalog.pg_type"
    " WHERE oid = ANY ($4::oid[] || ARRAY(SELECT reltype FROM relations))),"
    /* An UPDATE fires a foreign key's triggers only if it may set one of the key's columns. */
    " fired AS (SELECT t.tgname, t.tgfoid, t.tgisinternal, t.tginitdeferred, t.tgqual, t.tgconstrrelid,"
    " t.tgfoid::regproc::text AS action FROM pg_catalog.pg_trigger t WHERE t.tgrelid = " RELATIONS
    " AND t.tgenabled <> 'D'"
    " AND (t.tgtype & " EFFECTS " & 12 <> 0 OR t.tgtype & " EFFECTS " & 16 <> 0 AND (" EFFECTS
    " & 32 <> 0"
    " OR NOT EXISTS (SELECT FROM pg_catalog.pg_constraint k WHERE k.oid = t.tgconstraint AND k.contype = 'f'"
    " AND NOT EXISTS (SELECT FROM pg_catalog.pg_attribute a WHERE a.attrelid = t.tgrelid"
    " AND (a.attname = " ASSIGNED " OR a.attgenerated <> '')"
    " AND (k.conrelid = a.attrelid AND a.attnum = ANY (k.conkey)"
    " OR k.confrelid = a.attrelid AND a.attnum = ANY (k.confkey))))))),"
    " cascades AS (SELECT * FROM fired WHERE tgisinternal AND (action LIKE '%cascade%' OR action LIKE '%set%')),"
    " matched AS (SELECT oid FROM pg_catalog.pg_proc WHERE (proname = " CALLED
    " OR proname = " ATTRIBUTES " AND pronargs > 0 AND pronargs - pronargdefaults < 2"
    " AND (oid >= 16384 OR provolatile = 'v')) AND (oid >= 16384 OR provolatile <> 'i')"
    " AND (pg_catalog.pg_function_is_visible(oid) OR pronamespace IN (TABLE schemas))),"
    " functions AS (SELECT p.*, l.lanname, p.oid < 16384 OR l.lanname IN ('c', 'internal') AS in_c"
    " FROM pg_catalog.pg_proc p JOIN pg_catalog.pg_language l ON l.oid = p.prolang"
    " WHERE p.oid = ANY ($2::oid[] || ARRAY(SELECT oid FROM matched WHERE oid < 16384))),"
    " implied AS (SELECT oprcode::oid AS oid FROM pg_catalog.pg_operator WHERE oid >= 16384"
    /* BETWEEN, IN, LIKE, CASE and joins stand for operators that the text does not spell. */
    " AND (pg_catalog.strpos($9::text, oprname::text) > 0"
    " OR oprname IN ('=', '<>', '<', '>', '<=', '>=', '~~', '!~~', '~~*', '!~~*', '~', '!~'))"
    " AND (pg_catalog.pg_operator_is_visible(oid) OR oprnamespace IN (TABLE schemas))"
    " AND (oprleft < 16384 OR oprleft IN (TABLE in_use))"
    " AND (oprright < 16384 OR oprright IN (TABLE in_use))"
    " UNION SELECT castfunc FROM pg_catalog.pg_cast WHERE oid >= 16384 AND (castsource < 16384 OR castsource IN (TABLE in_use))"
    " AND (casttarget < 16384 OR casttarget IN (TABLE in_use))"
    " UNION SELECT amproc FROM pg_catalog.pg_amproc WHERE oid >= 16384 AND amproclefttype IN (TABLE in_use))"
    /* Relations. */
    " SELECT 'r', oid, NULL::text, NULL::text FROM pg_catalog.pg_class WHERE relname = " NAMES
    " AND relkind NOT IN ('i', 'I', 't')"
    " AND (pg_catalog.pg_table_is_visible(oid) OR relnamespace IN (TABLE schemas))"
    " UNION ALL SELECT 'r', inhrelid, NULL, NULL FROM pg_catalog.pg_inherits WHERE inhparent = " RELATIONS
    " UNION ALL SELECT 'r', tgconstrrelid, NULL, NULL FROM cascades"
    " UNION ALL SELECT 'o', typrelid, NULL, NULL FROM types WHERE typrelid <> 0"
    /* Effects. A row that moves between partitions is deleted and inserted. */
    " UNION ALL SELECT 'e', 128, 'the foreign table ' || relname, NULL FROM relations WHERE relkind = 'f'"
    " UNION ALL SELECT 'e', 12, 'a partition', NULL FROM relations WHERE relkind = 'p' AND " EFFECTS
    " & 16 <> 0"
    " UNION ALL SELECT 'e', 32, 'a view', NULL FROM relations WHERE relkind = 'v' AND " EFFECTS
    " & 16 <> 0"
    " UNION ALL SELECT 'e', CASE WHEN action LIKE '%cascade_del%' THEN 8 ELSE 48 END, 'a cascade', NULL FROM cascades"
    " UNION ALL SELECT 'e', 128, 'a deferred constraint', NULL FROM fired WHERE tginitdeferred"
    " UNION ALL SELECT 'e', 128, pg_catalog.concat('the function ', proname, ', in ', lanname), NULL"
    " FROM functions WHERE NOT in_c AND lanname NOT IN ('sql', 'plpgsql')"
    /* Expressions that the server keeps parsed. */
    " UNION ALL SELECT 'x', 0, 'a view or rule of ' || r.relname, pg_catalog.concat(ev_action, ev_qual)"
    " FROM pg_catalog.pg_rewrite JOIN relations r ON r.oid = ev_class WHERE ev_class = " RELATIONS
    " AND CASE ev_type WHEN '1' THEN r.relkind = 'v' ELSE " EFFECTS " & 28 <> 0 END"
    " UNION ALL SELECT 'x', 0, 'the policy ' || polname, pg_catalog.concat(polqual, polwithcheck)"
    " FROM pg_catalog.pg_policy WHERE polrelid = ANY (ARRAY(SELECT oid FROM relations WHERE relrowsecurity))"
    " UNION ALL SELECT 'x', 0, 'a default', adbin::text FROM pg_catalog.pg_attrdef WHERE adrelid = " RELATIONS
    " AND " EFFECTS " & 20 <> 0"
    " UNION ALL SELECT 'x', 0, 'the constraint ' || conname, conbin::text FROM pg_catalog.pg_constraint"
    " WHERE conbin IS NOT NULL AND (conrelid = " RELATIONS " AND " EFFECTS
    " & 20 <> 0 OR contypid = " TYPES ")"
    " UNION ALL SELECT 'x', 0, 'an index', pg_catalog.concat(indexprs, indpred) FROM pg_catalog.pg_index WHERE indrelid = " RELATIONS
    " AND " EFFECTS " & 20 <> 0"
    " UNION ALL SELECT 'x', 0, 'the trigger ' || tgname, tgqual::text FROM fired"
    " UNION ALL SELECT 'x', 0, 'the domain ' || typname, typdefaultbin::text FROM types WHERE " EFFECTS
    " & 20 <> 0"
    " UNION ALL SELECT 'x', 0, 'the function ' || proname, pg_catalog.concat(prosqlbody, proargdefaults) FROM functions WHERE oid >= 16384"
    /* Functions. */
    " UNION ALL SELECT 'f', oid, NULL, NULL FROM matched WHERE oid >= 16384"
    " UNION ALL SELECT 'f', tgfoid, NULL, NULL FROM fired WHERE NOT tgisinternal"
    " UNION ALL SELECT 'f', p.oid, NULL, NULL FROM pg_catalog.pg_proc p WHERE p.oid = ANY (ARRAY(TABLE implied))"
    " AND (p.prolang NOT IN (12, 13) OR p.provolatile = 'v')"
    " UNION ALL SELECT 'f', pg_catalog.unnest(ARRAY[aggtransfn, aggfinalfn, aggcombinefn, aggmtransfn, aggminvtransfn, aggmfinalfn])::oid,"
    " NULL, NULL FROM pg_catalog.pg_aggregate WHERE aggfnoid = " FUNCTIONS " AND aggfnoid >= 16384"
    " UNION ALL SELECT 'i', oid, proname::text, pg_catalog.concat(provolatile, proparallel) FROM functions WHERE in_c"
    " UNION ALL SELECT 'b', 0, 'the function ' || proname, prosrc FROM functions WHERE NOT in_c AND lanname IN ('sql', 'plpgsql')"
    " UNION ALL SELECT 'n', 0, NULL, pg_catalog.format('%s %I', pg_catalog.array_to_string(proconfig, ' '), pg_catalog.pg_get_userbyid(proowner))"
    " FROM functions WHERE proconfig IS NOT NULL OR prosecdef"
    " UNION ALL SELECT 'c', f.oid, NULL, CASE WHEN f.prokind = 'f' AND f.provariadic = 0"
    " AND pg_catalog.has_schema_privilege(f.pronamespace, 'USAGE') AND a.can_name IS NOT FALSE"
    " THEN pg_catalog.format('%s.%I(%s)', f.pronamespace::regnamespace, f.proname, a.nulls) END"
    " FROM functions f, LATERAL (SELECT pg_catalog.string_agg(pg_catalog.format('NULL::%s.%I', t.typnamespace::regnamespace, t.typname), ', ' ORDER BY n) AS nulls,"
    " pg_catalog.bool_and(t.typtype <> 'p' AND pg_catalog.has_schema_privilege(t.typnamespace, 'USAGE')) AS can_name"
    " FROM pg_catalog.unnest(f.proargtypes) WITH ORDINALITY u (oid, n) JOIN pg_catalog.pg_type t USING (oid)) a WHERE f.oid >= 16384"
    /* Types. */
    " UNION ALL SELECT 't', oid, NULL, NULL FROM pg_catalog.pg_type WHERE typname = " NAMES
    " AND oid >= 16384 AND typrelid = 0"
    " AND (pg_catalog.pg_type_is_visible(oid) OR typnamespace IN (TABLE schemas))"
    " UNION ALL SELECT 't', atttypid, NULL, NULL FROM pg_catalog.pg_attribute WHERE attrelid = " RELATIONS
    " AND atttypid >= 16384 GROUP BY 2"
    " UNION ALL SELECT 't', pg_catalog.unnest(ARRAY[typbasetype, typelem]), NULL, NULL FROM types"
    " UNION ALL SELECT 't', rngsubtype, NULL, NULL FROM pg_catalog.pg_range WHERE rngtypid = " TYPES
    " OR rngmultitypid = " TYPES
    " UNION ALL SELECT 't', pg_catalog.unnest(coalesce(proallargtypes, proargtypes::oid[]) || prorettype), NULL, NULL FROM functions WHERE oid >= 16384"
    " UNION ALL SELECT 'd', oid, NULL, NULL FROM types WHERE typtype = 'd' AND oid >= 16384"
    " UNION ALL SELECT 'a', oid, NULL, typarray::text FROM types WHERE typcategory <> 'C'"
    " UNION ALL SELECT 's', 0, (" SHAPE_STAMP ")::text, (" FULL_STAMP ")::text";
