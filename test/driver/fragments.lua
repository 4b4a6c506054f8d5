-- pg.sql and pg.join: what is spliced is SQL, and every value stays bound.
local pg = require "pgev"
local t = require "support"

t.sql "CREATE TABLE notes (id int PRIMARY KEY, body text, doc jsonb)"
t.before_each(function()
  t.sql "TRUNCATE notes; INSERT INTO notes VALUES (1, 'one', '{\"a\": 1}'), (2, 'two', '{}'), (3, 'three', NULL)"
end)

local function value(db, ...)
  return t.ok(db:query_one(...)).v
end

t.each_mode("fragments are spliced in, and the values around them keep their places", function(db)
  local where = { pg.sql("id >= ?", { 2 }), pg.sql("body ILIKE :p", { p = "t%" }), pg.sql("id <> $1", { 9 }) }
  local rows = t.ok(db:query("SELECT id, ?::text AS tail FROM notes WHERE ? ORDER BY ? LIMIT ?",
    { "x", pg.join(where, " AND "), pg.sql(pg.ident "body"), 50 }))
  t.equal(rows, { { id = 3, tail = "x" }, { id = 2, tail = "x" } })
  t.equal(value(db, "SELECT count(*) AS v FROM notes WHERE :test", { test = where[1], unused = print }), 2)
  t.equal(value(db, pg.sql("SELECT count(*) AS v FROM notes WHERE id IN (?)", { pg.join { 1, 3, pg.null } })), 2)
end)

t.each_mode("every call takes a fragment for its SQL", function(db)
  local select = pg.sql("SELECT id FROM notes WHERE ?", { pg.sql("id = ?", { 2 }) })
  t.equal(t.ok(db:query(select)), { { id = 2 } })
  t.equal(t.ok(db:query_one(select, nil, { positional = true })), { 2 })
  t.equal(t.ok(db:execute(select)).affected, 1)
  local results = t.ok(db:batch { select, { select }, { "SELECT ? AS id", { pg.sql "2" } }, { "SELECT 2 AS id" } })
  for i = 1, 4 do
    t.equal(results[i].rows, { { id = 2 } })
  end
  local insert = pg.sql "INSERT INTO notes (id, body) VALUES (?, ?)"
  t.equal(t.ok(db:execute_many(insert, { { 4, "four" }, { 5, pg.sql("upper(?)", { "five" }) } })).affected, 2)
  t.equal(value(db, "SELECT body AS v FROM notes WHERE id = 5"), "FIVE")
  local cursor <close> = t.ok(db:cursor(select))
  t.equal(t.ok(cursor:fetch()), { { id = 2 } })
  local notes = pg.sql(pg.ident "notes")
  t.ok(db:script(pg.sql("DELETE FROM ? WHERE doc ?? 'a'; DELETE FROM ? WHERE id > 2", { notes, notes })))
  local copied = ""
  t.ok(db:copy_to(pg.sql("COPY ? (id) TO STDOUT", { notes }), function(chunk) copied = copied .. chunk end))
  t.equal(copied, "2\n")
  t.raises("can take none", db.script, db, select)
end)

t.test("futures and transactions take them too", function(db)
  local select = pg.sql("SELECT ? + 1 AS v", { pg.sql("?::int", { 2 }) })
  t.equal(t.ok(db:query_one_async(select):await()).v, 3)
  t.equal(t.ok(db:batch_async { select }:await())[1].rows[1].v, 3)
  t.equal(t.ok(db:transaction(function(tx) return value(tx, select) end)), 3)
end)

t.test("a fragment keeps a copy of its parameters", function(db)
  local params = { { 1, 2 }, ("x"):rep(100) }
  local fragment = pg.sql("cardinality(?::int[]) + length(?)", params)
  params[1][3], params[2] = 3, "y"
  collectgarbage()
  t.equal(value(db, "SELECT ? AS v", { fragment }), 102)
end)

t.test("a repeated name is one parameter, so GROUP BY sees one expression", function(db)
  local rows = t.ok(db:query("SELECT :key AS k, count(*) AS n FROM notes GROUP BY :key ORDER BY 1",
    { key = pg.sql("id % ?", { 2 }) }))
  t.equal(rows, { { k = 0, n = 1 }, { k = 1, n = 2 } })
end)

t.test("a piece never changes how its neighbours are read", function(db)
  t.equal(value(db, "SELECT 5-? AS v", { pg.sql "-1" }), 6)
  t.equal(value(db, "SELECT count(*) AS v FROM ? WHERE id = 1", { pg.sql "notes -- all of them" }), 1)
  t.equal(value(db, "SELECT count(*) AS v FROM notes WHERE?AND?", { pg.sql "true", pg.sql("id>?", { 1 }) }), 2)
  t.equal(value(db, "SELECT ?.? AS v FROM notes WHERE id = 1", { pg.sql '"notes"', pg.sql '"body"' }), "one")
  local has_key = pg.sql "doc ?? 'a'"
  t.equal(value(db, "SELECT count(*) AS v FROM notes WHERE ?", { has_key }), 1)
  t.equal(value(db, "SELECT count(*) AS v FROM notes WHERE ? AND id > ?", { has_key, 0 }), 1)
  t.equal(value(db, "SELECT ? AS v", { pg.join({ "a", "b" }, " || '?' || ") }), "a?b")
  t.equal(value(db, "SELECT ? AS v", { pg.join({ pg.sql "'{\"a\": 1}'::jsonb", "a" }, "??") }), true)
  for _, open in ipairs { "'one", '"one', "1 /* one", "$$one" } do
    t.contains(t.fails("invalid_parameter", db:query("SELECT ?, ?", { pg.sql(open), 1 })).message, "not closed")
  end
end)

t.test("no table passes for a fragment", function(db)
  local real = pg.sql "1"
  for _, fake in ipairs { { text = "1", sql = "1" }, setmetatable({ "1" }, getmetatable(real)) } do
    t.equal(value(db, "SELECT jsonb_typeof(?) IN ('object', 'array') AS v", { fake }), true)
    t.raises("must be a string", db.query, db, fake)
  end
  t.contains(t.fails("invalid_parameter", db:query("SELECT ?::jsonb", { { real } })).message, "a fragment")
  t.equal(pg.json_encode(real), false)
end)

t.test("a fragment's mistakes fail the call, and name the fragment", function(db)
  local function message(fragment)
    return t.fails("invalid_parameter", db:query("SELECT ?", { pg.sql("(?)", { fragment }) })).message
  end
  t.contains(message(pg.sql("1 + ?", { 1, 2 })), 'in "1 + ?": parameter 2 is surplus')
  t.contains(message(pg.sql(":a + :b", { a = 1 })), "parameter :b is missing")
  t.contains(message(pg.sql "1 + ?"), "no parameters")
  t.contains(message(pg.sql("? + :a", { a = 1 })), "have names")
  t.contains(message(pg.sql "1\0"), "NUL")
  t.contains(message(pg.sql("?::int", { print })), "a function")
  t.contains(message(pg.join({ 1, 2 }, " + ? + ")), "no parameters")
  t.contains(t.fails("invalid_parameter", db:query(pg.sql("SELECT ?", { 1 }), { 2 })).message, "already")
  t.equal(t.fails("invalid_parameter", db:batch { { "SELECT 1" }, pg.sql("SELECT ?", { pg.sql "?" }) }).index, 2)
  t.fails("invalid_parameter", db:transaction(function(tx)
    tx:execute "DELETE FROM notes"
    tx:query("SELECT ?", { pg.sql "?" })
  end))
  t.equal(t.sql "SELECT count(*) FROM notes", "3")
  t.raises("empty list", pg.join, {}, " AND ")
  t.raises("holes", pg.join, { 1, nil, 3 }, ", ")
  t.raises("must be a string", pg.sql, nil)
  t.raises("must be a table", pg.sql, "?", 5)
end)

t.test("depth has no limit, and what would be too large is refused", function(db)
  local deep = pg.sql("?::int", { 7 })
  for _ = 1, 100000 do
    deep = pg.sql("?", { deep })
  end
  t.equal(value(db, "SELECT ? AS v", { deep }), 7)
  for leaf, problem in pairs { [pg.sql("?", { 1 })] = "65535", [pg.sql "1"] = "1 GB" } do
    local doubled = leaf
    for _ = 1, 100 do
      doubled = pg.sql("? + ?", { doubled, doubled })
    end
    t.contains(t.fails("invalid_parameter", db:query("SELECT ?", { doubled })).message, problem)
  end
end)

t.test("tostring and on_query show the SQL that is sent, and no value", function()
  local seen
  local db = t.pool { on_query = function(call) seen = call.sql end }
  local select = pg.sql("SELECT ? WHERE ?", { pg.join { "secret", "b" }, pg.sql(":n > 0", { n = 1 }) })
  t.ok(db:query(select, nil, { positional = true }))
  t.equal({ seen, tostring(select) }, { "SELECT $1, $2 WHERE $3 > 0", "SELECT $1, $2 WHERE $3 > 0" })
end)

---- Random nestings. Each is an expression of type text, with the value that it must have. ----

local NASTY = { "?", "??", "$1", ":a", "'", '"', "\\", "--", "/*", "*/", "$$", ";", "é", "\n", " ", "x" }

local function nasty()
  local parts = {}
  for i = 1, math.random(0, 4) do
    parts[i] = NASTY[math.random(#NASTY)]
  end
  return table.concat(parts)
end

local function filler()
  local text = nasty()
  local choice = math.random(5)
  if choice == 1 then
    return "'" .. text:gsub("'", "''") .. "'", text
  elseif choice == 2 then
    return "$q$" .. text .. "x$q$", text .. "x"
  elseif choice == 3 then
    return "/* ? :a $1 ' */ ''", ""
  end
  return "'' -- ? :a $1 ' \n", ""
end

local function random_item(depth)
  if depth == 0 or math.random(4) == 1 then
    local text = nasty() .. "secret"
    return text, text
  end
  local style, params, values, pieces, expected = math.random(4), {}, {}, {}, {}
  for i = 1, math.random(4) do
    params[i], values[i] = random_item(depth - 1)
  end
  if style == 1 then
    return pg.sql("(?)", { pg.join(params, "||") }), table.concat(values)
  end
  local order, named = {}, {}
  for i = 1, #params do
    table.insert(order, style == 2 and i or math.random(#order + 1), i)
    named["p" .. i] = params[i]
  end
  if style > 2 then
    order[#order + 1] = math.random(#params)
  end
  for i, n in ipairs(order) do
    local text, filled = filler()
    pieces[i] = text .. "||" .. (style == 2 and "?" or style == 3 and ":p" .. n or "$" .. n)
    expected[i] = filled .. values[n]
  end
  local tail = math.random(3) == 1 and " -- '?" or ""
  return pg.sql(table.concat(pieces, "||") .. tail, style == 3 and named or params), table.concat(expected)
end

t.test("the server reads random nestings as they were meant, and sees no value in the SQL", function(db)
  for _ = 1, 400 do
    local item, expected = random_item(4)
    local row = t.ok(db:query_one("SELECT ?::text AS v, current_query() AS sent", { pg.sql("(?)", { item }) }))
    t.equal(row.v, expected)
    t.lacks(row.sent, "secret")
  end
end)
