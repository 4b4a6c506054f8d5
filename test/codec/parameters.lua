-- Placeholders, names and identifiers, against the server.
local ask = require "codec.ask"
local pg = require "pgev"
local t = require "support"

local function refused(db, sql, params, ...)
  ask.failure("invalid_parameter", db, sql, params, ...)
end

t.each_mode("a question mark is a placeholder wherever the server would see a token", function(db)
  t.equal(ask.value(db, [['{"k":1}'::jsonb ?? ?]], { "k" }), true)
  t.equal(ask.value(db, "?||'x'", { "a" }), "ax")
  t.equal(t.ok(db:query("SELECT 1 LIMIT?", { 0 })), {})
  local sql = [[SELECT /* ? /* ? */ it's ? */ ?::int a, 'a''?' b, E'b\'?' c, 'c\' d, ?::int AS "d?"]]
  t.equal(ask.row(db, sql, { 1, 2 }), { a = 1, b = "a'?", c = "b'?", d = "c\\", ["d?"] = 2 })
end)

t.each_mode("SQL with $1 is sent unchanged", function(db)
  t.equal(ask.row(db, [[SELECT '{"k":1}'::jsonb ? $2 a, $1::int + $1 b]], { 4, "k" }), { a = true, b = 8 })
end)

t.each_mode("the SQL gives the count, so nil is NULL", function(db)
  local sql = "SELECT ?::int a, ?::int IS NULL b, ?::int IS NULL c"
  t.equal(ask.row(db, sql, { 1, nil, nil }), { a = 1, b = true, c = true })
  t.equal(ask.row(db, sql, { nil, pg.null, 3 }), { b = true, c = false })
  t.equal(ask.row(db, sql, {}), { b = true, c = true })
  refused(db, sql, { 1, nil, nil, 4 })
  refused(db, sql, { [9] = 1 })
  refused(db, sql, nil)
  refused(db, "SELECT 1", { 1 })
end)

t.each_mode("names are placeholders, but casts and slices are not", function(db)
  local sql = "SELECT :n::int + :n a, (:list::int[])[lo:hi] b, (:list)[:n] c, ':n' d FROM (SELECT 2 lo, 3 hi) s"
  t.equal(ask.row(db, sql, { n = 1, list = { 7, 8, 9 } }), { a = 2, b = { 8, 9 }, c = 7, d = ":n" })
  t.equal(ask.value(db, ":v::int IS NULL", { v = pg.null }), true)
end)

t.each_mode("a name must have a value, but a value needs no name in the SQL", function(db)
  refused(db, "SELECT :uid::int, :gold::int", { uid = 1 }, "gold")
  refused(db, "SELECT :gold::int", { gold = 1.5 }, "gold", "not an integer")
  refused(db, "SELECT :uid::int, ?", { uid = 1 }, ":name")
  refused(db, "SELECT :uid::int", { 1, uid = 1 })
  t.equal(ask.value(db, ":uid::int", { uid = 1, other = print }), 1)
end)

t.test("the same SQL may be run with names and without", function(db)
  local sql = "SELECT (ARRAY[7, 8, 9])[:n] v FROM (SELECT 2 n) s"
  for _ = 1, 2 do
    t.equal(ask.row(db, sql), { v = { 7, 8 } })
    t.equal(ask.row(db, sql, { n = 3 }), { v = 9 })
  end
end)

t.test("a statement takes 65535 parameters and no more", function(db)
  local values = {}
  for i = 1, 65535 do
    values[i] = i
  end
  local sql = "SELECT (ARRAY[" .. ("?::int,"):rep(65534) .. "?::int])[65535] v"
  t.equal(t.ok(db:query_one(sql, values, { timeout_ms = 0 })), { v = 65535 })
  refused(db, sql .. ", ?", values, "65535")
end)

t.each_mode("an error's position is in the caller's own text", function(db)
  local sql = "SELECT 'é', :first_name::text, nowhere"
  local err = t.fails("syntax_error", db:query(sql, { first_name = "a" }))
  t.equal(sql:sub((utf8.offset(sql, err.position))), "nowhere")
end)

t.each_mode("pg.ident keeps any name a name", function(db)
  local name = [[a"; SELECT ? :b $1 -- \]]
  t.equal(ask.row(db, "SELECT ?::int AS " .. pg.ident(name), { 1 }), { [name] = 1 })
  t.equal(pg.ident("game", "Players"), '"game"."Players"')
end)

t.test("pg.ident raises on what could not be a name", function()
  for _, name in ipairs { "", "a\0b", 7, ("x"):rep(64) } do
    t.raises("ident", pg.ident, name)
  end
end)

t.test("what would leave state on a shared connection raises, and names the way to do it", function(db)
  for sql, advice in pairs {
    ["/* c */ begin"] = "db:transaction",
    ["SET work_mem = 100"] = "settings",
    ["DISCARD ALL"] = "db:connection",
    ["LISTEN c"] = "db:listen",
    ["PREPARE p AS SELECT $1"] = "db:connection",
    ["DECLARE c CURSOR FOR SELECT 1"] = "db:cursor",
    ["CREATE TEMP TABLE t ()"] = "db:connection",
    ["SELECT pg_advisory_lock(1)"] = "db:connection",
    ["COPY t FROM STDIN"] = "db:copy_from",
    ["COPY t TO STDOUT"] = "db:copy_to",
  } do
    t.raises(advice, db.query, db, sql)
  end
  t.equal(db:stats().create_total, 0)
end)
