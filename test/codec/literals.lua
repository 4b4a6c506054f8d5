-- A number or a boolean gives what the same literal would. The server, given that literal, is the judge.
local ask = require "codec.ask"
local pg = require "pgev"
local t = require "support"

t.sql [[
  CREATE TABLE players (uid int PRIMARY KEY, name text, gold int, bag jsonb, seen timestamptz, price money);
  INSERT INTO players VALUES (1, '5', 7, '["axe", "5"]'), (2, 'true', 9, '{"0": "key"}');
  CREATE FUNCTION kind(int) RETURNS text RETURN 'int';
  CREATE FUNCTION kind(text) RETURNS text RETURN 'text';
  CREATE FUNCTION kind(bool) RETURNS text RETURN 'bool']]

-- A placeholder that is written ?t can only be text.
local CASES = {
  { [['["x"]'::jsonb ->> ?]], 0 },
  { [['["x"]'::jsonb ->> ?]], "0" },
  { "bag - ?", 0 },
  { "bag[?]", 0 },
  { "greatest(?, ?)", 9, 10 },
  { "greatest(?, ?)", 9.5, 10 },
  { "greatest(?, ?)", "9", "10" },
  { "greatest(?, ?)", 9, "10" },
  { "greatest(?, ?)", pg.null, 1 << 40 },
  { "substring('abc' FROM ?)", 2 },
  { "substring('abc' FROM ?)", "b" },
  { "?", 44 },
  { "?", true },
  { "?", 1.5 },
  { "?", pg.number "12345678901234567890.5" },
  { "? < ?", 9, 10 },
  { "? + ?", 1, 2 },
  { "? IS NULL", 1 },
  { "ARRAY[?, ?]", 1, 2 },
  { "CASE WHEN gold > 1 THEN ? ELSE ? END", true, false },
  { "gold / ?", 2 },
  { "gold / ?", 2.0 },
  { "(gold + ?) / 2", 2.0 },
  { "gold * ?", 1.5 },
  { "abs(?)", -9007199254740993 },
  { "round(?)", 2.5 },
  { "date '2031-02-03' - ?", 7 },
  { "date '2031-02-03' + ?", 7 },
  { "(SELECT sum(n) FROM generate_series(?, ?) n)", 1, 4 },
  { "(SELECT max(n) FROM (VALUES (?), (?)) v (n))", 9, 10 },
  { "jsonb_build_object('n', ?, 'yes', ?)", 1, true },
  { "to_json(?)", 3.0 },
  { "kind(?)", 1 },
  { "kind(?)", false },
  { "kind(?)", "1" },
  { "name || ?", 3.0 },
  { "name = ?t", 5 },
  { "?t = name", true },
  { "name IN (?t, ?t)", 4, 5 },
  { "lower(?t)", 5 },
  { "?t || ?t", 1, 2 },
  { "coalesce(?t, ?t) = name", 5, 6 },
  { "CASE WHEN gold > 1 THEN ?t ELSE 'none' END", 5 },
  { "bag ->> ? = ?t", 1, 5 },
  { "bag ->> ? IN (?t, ?t)", 1, 4, 5 },
  { "replace(bag ->> ?, ?t, ?t)", 1, 5, 6 },
  { "lpad(?t, ? + ?, ?t) || greatest(?, ?)", 5, 1, 2, 0, 9, 10 },
  { "lpad(concat(?), 3, ?t) || lpad(to_json(?)::text, 3, ?t)", 5, 0, 6, 0 },
  { "'é€' || lower(?t) || (bag ->> ?)", 5, 0 },
}

local function as_literal(value, only_text)
  local text = value == pg.null and "NULL" or tostring(value)
  return (only_text or type(value) == "string") and "'" .. text .. "'" or text
end

-- Gives the SQL with placeholders, its parameters, and the SQL with literals.
local function spell(cases)
  local items, params, taken = {}, {}, 0
  for i, case in ipairs(cases) do
    items[i] = ("%s AS v%d"):format(case[1], i)
    table.move(case, 2, #case, #params + 1, params)
  end
  local sql = ("SELECT %s FROM players WHERE uid = 1"):format(table.concat(items, ", "))
  return sql:gsub("%?t", "?"), params, (sql:gsub("%?(t?)", function(only_text)
    taken = taken + 1
    return as_literal(params[taken], only_text ~= "")
  end))
end

local function check(db, cases)
  local sql, params, literal = spell(cases)
  t.equal(ask.row(db, sql, params), t.ok(db:query_one(literal)), literal)
end

local function check_all(db)
  for _, case in ipairs(CASES) do
    check(db, { case })
  end
end

t.each_mode("a number or a boolean means what the literal would, and is text where only text fits", check_all)

t.each_mode("the same in a transaction, whose work survives", function(db)
  t.ok(db:transaction(function(tx)
    t.ok(tx:execute "UPDATE players SET gold = gold + 1 WHERE uid = 2")
    check_all(tx)
    t.ok(tx:execute "UPDATE players SET gold = gold - 1 WHERE uid = 2")
  end))
  t.equal(t.sql "SELECT gold FROM players WHERE uid = 2", "9")
end)

t.each_mode("the same in a session whose names are its own, and in its own BEGIN", function(db)
  t.ok(db:connection(function(conn)
    t.ok(conn:execute "SET search_path = public")
    t.ok(conn:execute "BEGIN")
    check_all(conn)
    t.ok(conn:execute "COMMIT")
  end))
end)

t.each_mode("the same in a batch", function(db)
  local batch, literals = {}, {}
  for i = 1, 2 * #CASES do
    local sql, params, literal = spell { CASES[i % #CASES + 1] }
    batch[i], literals[i] = { sql, params }, { literal }
  end
  t.equal(t.ok(db:batch(batch)), t.ok(db:batch(literals)))
end)

t.each_mode("the same for random mixtures in one statement", function(db)
  for _ = 1, 40 do
    local cases = {}
    for i = 1, math.random(2, 5) do
      cases[i] = CASES[math.random(#CASES)]
    end
    check(db, cases)
  end
end)

t.test("the same when many callers meet a statement at once, with values of several kinds", function(db)
  t.together(300, function(i)
    check(db, { CASES[i % #CASES + 1] })
  end)
end)

t.each_mode("the same through names and cursors", function(db)
  t.equal(ask.value(db, "(SELECT name FROM players WHERE :uid IS NULL OR uid = :uid)", { uid = 2 }), "true")
  local cursor <close> = t.ok(db:cursor("SELECT greatest(?, ?) AS v, lower(?) AS w", { 9, 10, 5 }))
  t.equal(t.ok(cursor:fetch()), { { v = 10, w = "5" } })
end)

t.each_mode("a column still says what its value must be", function(db)
  local insert = "INSERT INTO players (uid, gold, seen, price, bag) VALUES (?, ?, ?, ?, jsonb_build_array(?))"
  t.fails("invalid_parameter", db:execute(insert, { 3, 1.5, 0, 1, 1 }))
  t.fails("invalid_parameter", db:execute("UPDATE players SET gold = gold + ?", { 1.5 }))
  t.ok(db:execute(insert, { 3, 2.0, 1798761101, 19.99, true }))
  t.equal(t.ok(db:query_one [[DELETE FROM players WHERE uid = 3
    RETURNING gold, extract(epoch FROM seen) AS seen, price::numeric, bag]]),
    { gold = 2, seen = 1798761101, price = 19.99, bag = { true } })
end)

t.each_mode("a number does not reach another type by way of its digits", function(db)
  for _ = 1, 2 do
    t.equal(t.fails("syntax_error", db:query("SELECT n::date FROM (VALUES (?)) v (n)", { 20310203 })).sqlstate, "42846")
  end
end)

t.each_mode("a mistake in the SQL is still reported, and is not remembered", function(db, mode)
  local sql = ("SELECT later_%s(?) AS v"):format(mode)
  t.contains(t.fails("syntax_error", db:query(sql, { 1 })).message, "later_")
  t.fails("syntax_error", db:transaction(function(tx)
    tx:query(sql, { 1 })
  end))
  t.sql(("CREATE FUNCTION later_%s(anyelement) RETURNS anyelement LANGUAGE sql AS 'SELECT $1'"):format(mode))
  t.equal(t.ok(db:query_one(sql, { 1 })), { v = 1 })
end)

t.test("the usual statements are described once, and no statement again", function()
  local proxy = t.proxy()
  local db = t.pool { url = proxy.url, pool_size = 1 }
  local function parses(sql, params)
    proxy:clear()
    t.ok(db:query(sql, params, { prepare = false }))
    return proxy:stats().parses
  end
  t.ok(db:ping())
  local logged = #t.server:log()
  for sql, params in pairs {
    ["SELECT FROM players WHERE name = ? AND uid > ? AND name NOT IN (?, ?) AND name LIKE ?"] = { 1, 2, 3, 4, 5 },
    ["UPDATE players SET name = ? WHERE uid = ?"] = { 1, 99 },
    ["INSERT INTO players (name, uid) VALUES (?, ?), (?, ?) ON CONFLICT DO NOTHING"] = { 1, 1, true, 2 },
  } do
    t.ok(db:query(sql, params))
  end
  t.lacks(t.server:log():sub(logged + 1), "ERROR")
  local sql = "SELECT lower(?), greatest(?, ?)"
  t.between(parses(sql, { 5, 9, 10 }), 3, 10)
  t.warm(db.query, db, sql, { 5, 9, 10 })
  t.equal(parses(sql, { 6, 1, 2 }), 1)
end)
