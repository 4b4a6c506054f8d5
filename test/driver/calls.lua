-- query, query_one and execute, with the same results in every mode.
local pg = require "pgev"
local t = require "support"

t.before_each(function()
  t.sql [[
    DROP TABLE IF EXISTS players;
    CREATE TABLE players (uid int PRIMARY KEY, nickname text, gold int8);
    INSERT INTO players VALUES (1, 'ash', 10), (2, 'birch', 20), (3, NULL, 30)]]
end)

-- A statement travels differently once the pool knows it.
local function check_row(db, sql, params, want)
  for _ = 1, 3 do
    t.equal(t.ok(db:query_one(sql, params)), want, sql)
  end
end

t.each_mode("query gives plain tables keyed by column, where NULL is absent", function(db)
  local rows = t.ok(db:query("SELECT uid, nickname FROM players WHERE uid > ? ORDER BY uid", { 1 }))
  t.equal(rows, { { uid = 2, nickname = "birch" }, { uid = 3 } })
  t.equal({ getmetatable(rows), getmetatable(rows[1]) }, {})
  t.equal(table.pack(db:query "SELECT * FROM players WHERE false"), { true, {}, n = 2 })
  t.equal(t.ok(db:query "SELECT FROM players"), { {}, {}, {} })
  t.equal(t.ok(db:query "UPDATE players SET gold = 0"), {})
end)

t.each_mode("query_one gives the first row, or true and nil", function(db)
  check_row(db, "SELECT uid FROM players ORDER BY uid DESC", nil, { uid = 3 })
  t.equal(table.pack(db:query_one("SELECT * FROM players WHERE uid = ?", { 9 })), { true, n = 2 })
end)

t.each_mode("execute gives the rows affected, also with RETURNING", function(db)
  t.equal(t.ok(db:execute("UPDATE players SET gold = gold + ? WHERE uid < ?", { 5, 3 })), { affected = 2 })
  t.equal(t.ok(db:execute "DELETE FROM players WHERE uid = 3 RETURNING *"), { affected = 1 })
  t.equal(t.ok(db:execute "INSERT INTO players SELECT 4 WHERE false"), { affected = 0 })
  t.equal(t.ok(db:execute "CREATE INDEX ON players (gold)"), { affected = 0 })
  t.equal(t.sql "SELECT count(*), sum(gold) FROM players", "2|40")
end)

t.each_mode("commands that refuse a transaction block run", function(db)
  for _ = 1, 2 do
    t.ok(db:execute "VACUUM players")
    t.ok(db:execute "CREATE INDEX CONCURRENTLY ON players (gold)")
  end
  t.ok(db:execute("VACUUM players", nil, { timeout_ms = 60000 }))
  t.ok(db:execute("CREATE INDEX CONCURRENTLY ON players (gold)", nil, { timeout_ms = 0 }))
  t.equal(t.sql "SELECT count(*) FROM pg_indexes WHERE tablename = 'players'", "4")
end)

t.each_mode("a trailing semicolon or comment is harmless, and empty SQL gives no rows", function(db)
  check_row(db, "SELECT ?::int AS v; -- done?", { 1 }, { v = 1 })
  t.equal(t.ok(db:query ""), {})
  t.equal(t.ok(db:query "-- nothing"), {})
end)

t.each_mode("placeholders follow PostgreSQL's token rules", function(db)
  check_row(db, [[SELECT '{"k":1}'::jsonb ?? ? v]], { "k" }, { v = true })
  check_row(db, "SELECT ?||'x' v", { "a" }, { v = "ax" })
  check_row(db, [[SELECT /* ? /* ? */ it's ? */ ?::int a, 'a''?' b, E'b\'?' c, 'c\' d, ?::int AS "d?"]], { 1, 2 },
    { a = 1, b = "a'?", c = "b'?", d = "c\\", ["d?"] = 2 })
  check_row(db, "SELECT $a$ ? $$ ? $a$ v, -- ?\r\n ?::int n", { 4 }, { v = " ? $$ ? ", n = 4 })
  check_row(db, "SELECT 1 LIMIT?", { 0 }, nil)
end)

t.each_mode("SQL that uses $1 is sent unchanged", function(db)
  check_row(db, [[SELECT '{"k":1}'::jsonb ? $2 AS has, $1::int + $1 AS n]], { 4, "k" }, { has = true, n = 8 })
end)

t.each_mode("with string keys, :name is a placeholder", function(db)
  check_row(db, "SELECT :n::int + :n AS sum, ':n' AS text, :b::bool AS b", { n = 4, b = false, spare = print },
    { sum = 8, text = ":n", b = false })
  check_row(db, "SELECT :n::int IS NULL AS v", { n = pg.null }, { v = true })
  check_row(db, "SELECT (ARRAY[5, 6, 7])[lo:hi] AS v FROM (SELECT ?::int lo, 3 hi) s", { 2 }, { v = { 6, 7 } })
end)

t.each_mode("the SQL gives the count, so a positional nil is NULL", function(db)
  local sql = "SELECT ?::int a, ?::int IS NULL b, ?::int IS NULL c"
  check_row(db, sql, { 1, nil, nil }, { a = 1, b = true, c = true })
  check_row(db, sql, { nil, pg.null, 3 }, { b = true, c = false })
  check_row(db, sql, {}, { b = true, c = true })
end)

t.each_mode("parameters that do not fit the SQL are refused, and nothing runs", function(db)
  local function refused(sql, params)
    local err = t.fails("invalid_parameter", db:execute("UPDATE players SET gold = " .. sql, params))
    t.equal({ err.retryable, err.maybe_applied }, { false, false })
    return err
  end
  refused("?", { 1, 2 })
  refused("?", { 1, nil, nil, 4 })
  refused("?", { [0] = 1 })
  refused("?", { [1 << 40] = 1 })
  refused("?", { gold = 1 })
  refused("?", { 1, gold = 1 })
  refused("?", nil)
  refused("$1", nil)
  refused("0", { 1 })
  t.contains(refused(":gold + :bonus", { gold = 1 }), "bonus")
  t.equal(t.sql "SELECT sum(gold) FROM players", "60")
end)

t.each_mode("a parameter never becomes SQL", function(db)
  local text = [['); DROP TABLE players; -- ? $1 :a \]]
  t.ok(db:execute("INSERT INTO players VALUES (?, ?)", { 9, text }))
  t.equal(t.sql "SELECT nickname FROM players WHERE uid = 9", text)
end)

t.each_mode("pg.ident makes any text an identifier", function(db)
  local name = [[a "b"; ? :c $1]]
  check_row(db, ("SELECT ?::int AS %s FROM %s"):format(pg.ident(name), pg.ident("public", "players")), { 1 },
    { [name] = 1 })
  t.raises("", pg.ident, "a\0b")
  t.raises("", pg.ident, "")
  t.raises("", pg.ident)
end)

t.each_mode("positional rows are sequences, with the names as a third result", function(db)
  local sql = "SELECT uid AS id, nickname AS id FROM players WHERE uid > 1 ORDER BY uid"
  local names = { "id", "id" }
  t.equal({ db:query(sql, nil, { positional = true }) }, { true, { { 2, "birch" }, { 3, pg.null } }, names })
  t.equal({ db:query_one(sql, nil, { positional = true }) }, { true, { 2, "birch" }, names })
  t.contains(t.fails("decode_failed", db:query(sql)), "positional")
end)

t.each_mode("a large result arrives whole and in order", function(db)
  local rows = t.ok(db:query("SELECT g FROM generate_series(1, ?::int) g", { 50000 }, { timeout_ms = 60000 }))
  t.equal(#rows, 50000)
  for i, row in ipairs(rows) do
    assert(row.g == i)
  end
end)

t.each_mode("a result past max_result_bytes fails, and the pool goes on", function()
  local db = t.pool { max_result_bytes = 1 << 20, pool_size = 1 }
  t.fails("result_too_large", db:query "SELECT repeat('x', 1000) FROM generate_series(1, 20000)")
  t.fails("result_too_large", db:query "SELECT repeat('x', 20000000)")
  t.equal(#t.ok(db:query_one "SELECT repeat('x', 500000) AS v").v, 500000)
end)

t.test("parameters are copied, deeply, before the call suspends", function(db)
  local params = { 1, { 2, 3 } }
  local results = t.together {
    function() return db:query_one("SELECT ?::int AS n, ?::int[] AS list", params) end,
    function() params[1], params[2][1] = 0, 0 end,
  }
  t.equal(results[1], { true, { n = 1, list = { 2, 3 } } })
end)

t.each_mode("misuse raises at the caller's line", function(db)
  local misuses = {
    { "SQL", nil },
    { "SQL", 42 },
    { "SQL", {} },
    { "param", "SELECT ?::int", 1 },
    { "opt", "SELECT 1", nil, 5 },
    { "timeout", "SELECT 1", nil, { timeout = 5 } },
    { "timeout_ms", "SELECT 1", nil, { timeout_ms = -1 } },
    { "timeout_ms", "SELECT 1", nil, { timeout_ms = "soon" } },
    { "timeout_ms", "SELECT 1", nil, { timeout_ms = 0 / 0 } },
  }
  for _, method in ipairs { "query", "query_one", "execute" } do
    for _, misuse in ipairs(misuses) do
      local raised = t.raises("calls.lua:", function()
        db[method](db, table.unpack(misuse, 2, 4))
      end)
      t.contains(tostring(raised):lower(), misuse[1]:lower())
    end
    t.raises("colon", db[method], "SELECT 1")
  end
end)

t.each_mode("SQL with a NUL in it is never cut short", function(db)
  local called, ok = pcall(db.execute, db, "DELETE FROM players\0 WHERE uid = 1")
  t.equal(called and ok, false)
  t.equal(t.sql "SELECT count(*) FROM players", "3")
end)
