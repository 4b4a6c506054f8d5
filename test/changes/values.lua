-- A change's values are those that a query gives.
local changes = require "changes"
local pg = require "pgev"
local t = require "support"

local COLUMNS = {
  "bool 'true'", "int2 '-32768'", "int4 '2147483647'", "int8 '-9223372036854775808'", "oid '4294967295'",
  "float4 '0.1'", "float8 '0.30000000000000004'", "float8 'NaN'", "float8 '-Infinity'",
  "numeric '100.00'", "numeric '19.99'", "numeric '12345678901234567890.10'",
  "text 'é \\ \"'", "text ''", "varchar(5) 'ab'", "char(3) 'a'", "name 'n'", "bytea '\\x00ff5c'", "bytea ''",
  [[json '{"7": [1, 2.5, null], "big": 18446744073709551617}']], "jsonb 'null'", "jsonb '[]'", [[jsonb '"s"']],
  "int4[] '{{1,NULL},{3,4}}'", "text[] '{\"a,b\",NULL,\"NULL\"}'", "int8[] '{}'", "jsonb[] '{1,\"[2]\"}'",
  "bytea[] '{\"\\\\x00\"}'", "numeric[] '[2:3]={1.5,2}'", "box[] '{(1,1),(0,0);(2,2),(0,0)}'",
  "date '2031-02-03'", "time '10:00'", "timestamp '2031-02-03 04:05:06.7'", "timestamptz '2031-02-03 04:05:06.5+05'",
  "timestamptz 'infinity'", "interval '1 day 2 hours'", "uuid 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'",
  "inet '192.0.2.1'", "int4range '[1,5)'", "money '1.5'", "bit(3) '101'", "regclass 'players'",
  "mood 'so, so'", "mood[] '{sad,\"so, so\"}'", "purse '5'", "bag '{1,2}'", [[document '{"a": 1}']],
  "pair '(1,\"a b\")'", "pair[] '{\"(1,)\"}'", [[hstore 'a=>1, b=>NULL']],
}

t.sql "CREATE DATABASE odd ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0"
t.sql [[
  ALTER DATABASE odd SET extra_float_digits = 0;
  ALTER DATABASE odd SET DateStyle = 'SQL, DMY';
  ALTER DATABASE odd SET bytea_output = escape]]

local function make_table(db)
  local definitions, literals = {}, {}
  for i, column in ipairs(COLUMNS) do
    local type_name, literal = column:match "^(%S+) (.*)"
    definitions[i], literals[i] = ("c%d %s"):format(i, type_name), literal
  end
  t.ok(db:script(([[
    DROP SCHEMA public CASCADE; CREATE SCHEMA public; DROP PUBLICATION IF EXISTS game;
    CREATE EXTENSION hstore; CREATE TYPE mood AS ENUM ('sad', 'so, so'); CREATE TYPE pair AS (n int, s text);
    CREATE DOMAIN coins AS bigint; CREATE DOMAIN purse AS coins; CREATE DOMAIN bag AS purse[];
    CREATE DOMAIN document AS jsonb; CREATE TABLE players ();
    CREATE TABLE kinds (id int, %s); ALTER TABLE kinds REPLICA IDENTITY FULL;
    CREATE PUBLICATION game FOR TABLE kinds]]):format(table.concat(definitions, ", "))))
  return ("INSERT INTO kinds VALUES (1, %s); INSERT INTO kinds VALUES (2)"):format(table.concat(literals, ", "))
end

local function tagged(text)
  return { text = text }
end

for name, config in pairs {
  ["by default"] = {},
  ["in a database with another encoding and other formats"] = { database = "odd" },
  ["under the pool's settings"] = { settings = { TimeZone = "Asia/Tokyo", IntervalStyle = "iso_8601" } },
  ["under decode's rules"] = { decode = { numeric = "float", json_keys = "integer", int8 = "text", bytea = "text" } },
  ["with arrays as text"] = { decode = { arrays = "text" } },
  ["as tables and seconds"] = { decode = { timestamptz = "epoch", hstore = "table", pair = "table" } },
  ["through functions inside tables"] = { decode = { pair = "table", text = tagged } },
  ["through decode's functions"] = { decode = { date = tagged, mood = tagged, int4 = tonumber, jsonb = tagged } },
} do
  t.test("every type reads as in a query " .. name, function()
    local inserts = make_table(t.pool { database = config.database })
    local db = t.pool(config)
    local _, seen = changes.follow(db)
    t.ok(db:script(inserts))
    local rows = t.ok(db:query "SELECT * FROM kinds ORDER BY id")
    t.ok(db:execute "DELETE FROM kinds WHERE id = 1")
    changes.await(seen, 3)
    t.equal({ seen[1].row, seen[2].row, seen[3].old }, { rows[1], { id = 2 }, rows[1] })
    t.equal(pg.json_encode(seen[1].row.c22), pg.json_encode(rows[1].c22))
  end)
end

t.test("a type is learned that the change's own transaction made", function(db)
  local _, seen = changes.follow(db)
  t.sql "CREATE DOMAIN score AS int; ALTER TABLE players ADD best score[]; INSERT INTO players VALUES (1, 1, '', '{7}')"
  changes.await(seen, 1)
  t.equal(seen[1].row.best, { 7 })
end)

t.test("a type that has been dropped since gives its text", function(db)
  changes.follow(db, { slot = "world" }):close()
  t.sql "CREATE TYPE gone AS ENUM ('a'); ALTER TABLE players ADD g gone; INSERT INTO players VALUES (1, 1, '', 'a')"
  t.sql "DROP TYPE gone CASCADE"
  local _, seen = changes.follow(db, { slot = "world" })
  changes.await(seen, 1)
  t.equal(seen[1].row.g, "a")
end)

t.test("a composite follows its type's fields, and one that no longer fits them gives its text", function()
  t.sql "CREATE TYPE place AS (x int); ALTER TABLE players ADD at place, ADD trail place[]"
  local db = t.pool { decode = { place = "table" } }
  local stream, seen = changes.follow(db, { slot = "world" })
  local function insert(place)
    t.sql(("INSERT INTO players SELECT count(*), 0, '', '%s', ARRAY['%s'::place] FROM players"):format(place, place))
  end
  local function assert_reads(count, place)
    changes.await(seen, count)
    t.equal({ seen[count].row.at, seen[count].row.trail }, { place, { place } })
  end
  insert "(1)"
  assert_reads(1, { x = 1 })
  t.sql "ALTER TYPE place ADD ATTRIBUTE y int"
  insert "(1,2)"
  assert_reads(2, { x = 1, y = 2 })
  t.sql "ALTER TYPE place RENAME ATTRIBUTE y TO z"
  insert "(1,2)"
  assert_reads(3, { x = 1, z = 2 })

  stream:close()
  insert "(3,4)"
  t.sql "ALTER TYPE place DROP ATTRIBUTE x"
  insert "(5)"
  seen = select(2, changes.follow(db, { slot = "world" }))
  assert_reads(2, { z = 5 })
  t.equal({ seen[1].row.at, seen[1].row.trail }, { "(3,4)", '{"(3,4)"}' })
end)

t.test("types are learned once the pool has a connection to spare", function()
  t.sql "CREATE DOMAIN rank AS int; ALTER TABLE players ADD r rank"
  local db = t.pool { pool_size = 1, acquire_timeout_ms = 50 }
  changes.await_idle_connection(db) -- connecting may take longer than that
  local _, seen = changes.follow(db)
  t.settle(db)
  t.ok(db:connection(function()
    t.sql "INSERT INTO players VALUES (1, 1, '', 4)"
    t.logged "waits to learn the types"
  end))
  changes.await(seen, 1)
  t.equal(seen[1].row.r, 4)
end)

t.test("a decode function that raises ends the stream, and its change comes again", function(db)
  local _, seen = changes.follow(t.pool { decode = { text = error } }, { slot = "world" })
  t.sql "INSERT INTO players VALUES (1, 1, 'unreadable')"
  local err = changes.await_end(seen)
  t.equal({ err.code, err.maybe_applied, #seen }, { "decode_failed", false, 0 })
  t.contains(err.message, "bio")
  changes.await_uids(select(2, changes.follow(db, { slot = "world" })), "1")
end)

t.test("a value that cannot be read is named, with two ways past it that work", function(db)
  t.sql "ALTER TABLE players ADD save json"
  local _, seen = changes.follow(db, { slot = "world" })
  t.sql [[INSERT INTO players (uid, save) VALUES (1, '"\ud83d"')]]
  changes.insert(2)
  local err = changes.await_end(seen)
  t.equal({ err.code, err.schema, err.table, err.column }, { "decode_failed", "public", "players", "save" })
  t.contains(err.message, 'table "public"."players", column "save"')
  t.contains(err.message, "`decode`")
  t.eventually(function()
    return t.sql "SELECT active FROM pg_replication_slots" == "f"
  end)
  t.sql "SELECT pg_copy_logical_replication_slot('world', 'copy')"
  changes.await_uids(select(2, changes.follow(t.pool { decode = { json = "text" } }, { slot = "copy" })), "1 2")
  t.sql(err.message:match "SELECT pg_replication_slot_advance%b()")
  changes.await_uids(select(2, changes.follow(db, { slot = "world" })), "2")
end)

t.test("a decode function may close the stream in mid-row", function()
  local stream, seen
  local function close(text)
    stream:close()
    collectgarbage()
    return text
  end
  stream, seen = changes.follow(t.pool { decode = { int4 = close } })
  t.sql "INSERT INTO players VALUES (1, 2, 'three'), (4, 5, 'six')"
  changes.await(seen, 1)
  t.equal(seen[1].row, { uid = "1", gold = "2", bio = "three" })
end)
