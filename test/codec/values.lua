-- Scalars and arrays, against the server.
local ask = require "codec.ask"
local pg = require "pgev"
local t = require "support"

t.sql [[
  CREATE TYPE mood AS ENUM ('sad', 'so, so', 'NULL');
  CREATE TYPE pair AS (n int, s text);
  CREATE DOMAIN coins AS bigint CHECK (VALUE >= 0);
  CREATE DOMAIN purse AS coins;
  CREATE DOMAIN bag AS purse[];
  CREATE DOMAIN document AS jsonb;
  CREATE DOMAIN blob AS bytea;
  CREATE SCHEMA other;
  CREATE TYPE other.int4 AS ENUM ('7');
  CREATE TABLE kinds (m mood, ms mood[], p purse, b bag, d document, x blob);
]]
t.sql "CREATE DATABASE odd ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0"
t.sql [[
  ALTER DATABASE odd SET extra_float_digits = 0;
  ALTER DATABASE odd SET DateStyle = 'SQL, DMY';
  ALTER DATABASE odd SET bytea_output = escape;
  ALTER DATABASE odd SET standard_conforming_strings = off;
]]

t.test("the last of ask's runs comes in binary", function()
  local proxy = t.proxy()
  local db, sql = t.pool { url = proxy.url }, "SELECT repeat('x', 10000)::bytea AS v"
  local spy, bytes = { stats = function() return db:stats() end, pause = function(_, ms) db:pause(ms) end }, nil
  function spy.query_one()
    proxy:clear()
    local ok, row = db:query_one(sql)
    bytes = proxy:stats().bytes_down
    return ok, row
  end
  ask.row(spy, sql)
  t.between(bytes, 10000, 15000)
end)

t.each_mode("integers keep all 64 bits", function(db)
  t.equal(ask.row(db, "SELECT ?::int8 a, ?::int8 b", { 9007199254740993, math.mininteger }),
    { a = 9007199254740993, b = math.mininteger })
  ask.echo(db, "int2", -32768)
  ask.echo(db, "int4", 2147483647)
  ask.echo(db, "oid", 4294967295)
end)

t.each_mode("a whole float is a valid integer, and no other is", function(db)
  t.equal(ask.value(db, "?::int", { 6 / 2 }), 3)
  t.equal(ask.value(db, "?::int8", { 1e15 }), 1000000000000000)
  for _, value in ipairs { 1.5, 0 / 0, math.huge, 2.0 ^ 63, pg.number "0.5" } do
    ask.refusal(db, "int8", value, "parameter 1", "not an integer")
  end
  ask.refusal(db, "int4", 2147483648, "out of range for int4")
  ask.refusal(db, "int2[]", { 1, -32769 }, "[2]", "out of range for int2")
end)

t.each_mode("floats come back as the same floats", function(db)
  for _, value in ipairs { 0.1 + 0.2, -math.huge, math.huge, 0 / 0, 3.0, 1e-7, 5e-324, 1e308 } do
    ask.echo(db, "float8", value)
  end
  t.equal(1 / ask.value(db, "?::float8", { -0.0 }), -math.huge)
  t.equal(ask.value(db, "?::float8", { 2 }), 2.0)
  ask.echo(db, "float4", 0.1)
  ask.echo(db, "float4[]", { 0.1, 0 / 0, -math.huge })
end)

t.each_mode("a numeric is an integer, a float or its exact text", function(db)
  local sql = "SELECT 12345678901234567890.10::numeric a, sum(g::int8) b, 19.99 c FROM generate_series(1,3) g"
  t.equal(ask.row(db, sql), { a = "12345678901234567890.10", b = 6, c = 19.99 })
  t.equal(ask.value(db, "'{100.00,0.000,-0.00001,1e20,NaN,-Infinity}'::numeric[]"),
    { 100, 0, -0.00001, 1e20, 0 / 0, -math.huge })
  t.equal(ask.value(db, "1::numeric / 3"), "0.33333333333333333333")
  t.equal(ask.value(db, "1e400"), "1" .. ("0"):rep(400))
  t.equal(ask.value(db, "?::numeric", { 2.0 ^ 62 }), 1 << 62)
  t.equal(ask.value(db, "?::numeric", { pg.number "0.10000000000000001" }), "0.10000000000000001")
end)

t.each_mode("text that the server could not hold whole is refused", function(db)
  ask.refusal(db, "text", "ab\0cd", "parameter 1", "NUL")
  ask.refusal(db, "int", "1\0002", "NUL")
  ask.refusal(db, "text[]", { "a", "caf\xe9" }, "[2]", "not UTF-8")
  ask.echo(db, "text", "")
  ask.echo(db, "varchar", "é€😀 \\ ' \r\n")
end)

t.each_mode("bytea holds any bytes", function(db)
  ask.echo(db, "bytea", "\0\255\\'")
  ask.echo(db, "bytea", "")
  ask.echo(db, "bytea", "\\x00")
  ask.echo(db, "bytea[]", { "\0\"\\", "", pg.null })
end)

t.each_mode("a string is accepted for any type, as its text", function(db)
  t.equal(ask.row(db, "SELECT ?::int a, ?::bool b, ?::int[] c, ?::int[] d", { "7", "yes", "{1}", { "2", 3 } }),
    { a = 7, b = true, c = { 1 }, d = { 2, 3 } })
  t.equal(t.fails("db_query_failed", db:query("SELECT ?::int", { "seven" })).sqlstate, "22P02")
end)

t.each_mode("numbers and booleans given for text are spelled out", function(db)
  t.equal(ask.value(db, "?::text[]", { { 7, 0.1 + 0.2, 3.0, false } }), { "7", "0.30000000000000004", "3.0", "false" })
  ask.refusal(db, "text", { 1 }, "not a table", "cast")
  ask.refusal(db, "numeric", true, "not a boolean")
  ask.refusal(db, "text", print, "function")
end)

t.each_mode("NULL is an absent key, but pg.null in a positional row", function(db)
  t.equal(ask.row(db, "SELECT NULL::int a, false b"), { b = false })
  t.equal(ask.row(db, "SELECT NULL::int, false", nil, { positional = true }), { pg.null, false })
end)

t.each_mode("a name that two columns share is refused", function(db)
  ask.failure("decode_failed", db, "SELECT 1 AS id, 2 AS id", nil, "id", "positional")
  t.equal(ask.row(db, "SELECT 1 AS id, 2 AS id", nil, { positional = true }), { 1, 2 })
end)

t.each_mode("all other types are the server's text", function(db)
  for type_name, text in pairs {
    date = "2031-02-03", timestamp = "2031-02-03 04:05:06.789", interval = "1 day 02:00:00",
    uuid = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", int4range = "[1,5)", inet = "10.0.0.0/8",
    point = "(1,2.5)", box = "(2,2),(0,0)", pair = '(1,"a ""b")', int2vector = "1 2", oidvector = "3 4",
    mood = "so, so", ["other.int4"] = "7", name = "n", ['"char"'] = "c", varbit = "101",
  } do
    ask.echo(db, type_name, text)
    ask.echo(db, type_name .. "[]", { text, pg.null, text })
  end
  t.equal(ask.value(db, "ARRAY[ROW(1, 'a b')]"), { '(1,"a b")' })
end)

t.each_mode("array elements need no care", function(db)
  local awkward = { "x", pg.null, "NULL", "", "a,b", 'q"r', "s\\t", " y", "{z}" }
  ask.echo(db, "text[]", awkward)
  ask.echo(db, "mood[]", { "NULL", pg.null, "so, so" })
  ask.echo(db, "bool[]", { false, pg.null, true })
  t.equal(ask.value(db, "7 = ANY(?)", { { 5, 7 } }), true)
  t.equal(ask.value(db, "7 = ANY(?)", { {} }), false)
end)

t.each_mode("arrays have any depth, and start from 1", function(db)
  ask.echo(db, "int[]", { { { 1, 2 } }, { { pg.null, 4 } } })
  ask.echo(db, "date[]", { { { { { { "2031-02-03" } } } } } })
  ask.echo(db, "int[]", {})
  t.equal(ask.value(db, "'[0:2]={7,8,9}'::int[]"), { 7, 8, 9 })
end)

t.each_mode("a table that is no array is refused", function(db)
  ask.refusal(db, "int[]", { { 1, 2 }, { 3 } }, "[2]", "rectangular")
  ask.refusal(db, "int[]", { 1, nil, 3 }, "parameter 1")
  ask.refusal(db, "int[]", { 1, x = 2 }, "parameter 1")
  ask.refusal(db, "int[]", { x = 2 }, "int4[]")
end)

t.each_mode("domains are read and written as their base types", function(db)
  local row = { m = "sad", ms = { "sad" }, p = 5, b = { 1, 2 }, d = { k = { 1 } }, x = "\0\255" }
  t.equal(ask.row(db, "INSERT INTO kinds VALUES (:m, :ms, :p, :b, :d, :x) RETURNING *", row), row)
  ask.echo(db, "purse[]", { 1, pg.null })
  ask.echo(db, "bag[]", { { 1, 2 }, {}, pg.null, { 3 } })
  ask.echo(db, "document[]", { { k = 'a"b' }, { 1, 2 } })
  ask.echo(db, "blob[]", { "\0" })
  t.fails("constraint_violation", db:query("SELECT ?::purse[]", { { -1 } }))
end)

t.each_mode("the database's own settings and encoding change no value", function()
  local db = t.pool { database = "odd" }
  ask.echo(db, "float8", 0.1 + 0.2)
  ask.echo(db, "bytea", "\0\255\\'")
  ask.echo(db, "text[]", { "é" })
  ask.echo(db, "jsonb", { ["é"] = "ü" })
  t.equal(ask.value(db, "'2031-02-03'::date"), "2031-02-03")
  t.equal(ask.row(db, [[SELECT 'c\' a, length(?) b]], { "é" }), { a = "c\\", b = 1 })
end)

t.each_mode("the literal 'now' is not frozen by the statement cache", function(db)
  for _ = 1, 5 do
    t.equal(t.ok(db:query_one "SELECT 'now'::timestamptz = now() AS v").v, true)
  end
end)

t.test("the locale changes no value", function(db)
  t.shell.run("localedef -i de_DE -f ISO-8859-1 " .. t.shell.quote(t.tmp .. "/de_DE"))
  t.setenv("LOCPATH", t.tmp)
  assert(os.setlocale("de_DE", "numeric"))
  t.defer(function()
    os.setlocale("C", "numeric")
  end)
  t.equal(("%.1f"):format(2.5), "2,5")
  for _, type_name in ipairs { "float8[]", "numeric[]", "jsonb" } do
    ask.echo(db, type_name, { 2.5, 1.2345678901234568e-300 })
  end
  ask.echo(db, "float4", 2.5)
  t.equal(pg.json_encode { 2.5, 1.5e300 }, "[2.5,1.5e300]")
end)

t.each_mode("large values go whole", function(db)
  local numbers = {}
  for i = 1, 100000 do
    numbers[i] = i * 7919
  end
  ask.echo(db, "int8[]", numbers)
  ask.echo(db, "bytea", ("\0\1\255"):rep(500000))
end)

t.each_mode("results of each size around the packing limit are whole", function(db)
  for size = 0, 520, 3 do
    local text = ("x"):rep(size)
    t.equal(t.ok(db:query("SELECT ?::text a, NULL b, '' c, 7 d", { text })), { { a = text, c = "", d = 7 } })
  end
  for count = 0, 130 do
    local nulls, empty = {}, {}
    for i = 1, count do
      nulls[i], empty[i] = { pg.null, "" }, {}
    end
    t.equal(t.ok(db:query("SELECT NULL, '' FROM generate_series(1, ?)", { count }, { positional = true })), nulls)
    t.equal(t.ok(db:query("SELECT FROM generate_series(1, ?)", { count })), empty)
  end
  for count = 1, 40 do
    local sql = "SELECT " .. ("1 one"):rep(count, ",") .. " WHERE false"
    local _, names = t.ok(db:query(sql, nil, { positional = true }))
    t.equal(table.concat(names), ("one"):rep(count))
  end
end)
