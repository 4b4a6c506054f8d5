-- These run both in nginx and in plain LuaJIT.
local kit = require "nginx.kit"

local same, fails, value = kit.same, kit.fails, kit.value
local cases, case = kit.cases()

case("each kind of statement has pgmoon's result", function(pg)
  for _, each in ipairs {
    { "INSERT INTO t (n) VALUES (1), (2)", { affected_rows = 2 } },
    { "INSERT INTO t (n) VALUES (3) RETURNING id;", { { id = 3 }, affected_rows = 1 } },
    { "/* a /* b */ */ -- c\n update t SET n = 0 WHERE false", { affected_rows = 0 } },
    { "DELETE FROM t WHERE false RETURNING id", {} },
    { "SELECT n FROM t WHERE false", {} },
    { "(SELECT n, NULL AS gone FROM t WHERE id = 1)", { { n = 1 } } },
    { "WITH a (x) AS (SELECT 1) UPDATE t SET n = 7 WHERE id = 1 RETURNING n", { { n = 7 }, affected_rows = 1 } },
    { "WITH a AS (UPDATE t SET n = 8 WHERE id = 1 RETURNING n) SELECT n FROM a", { { n = 8 } } },
    { "SELECT 1 AS dog, 'hello' AS dog", { { dog = "hello" } } },
    { "TRUNCATE t", true },
    { "VACUUM t", true },
  } do
    same({ pg:query(each[1]) }, { each[2], 1 })
  end
  same({ pg:query " ; -- nothing" }, { nil, 0 })
end)

case("errors have pgmoon's text, and last_error has pgev's fields", function(pg)
  same({ pg:query "SELECT * FROM nowhere" }, { nil, 'ERROR: relation "nowhere" does not exist (15)', nil, 0 })
  same(select(2, pg:query "INSERT INTO t VALUES (1), (1)"),
    'ERROR: duplicate key value violates unique constraint "t_pkey"\nKey (id)=(1) already exists.')
  same({ pg.last_error.code, pg.last_error.sqlstate, pg.last_error.maybe_applied },
    { "constraint_violation", "23505", false })
  fails("invalid null byte", pg:query "SELECT 1\0; DROP TABLE t")
  fails("invalid null byte", pg:query("SELECT $1\0", 1))
  fails("unterminated", pg:query "SELECT 1; SELECT 'a")
  fails("syntax error", pg:query "BEGIN; INSERT INTO t VALUES ('a")
  fails("COPY with STDIN or STDOUT is not supported", pg:query "COPY t TO STDOUT")
  same(pg:keepalive(), 1)
  fails("closed", pg:query "SELECT 1")
  fails("closed", pg:disconnect())
end)

case("connect says why it failed", function()
  same({ kit.new { database = "absent" }:connect() }, { nil, 'FATAL: database "absent" does not exist' })
  fails("query_timeout_ms", kit.new { query_timeout_ms = "soon" }:connect())
  fails("'password' cannot be a function", kit.new { password = print }:connect())
  fails("'luasec_opts' is not supported", kit.new { luasec_opts = {} }:connect())
  fails("NUL", kit.new { user = "pgev\0x" }:connect())
  fails("idle_ms", kit.new { idle_ms = -1 }:connect())
end)

case("pgev's keys are passed on, and unknown ones ignored", function()
  local pg = kit.connect { settings = { ["app.realm"] = 7 }, decode = { numeric = "text" }, backend = "pgmoon",
    pool_size = 1000, socket_path = ("%s/.s.PGSQL.%s"):format(os.getenv "PGEV_SERVER", os.getenv "PGPORT") }
  same(pg:query [[SELECT current_setting('app.realm') r, current_setting('application_name') a, inet_client_addr(),
    1.50 n]], { { r = "7", a = "pgmoon", n = "1.50" } })
end)

case("parameters are bound", function(pg)
  same(pg:query("SELECT $1 a, $2 b, $3 c, $4 d, $5 e, $6 f", "it's", false, 44, 1.5, pg.NULL, nil),
    { { a = "it's", b = false, c = 44, d = 1.5 } })
  same(value(pg, "SELECT $1", 1, "surplus"), 1)
  same(value(pg, "SELECT 7 / $1", 2), 3.5)
  same(value(pg, "SELECT $1::bytea", "\\x00ff"), "\0\255")
  fails("supplies 1 parameters", pg:query("UPDATE t SET n = $2 WHERE id = $1", 1))
  fails("multiple commands", pg:query("BEGIN; SELECT $1", 1))
  fails("param 1: table does not implement pgmoon_serialize", pg:query("SELECT $1", {}))
  fails("param 1: failed to serialize type: function", pg:query("SELECT $1", print))
  local many, sum = {}, {}
  for i = 1, 100 do
    many[i], sum[i] = i, "$" .. i .. "::int"
  end
  same(value(pg, "SELECT " .. table.concat(sum, " + "), unpack(many)), 5050)
end)

case("any number may meet an integer column", function(pg)
  same(value(pg, "INSERT INTO t (n) VALUES ($1) RETURNING n", 3.6), 4)
  for _, number in ipairs { 4.5, 2 ^ 31, 2 ^ 63, math.huge, load "return 9007199254740993LL" () } do
    same(pg:query("SELECT n FROM t WHERE n < $1 AND id <> $1", number), { { n = 4 } })
  end
  same(value(pg, "SELECT pg_typeof($1)", 2 ^ 40), "bigint") -- numeric would use no index
end)

case("a question mark is an operator", function(pg)
  same(pg:query [[SELECT '{"a":1}'::jsonb ? 'a' a, '{"a":1}'::jsonb ?| '{b}' b, '?' "?" -- ?]],
    { { a = true, b = false, ["?"] = "?" } })
  same(value(pg, [[SELECT '{"a":1}'::jsonb ? $1]], "a"), true)
end)

case("several statements are one transaction, with a result each", function(pg)
  same({ pg:query "INSERT INTO t (n) VALUES (1);; SELECT n FROM t; ANALYZE t;" },
    { { { affected_rows = 1 }, { { n = 1 } }, true }, 3 })
  same({ pg:query "INSERT INTO t (n) VALUES (2); SELECT 'é' FROM nowhere" },
    { nil, 'ERROR: relation "nowhere" does not exist (47)', { affected_rows = 1 }, 1 })
  fails("division by zero", pg:query "INSERT INTO t (n) VALUES (3); COMMIT; INSERT INTO t (n) VALUES (4); SELECT 1/0")
  same(pg.last_error.maybe_applied, true)
  assert(pg:query "INSERT INTO t (n) VALUES (5); BEGIN; INSERT INTO t (n) VALUES (6)")
  assert(pg:query "ROLLBACK")
  same(value(pg, "SELECT array_agg(n ORDER BY n) FROM t"), { 1, 3 })
end)

case("only a semicolon between statements splits them", function(pg)
  local results = assert(pg:query [[
    CREATE FUNCTION f(int) RETURNS int BEGIN ATOMIC SELECT 1; SELECT CASE WHEN true THEN $1 END; END /* ; */;
    CREATE INDEX ON t (n) /* begin atomic */;
    CREATE RULE r AS ON DELETE TO t DO (NOTIFY a; NOTIFY b);
    SELECT f(2) "x;", E'\';' e, $q$;'$q$ /* ; */ d; -- ;
    DROP FUNCTION f]])
  same(results, { true, true, true, { { ["x;"] = 2, e = "';", d = ";'" } }, true })
end)

case("any text and number comes back from its literal", function(pg)
  local pieces = { "'", "\\", ";", "?", "$1", "$$", "--", "/*", "*/", '"', "(", ")", "\n", "é", "set_config(", " " }
  math.randomseed(26)
  for _ = 1, 100 do
    local text, number = "", (math.random() - 0.5) * 10 ^ math.random(-5, 15)
    for _ = 1, math.random(8) do
      text = text .. pieces[math.random(#pieces)]
    end
    local sql = ("SELECT %s AS %s; SELECT 0-%s AS n"):format(pg:escape_literal(text), pg:escape_identifier "a\";",
      pg:escape_literal(number))
    same(pg:query(sql), { { { ['a";'] = text } }, { { n = -number } } })
  end
  same({ pg:escape_literal(true), pg:escape_literal(pg.NULL), pg:escape_literal(5.5) }, { "TRUE", "NULL", "5.5" })
  same(value(pg, "SELECT " .. pg:escape_literal(-math.huge)), -math.huge)
  same(value(pg, "SELECT " .. pg:encode_bytea "\0'\\\255" .. "::bytea"), "\0'\\\255")
  assert(not pcall(pg.escape_literal, pg, {}))
end)

case("an integer past 2^53 keeps every digit", function(pg)
  local big, int64 = "9007199254740993", load "return 9007199254740993LL" ()
  for _ = 1, 5 do -- later results are binary
    same(pg:query("SELECT $1::int8 a, -$1::int8::numeric b, ARRAY[$1::int8, 1] c, jsonb_build_array($1::int8) d, "
      .. "$1::int8 - 2 e", big), { { a = big, b = "-" .. big, c = { big, 1 }, d = { big }, e = 2 ^ 53 - 1 } })
  end
  same(value(pg, "SELECT '[12345678901234567000, 18446744073709551616, -100000000000000000000, 1e300]'::jsonb"),
    { "12345678901234567000", "18446744073709551616", "-100000000000000000000", 1e300 })
  same(value(pg, "SELECT $1", int64), big)
  same(value(pg, "SELECT " .. pg:escape_literal(int64)), big)
  same(pg:escape_literal(2 ^ 53 - 1), "9007199254740991")
  same(value(pg, "SELECT $1::text", 2 ^ 53 - 1), "9007199254740991")
  same(value(pg, "SELECT $1::text", kit.array { 2 ^ 53 - 1, int64 }), "{9007199254740991," .. big .. "}")
end)

case("NULL, numbers, arrays and JSON are read as pgmoon reads them", function(pg)
  local row = assert(pg:query [[SELECT 1 / 3.0 a, 'Infinity'::numeric b, '{{1,NULL},{3,4}}'::int[] c,
    '{"k": [1.5, null, {}]}'::jsonb d, ARRAY['{"a":1}'::json] e, date '2031-02-03' f, ROW(1, 'x') g]])[1]
  same({ row.a, row.b, row.c, row.e, row.f, row.g },
    { 1 / 3, math.huge, { { 1, pg.NULL }, { 3, 4 } }, { { a = 1 } }, "2031-02-03", "(1,x)" })
  same({ row.d.k[1], tostring(row.d.k[2]), row.d.k[3] }, { 1.5, "userdata: NULL", {} })
  assert(row.c[1][2] == pg.NULL and getmetatable(row.c) == kit.Array and not getmetatable(row.d.k))
  pg.convert_null, pg.NULL = true, {}
  assert(value(pg, "SELECT NULL") == pg.NULL and value(pg, "SELECT $1::int IS NULL", pg.NULL))
end)

case("a serializer gives a parameter its type", function(pg)
  local function typed(oid, text)
    return setmetatable({}, { pgmoon_serialize = function() return oid, text end })
  end
  local texts = kit.array { "a\\b", pg.NULL, "NULL", '"}', "" }
  same(pg:query("SELECT $1 a, $2 b, pg_typeof($2) c, $3::int[] d, $4 e, '$1' f", typed(114, '{"x":[1]}'), texts,
    kit.array { kit.array { 1 }, kit.array { 2 } }, typed(1042, "abc")),
    { { a = { x = { 1 } }, b = texts, c = "text[]", d = { { 1 }, { 2 } }, e = "abc", f = "$1" } })
  fails("param 1: no", pg:query("SELECT $1", typed(nil, "no")))
  fails("OID 1 does not exist", pg:query("SELECT $1", typed(1, "")))
end)

case("a deserializer gets the server's text, for its object alone", function(pg)
  for _, oid in ipairs { 16, 17, 20, 114, 701, 1009, 1082, 1700 } do
    pg:set_type_deserializer(oid, "marked", function(self, text, name) return self == pg and name .. text end)
  end
  pg:set_type_deserializer(21, "short", function(text) return text .. "!" end)
  pg:set_type_deserializer(1007, "array_string")
  pg:set_type_deserializer(25, "json")
  for _ = 1, 5 do
    same(pg:query([[SELECT false a, '\x00'::bytea b, 5::int8 c, '{"a":  1}'::json d, 0.1::float8 e,
      '{a,"b c",NULL}'::text[] f, date '2031-02-03' g, 1.50 h, 2::int2 i, '{{1},{2}}'::int[] j, '[1]'::text k,
      NULL::int8 l, $1::int m]], 3), { {
      a = "markedf", b = "marked\\x00", c = "marked5", d = 'marked{"a":  1}', e = "marked0.1",
      f = 'marked{a,"b c",NULL}', g = "marked2031-02-03", h = "marked1.50", i = "2!", j = { { "1" }, { "2" } },
      k = { 1 }, m = 3,
    } })
  end
  same(value(kit.connect(), "SELECT 5::int8"), 5)
  pg:set_type_deserializer(23, "broken", function() error "mine" end)
  assert(not pcall(pg.query, pg, "SELECT 1; SELECT 2"))
  same(value(pg, "SELECT 2::int2"), "2!")
end)

case("a large result arrives whole", function(pg)
  local rows = assert(pg:query "SELECT n, n::text s FROM generate_series(1, 50000) n")
  same(#rows, 50000)
  for i, row in ipairs(rows) do
    assert(row.n == i and row.s == tostring(i))
  end
end)

case("settimeout stops a query, and the object goes on", function(pg)
  pg:settimeout(200)
  fails("timeout", pg:query "INSERT INTO t (n) SELECT 1 FROM pg_sleep(60)")
  same(pg.last_error.code, "timeout")
  pg:settimeout(0)
  same(value(pg, "SELECT count(*) FROM t"), 0)
end)

case("a transaction commits, rolls back, and fails as a whole", function(pg)
  local other = kit.connect()
  assert(pg:query "BEGIN ISOLATION LEVEL SERIALIZABLE, READ WRITE")
  assert(pg:query("INSERT INTO t (n) VALUES ($1)", 1))
  same({ value(pg, "SHOW transaction_isolation"), value(pg, "SELECT lastval()") }, { "serializable", 1 })
  same(value(other, "SELECT count(*) FROM t"), 0)
  same({ pg:query "COMMIT" }, { true, 1 })
  assert(pg:query "START TRANSACTION" and pg:query "DELETE FROM t" and pg:query "ABORT")
  for _, bad in ipairs { { "SELECT 1/0" }, { "SELECT $1", {} }, { "SELECT $2", 1 }, { "RELEASE absent" } } do
    assert(pg:query "BEGIN" and pg:query "DELETE FROM t" and not pg:query(unpack(bad)))
    fails("current transaction is aborted", pg:query "SELECT 1")
    fails("COMMIT rolled it back", pg:query "COMMIT")
  end
  same(value(other, "SELECT count(*) FROM t"), 1)
  assert(pg:query "ALTER TABLE t ADD UNIQUE (n) INITIALLY DEFERRED")
  assert(pg:query "BEGIN; INSERT INTO t (n) VALUES (1)")
  fails("duplicate key", pg:query "END")
  fails("duplicate key", pg:query "SELECT 1; INSERT INTO t (n) VALUES (1)")
end)

case("savepoints nest, and recover from a failure", function(pg)
  fails("only be used in transaction blocks", pg:query "SAVEPOINT a")
  assert(pg:query [[BEGIN; INSERT INTO t (n) VALUES (1); SAVEPOINT "A""b"; INSERT INTO t (n) VALUES (2); SAVEPOINT c]])
  for _ = 1, 2 do
    fails("division by zero", pg:query "INSERT INTO t (n) VALUES (3); SELECT 1/0")
    fails("aborted", pg:query [[RELEASE "A""b"]])
    assert(pg:query [[ROLLBACK TRANSACTION TO SAVEPOINT "A""b"]])
  end
  assert(pg:query "SAVEPOINT D; INSERT INTO t (n) VALUES (4); RELEASE SAVEPOINT d; INSERT INTO t (n) VALUES (5)")
  assert(pg:query "COMMIT")
  same(value(pg, "SELECT array_agg(n ORDER BY n) FROM t"), { 1, 4, 5 })
end)

case("session state lasts until the object is released", function(pg)
  for sql, check in pairs {
    ["SET app.x = 'y'"] = "SELECT current_setting('app.x', true) = 'y'",
    ["SELECT set_config('app.x', 'y', false)"] = "SELECT current_setting('app.x', true) = 'y'",
    ["DO $$ BEGIN SET app.x = 'y'; END $$"] = "SELECT current_setting('app.x', true) = 'y'",
    ["BEGIN; SELECT 1; SET app.x = 'y'; COMMIT"] = "SELECT current_setting('app.x', true) = 'y'",
    ["CREATE TEMP TABLE mine ()"] = "SELECT to_regclass('pg_temp.mine') IS NOT NULL",
    ["PREPARE mine AS SELECT $1::int"] = "SELECT count(*) = 1 FROM pg_prepared_statements WHERE name = 'mine'",
    ["SELECT pg_advisory_lock(1)"] =
      "SELECT count(*) = 1 FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()",
  } do
    assert(pg:query(sql))
    assert(pg:query "BEGIN" and value(pg, check) and pg:query "COMMIT" and value(pg, check), sql)
    assert(not value(kit.connect(), check), sql)
    assert(pg:keepalive() and pg:connect())
    assert(not value(pg, check), sql)
  end
end)

case("wait_for_notification gives the messages of each channel", function(pg)
  local other = kit.connect()
  assert(pg:query 'LISTEN Chat; LISTEN "News"; LISTEN chat')
  assert(other:query "NOTIFY chat, 'a'")
  local message = assert(pg:wait_for_notification())
  same({ message.operation, message.channel, message.payload, type(message.pid) },
    { "notification", "chat", "a", "number" })
  assert(pg:query "UNLISTEN chat" and other:query [[NOTIFY chat, 'b'; NOTIFY "News"]])
  same(assert(pg:wait_for_notification()).channel, "News")
  pg:settimeout(50)
  same({ pg:wait_for_notification() }, { nil, "receive_message: failed to get type: timeout" })
end)

return cases
