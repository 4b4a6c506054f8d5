local ask = require "codec.ask"
local orm = require "pgev.orm"
local pg = require "pgev"
local t = require "support"

t.sql [[
  CREATE DOMAIN spot AS point;
  CREATE TYPE mood AS ENUM ('sad', 'glad');
  CREATE TYPE camp AS (at point, name text);
  CREATE TABLE places (n int PRIMARY KEY, at spot, path point[])]]

local Vector = {}
Vector.__index = Vector

function Vector:text()
  return ("(%d,%d)"):format(self[1], self[2])
end

local function vector(x, y)
  return setmetatable({ x, y }, Vector)
end

local function encoding(rules)
  return t.pool { encode = rules or { point = function(v) return v:text() end } }
end

t.before_each(function()
  t.sql "TRUNCATE places"
end)

t.each_mode("a function covers its type's domains, elements and fields, and never sees NULL", function()
  local db = encoding()
  t.equal(ask.row(db, "SELECT ?::point a, ?::spot b, ?::point[] c, ?::camp d, ?::point e, ?::point[] f, ?::int g",
    { vector(1, 2), vector(3, 4), { vector(5, 6), pg.null }, { at = vector(7, 8) }, nil, '{"(9,9)"}', 10 }),
    { a = "(1,2)", b = "(3,4)", c = { "(5,6)", pg.null }, d = '("(7,8)",)', f = { "(9,9)" }, g = 10 })
end)

t.each_mode("it gets any kind of value, and gives the type's text", function()
  local seen
  local db = encoding {
    mood = string.lower,
    ["double precision"] = function(n) return tostring(n * 2) end,
    bytea = function(hex) return "\\x" .. hex end,
    ["int[]"] = function(range) return ("{%d,%d}"):format(range.from, range.to) end,
    date = function(value)
      seen = value
      return "2031-02-03"
    end,
  }
  t.equal(ask.row(db, "SELECT ?::mood a, ?::float8 b, ?::bytea c, ?::int[] d",
    { "GLAD", 2, "00ff", { from = 1, to = 2 } }),
    { a = "glad", b = 4.0, c = "\0\255", d = { 1, 2 } })
  for _, value in ipairs {
    false, 1.5, {}, { a = { 1, pg.null } }, pg.number "1e999", pg.json "x", pg.object { [7] = 1 },
  } do
    t.ok(db:query("SELECT ?::date", { value }))
    t.equal({ seen, pg.kind(seen) }, { value, pg.kind(value) })
  end
end)

t.each_mode("it reaches batches, cursors, COPY, db:insert, fragments, futures and the ORM", function()
  local db, insert = encoding(), "INSERT INTO places VALUES (?, ?, ?)"
  local function row(n)
    return { n, vector(n, n), { vector(n, 0) } }
  end
  local function keyed(n)
    return { n = n, at = vector(n, n), path = { vector(n, 0) } }
  end
  t.ok(db:batch { { insert, row(1) }, { insert, row(2) } })
  t.ok(db:execute_many(insert, { row(3), row(4) }))
  t.ok(db:copy_rows("places", { "n", "at", "path" }, { row(5), row(6) }))
  t.ok(db:insert("places", { keyed(7), keyed(8) }))
  t.ok(db:execute(pg.sql(insert, row(9))))
  t.ok(db:execute_async(insert, row(10)):await())
  t.ok(db:transaction(function(tx) tx:execute(insert, row(11)) end))
  t.ok(orm.schema(db, { places = { primary_key = "n" } }):resultset("places"):create(keyed(12)))
  t.equal(t.sql "SELECT count(*) FROM places WHERE at ~= point(n, n) AND path[1] ~= point(n, 0)", "12")
  local cursor <close> = t.ok(db:cursor("SELECT n FROM places WHERE at ~= ?", { vector(5, 5) }))
  t.equal(t.ok(cursor:fetch()), { { n = 5 } })
end)

t.each_mode("random values survive it, in slices", function()
  local db, rows, want = encoding(), {}, {}
  for i = 1, 5000 do
    rows[i] = { i, vector(math.random(-999, 999), math.random(999)) }
    want[i] = { i, rows[i][2]:text() }
  end
  local take = "WITH gone AS (DELETE FROM places RETURNING n, at) TABLE gone ORDER BY n"
  t.ok(db:execute_many("INSERT INTO places VALUES (?, ?)", rows))
  t.equal(t.ok(db:query(take, nil, { positional = true })), want)
  t.ok(db:copy_rows("places", { "n", "at" }, rows))
  t.equal(t.ok(db:query(take, nil, { positional = true })), want)
end)

t.test("it gets a copy that was made at the call, and that is never finalized", function()
  local db, finalized = encoding(), 0
  local class = { __index = Vector, __gc = function() finalized = finalized + 1 end }
  local v = setmetatable({ 1, 2 }, class)
  local future = db:query_one_async("SELECT ?::point AS v", { v })
  v[1] = 9
  t.equal(t.ok(future:await()), { v = "(1,2)" })
  collectgarbage()
  t.equal({ finalized, type(class.__gc), v[1] }, { 0, "function", 9 })
end)

t.test("calls that use it still share pipelines", function()
  local proxy = t.proxy()
  local db = t.pool { url = proxy.url, pool_size = 1, encode = { point = Vector.text } }
  local function read(i)
    t.equal(t.ok(db:query_one("SELECT ?::point AS v", { { i, i } })).v, vector(i, i):text())
  end
  t.together(50, read)
  proxy:clear()
  t.together(200, read)
  t.between(proxy:stats().round_trips, 1, 100)
end)

t.each_mode("its failure names the value, keeps its traceback and sends nothing", function()
  local db = encoding()
  for _ = 1, 2 do
    local err = t.fails("invalid_parameter",
      db:execute("INSERT INTO places VALUES (1, NULL, :path)", { path = { vector(1, 2), vector(1) } }))
    t.contains(err.message, "parameter :path[2]: its encode function raised")
    t.contains(err.traceback, "encode_option.lua:")
  end
  local err = t.fails("invalid_parameter", db:copy_rows("places", { "n", "at" }, { { 1, vector(1, 2) }, { 2, 7 } }))
  t.contains(err.message, 'row 2, column "at": its encode function raised')
  t.equal({ err.index, t.sql "SELECT count(*) FROM places" }, { 2, "0" })

  ask.refusal(db, "point", { print }, "a function")
  db = encoding { point = function(text) return text or nil end }
  ask.refusal(db, "point", false, "must return a string, not nil")
  ask.refusal(db, "point", "(1,2)\0", "NUL")
  ask.refusal(db, "point", "\xff", "not UTF-8")
end)

t.each_mode("it may query, or close the pool", function()
  local db
  db = encoding { point = function(n) return t.ok(db:query_one("SELECT point(?::int, 0) AS v", { n })).v end }
  t.equal(ask.value(db, "?::point", { 4 }), "(4,0)")
  for _, use in ipairs {
    function() return db:query("SELECT ?::point", { 1 }) end,
    function() return db:copy_rows("places", { "n", "at" }, { { 1, 1 }, { 2, 2 } }) end,
  } do
    db = encoding { point = function()
      db:close(0)
      collectgarbage()
      return "(0,0)"
    end }
    t.fails("closed", use())
  end
end)

t.test("it may cancel its own call", function()
  local db, future
  db = encoding { point = function()
    future:cancel()
    collectgarbage()
    return "(0,0)"
  end }
  future = db:query_async("SELECT ?::point, ?::point", { 1, 2 })
  t.fails("cancelled", future:await())
  t.ok(db:ping())
end)

t.test("a rule that is no function raises", function()
  t.raises("encode.point", pg.pool, { encode = { point = "text" } })
  t.raises("encode", pg.pool, { encode = tostring })
end)

t.test("it, seconds and literals hold for reads that are merged", function()
  t.sql [[
    CREATE TABLE visits AS
    SELECT n, md5(n::text)::uuid AS id, to_timestamp(n + 0.5) AS at, jsonb_build_array(n, -n) AS pair
    FROM generate_series(1, 64) n;
    CREATE INDEX ON visits (id)]]
  local proxy = t.proxy()
  local ids = t.ok(t.pool():query_one "SELECT array_agg(id ORDER BY n) AS ids FROM visits").ids
  local db = t.pool { url = proxy.url, pool_size = 1, encode = { uuid = function(visit) return ids[visit.n] end } }
  local function read(n)
    local sql = "SELECT pair -> ? AS v FROM visits WHERE id = ? AND at = ?"
    t.equal(t.ok(db:query_one(sql, { n % 2, { n = n }, n + 0.5 })), { v = n % 2 == 0 and n or -n })
  end
  t.eventually(function()
    proxy:clear()
    t.together(64, read)
    return proxy:stats().executes < 32
  end)
end)

t.test("a notification, and a change stream's look-up of types, are kept from it", function()
  local db = encoding { text = string.upper, ["oid[]"] = error }
  local subscription <close> = t.ok(db:listen "news")
  t.ok(db:notify("news", "quiet"))
  t.equal((t.ok(subscription:wait(20000))), "quiet")
  t.sql "CREATE TABLE tempers (v mood); CREATE PUBLICATION tempers FOR TABLE tempers"
  local seen
  local _ <close> = t.ok(db:changes({ publication = "tempers" }, function(change) seen = change.row end))
  t.sql "INSERT INTO tempers VALUES ('sad')"
  t.equal(t.eventually(function() return seen end), { v = "sad" })
end)
