-- An error speaks of what the user wrote, says what to write instead, and is about its own call.
local pg = require "pgev"
local t = require "support"

t.sql "CREATE TABLE players (uid int PRIMARY KEY, name text UNIQUE); INSERT INTO players VALUES (1, 'ash')"

t.each_mode("a message names the user's placeholder and the fix, which works", function(db)
  for _, case in ipairs {
    { "name IN (?)", { { "ash" } }, "parameter 1", "= ANY(?)", fixed = "name = ANY(?)" },
    { "uid NOT IN (:ids)", { ids = {} }, "parameter :ids", "<> ALL(:ids)", fixed = "uid <> ALL(:ids)" },
    { "uid > ? AND uid IN ?", { 0, { 1 } }, "parameter 2", "= ANY(?)", fixed = "uid > ? AND uid = ANY(?)" },
    { ":x IS NULL", { x = pg.null }, "parameter :x", ":x::text", fixed = ":x::text IS NULL" },
    { "uid = :a AND (:x IS NULL OR name = :x)", { a = 1, x = "ash" }, "parameter :x", ":x::text" },
    { "uid = ? AND concat(?) > ''", { 1, "a" }, "parameter 2", "?::text", fixed = "uid = ? AND concat(?::text) > ''" },
    { "now() - interval ? < now()", { "1 day" }, "parameter 1", "?::interval", fixed = "now() - ?::interval < now()" },
    { "'é' <> :a AND date :d < now()", { a = "", d = "2001-02-03" }, "parameter :d", ":d::date" },
    { "interval '? days' > '0'", { 2 }, "surplus", "? * interval '1 day'", fixed = "? * interval '1 day' > '0'" },
    { "name IS ?", { "ash" }, "parameter 1", "IS NOT DISTINCT FROM ?", fixed = "name IS NOT DISTINCT FROM ?" },
    { "EXISTS (TABLE ?)", { "players" }, "parameter 1", "pg.ident" },
    { "uid = :uid", nil, ":uid", "a table with that key" },
  } do
    local _, err = db:query("SELECT uid FROM players WHERE " .. case[1], case[2])
    t.contains(err.message, case[3])
    t.contains(err.message, case[4])
    t.lacks(err.message, "$")
    if case.fixed then
      t.equal(t.ok(db:query("SELECT uid FROM players WHERE " .. case.fixed, case[2])), { { uid = 1 } })
    end
  end
end)

t.each_mode("a value in the place of ORDER BY's column is refused, since it would sort nothing", function(db)
  for sql, params in pairs {
    ["SELECT name FROM players ORDER BY ?"] = { 1 },
    ["SELECT name FROM players WHERE uid > ? ORDER BY lower(name), ? DESC LIMIT 5"] = { 0, "uid" },
    ["SELECT (SELECT name FROM players ORDER BY :key) AS v"] = { key = "uid" },
  } do
    t.contains(t.fails("invalid_parameter", db:query(sql, params)).message, "pg.sql(pg.ident(name))")
  end
  t.ok(db:query("SELECT name FROM players ORDER BY ?", { pg.sql(pg.ident "uid") }))
  t.ok(db:execute([[SELECT (SELECT 1 ORDER BY 1), ?, rank() OVER (ORDER BY uid), ? FROM players
    ORDER BY ? = uid, coalesce(uid, ?), ? - uid LIMIT ? OFFSET ?]], { 1, 2, 3, 4, 5, 6, 7 }))
  t.ok(db:query("INSERT INTO players TABLE players ORDER BY 1 ON CONFLICT DO NOTHING RETURNING uid, ?", { 1 }))
end)

t.each_mode("the same in a batch, and for a fragment", function(db)
  local _, err = db:batch { { "SELECT 1" }, { "SELECT interval :d", { d = "1 day" } } }
  t.equal({ err.index, err.sql }, { 2, "SELECT interval :d" })
  t.contains(err.message, ":d::interval")
  _, err = db:query("SELECT FROM players WHERE ?", { pg.sql("name IN (?)", { { "ash" } }) })
  t.contains(err.message, "= ANY(?)")
end)

t.each_mode("a printed error shows where the call is, and the start of its SQL without its strings", function(db)
  local line = debug.getinfo(1, "l").currentline + 1
  local _, err = db:query(("/* why */ SELECT 'secret',\n    nope -- no\n  FROM players %s"):format(("AND 1 "):rep(99)))
  t.contains(tostring(err), "SELECT '...', nope FROM players AND 1")
  t.contains(tostring(err), "messages.lua:" .. line)
  t.between(#err.sql, 60, 70)
  t.equal(select(2, db:query("SELECT ?::int", { 1.5 })).sql, "SELECT ?::int")
  t.equal(select(2, db:query("SELECT pg_sleep(9)", nil, { timeout_ms = 20 })).sql, "SELECT pg_sleep(9)")
  t.equal(select(2, db:script "SELEC 1").sql, "SELEC 1")
end)

t.each_mode("a loop that retries in a failed transaction ends", function(db)
  local codes = {}
  local err = t.fails("constraint_violation", db:transaction(function(tx)
    repeat
      local _, failure = tx:execute("INSERT INTO players VALUES (2, ?)", { "ash" .. ("2"):rep(#codes) })
      codes[#codes + 1] = failure.code .. (failure.cause and ", " .. failure.cause.constraint or "")
    until failure.code ~= "constraint_violation" or #codes > 5
  end))
  t.equal(codes, { "constraint_violation", "transaction_rolled_back, players_name_key" })
  t.equal({ err.constraint, err.sql }, { "players_name_key", "INSERT INTO players VALUES (2, ?)" })
end)

t.test("a failure that no call had is given to the next one, and only to that", function(db)
  local tx <close> = t.ok(db:begin { idle_ms = 100 })
  t.logged "idle_ms"
  t.fails("timeout", tx:query "SELECT 1")
  t.equal(t.fails("transaction_rolled_back", tx:query "SELECT 2").cause.code, "timeout")
  t.fails("timeout", tx:commit())
end)

t.each_mode("a COMMIT that rolled back is a failure, however it is written", function(db)
  for _, commit in ipairs { "/* abort_stale */ COMMIT", "END -- not a rollback", "; commit work" } do
    for _, how in ipairs { "execute", "script" } do
      t.ok(db:connection(function(conn)
        t.ok(conn:execute "BEGIN")
        t.ok(conn:execute "INSERT INTO players VALUES (2, 'elm')")
        conn:query "SELECT 1 / 0"
        t.fails("transaction_rolled_back", conn[how](conn, commit))
        t.ok(conn:execute "BEGIN")
        t.ok(conn[how](conn, "/* commit */ ROLLBACK"))
      end))
    end
  end
  t.equal(t.sql "SELECT count(*) FROM players", "1")
end)

t.test("an encoding other than UTF-8 is refused, wherever it is given", function()
  for _, config in ipairs {
    { client_encoding = "LATIN1" },
    { settings = { Client_Encoding = "WIN1252" } },
    { url = "postgresql://127.0.0.1/game?client_encoding=auto" },
  } do
    t.raises("text is always sent and read as UTF-8", pg.pool, config)
  end
  t.ok(t.pool({ client_encoding = "utf-8", settings = { client_encoding = "UTF8" } }):ping())
end)

t.test("so is a setting that would change what the SQL's strings mean", function()
  t.raises("write E'...'", pg.pool, { settings = { standard_conforming_strings = false } })
  t.ok(t.pool({ settings = { standard_conforming_strings = "on" } }):ping())
end)

t.test("a URL of another kind is told its scheme", function()
  for url, advice in pairs {
    ["jdbc:postgresql://127.0.0.1/game?user=app&password=secret"] = "leave out jdbc:",
    ["postgresql+asyncpg://app:secret@127.0.0.1/game?ssl=require"] = "must be postgresql://",
    ["mysql://127.0.0.1/game"] = "must be postgresql://",
  } do
    local _, raised = pcall(pg.pool, url)
    t.contains(raised, advice)
    t.lacks(raised, "secret")
  end
end)

t.each_mode("a replication connection fails at once, and a refused port is logged at once", function()
  local err = t.fails("connection_failed", t.pool({ replication = "database" }):ping { timeout_ms = 0 })
  t.contains(err.message, "leave out the key 'replication'")

  local proxy = t.proxy()
  proxy:refuse()
  t.ok(t.pool({ url = proxy.url, log = function() proxy:forward() end }):ping())
end)
