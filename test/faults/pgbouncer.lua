-- pgev with its default settings behind PgBouncer, whose one server connection all clients share.
local kit = require "faults.kit"
local pg = require "pgev"
local t = require "support"

t.sql "CREATE TABLE debits (id int); CREATE SCHEMA game; CREATE TYPE mood AS ENUM ('calm', 'cross')"
for _, setting in ipairs { "DateStyle = 'SQL, DMY'", "extra_float_digits = 0", "bytea_output = escape" } do
  t.sql("ALTER DATABASE pgev SET " .. setting)
end

local SESSION = [[SELECT string_agg(name || '=' || setting, ' ' ORDER BY name),
  (SELECT count(*) FROM pg_prepared_statements), (SELECT count(*) FROM pg_listening_channels())
  FROM pg_settings]]

local function psql(bouncer, sql)
  return t.shell.run { t.shell.env "PGEV_PG_BIN" .. "/psql", "-XAtq", "-p", bouncer.port, "-c", sql }
end

local function in_both_modes(name, server_connections, body)
  for _, mode in ipairs { "transaction", "session" } do
    t.test(("%s (%s mode)"):format(name, mode), function()
      t.sql "TRUNCATE debits"
      -- In session mode each client keeps a server connection.
      local size = mode == "session" and 20 or server_connections
      body(kit.bouncer { "pool_mode = " .. mode, "default_pool_size = " .. size }, mode)
    end)
  end
end

in_both_modes("each client gets its own results", 1, function(bouncer)
  local pools = { A = t.pool { port = bouncer.port }, B = t.pool { port = bouncer.port } }
  t.together(40, function(worker)
    local letter = worker % 2 == 0 and "A" or "B"
    for i = 1, 20 do
      t.equal(kit.value(pools[letter], ("SELECT '%s' v"):format(letter)), letter)
      t.equal(kit.value(pools[letter], ("SELECT '%s' || ?::int v"):format(letter), { i }), letter .. i)
    end
  end)
end)

in_both_modes("values ignore the server's formats", 2, function(bouncer)
  local db = t.pool { port = bouncer.port }
  local function check(on)
    t.equal(t.ok(on:query_one("SELECT '2031-02-03'::date d, ?::float8 f, ?::bytea b, ?::mood[] m",
      { 0.1 + 0.2, "\0\255", { "cross" } })), { d = "2031-02-03", f = 0.1 + 0.2, b = "\0\255", m = { "cross" } })
  end
  check(db)
  t.ok(db:transaction(check))
  local cursor <close> = t.ok(db:cursor "SELECT '2031-02-03'::date d, 0.1::float8 + 0.2 f")
  t.equal(t.ok(cursor:fetch()), { { d = "2031-02-03", f = 0.1 + 0.2 } })
  local copied = {}
  t.ok(db:copy_to("COPY (SELECT 0.1::float8 + 0.2) TO STDOUT", function(chunk)
    copied[#copied + 1] = chunk
  end))
  t.equal(table.concat(copied), "0.30000000000000004\n")
end)

in_both_modes("every kind of write lands once", 2, function(bouncer)
  local db = t.pool { port = bouncer.port }
  local INSERT = "INSERT INTO debits VALUES (?)"
  t.together(20, function(worker)
    local id = worker * 10
    t.ok(db:execute(INSERT, { id }))
    t.ok(db:batch { { INSERT, { id + 1 } }, { "SELECT 1" } })
    t.ok(db:execute_many(INSERT, { { id + 2 }, { id + 3 } }))
    t.ok(db:copy_rows("debits", { "id" }, { { id + 4 } }))
    t.ok(db:script(("SELECT 1; INSERT INTO debits VALUES (%d)"):format(id + 5)))
    t.ok(db:transaction(function(tx)
      tx:execute(INSERT, { id + 6 })
    end))
    t.fails("db_query_failed", db:batch { { INSERT, { id + 7 } }, { "SELECT 1 / 0" } })
  end)
  t.equal(t.sql "SELECT count(*), count(DISTINCT id) FROM debits", "140|140")
  t.ok(db:execute "VACUUM debits")
end)

in_both_modes("a timeout stops the statement on the server", 1, function(bouncer)
  local db = t.pool { port = bouncer.port, query_timeout_ms = 300 }
  t.ok(db:query("SELECT 1", nil, { timeout_ms = 20000 }))
  t.fails("timeout", kit.within(800, db.query, db, "SELECT pg_sleep(100)"))
  kit.until_sleepers(0)
  t.fails("timeout", kit.within(1600, db.transaction, db, function(tx)
    tx:query "SELECT pg_sleep(100)"
  end))
  kit.until_sleepers(0)
  t.fails("timeout", db:script("SELECT pg_sleep(100)", { timeout_ms = 200 }))
  kit.until_sleepers(0)
  t.ok(db:query("SELECT pg_sleep(0.4)", nil, { timeout_ms = 20000 }))
end)

in_both_modes("a cancel stops the statement on the server", 1, function(bouncer)
  local db = t.pool { port = bouncer.port, query_timeout_ms = 100000 }
  local future = db:query_async "SELECT pg_sleep(100)"
  kit.until_sleepers(1)
  future:cancel()
  kit.until_sleepers(0)
  t.ok(db:ping())
end)

in_both_modes("no setting reaches another client", 1, function(bouncer)
  local before = psql(bouncer, SESSION)
  local db = t.pool { port = bouncer.port, settings = { search_path = "game" } }
  local function leaves_nothing(label, ...)
    t.ok(...)
    t.eventually(function()
      return db:stats().in_use == 0
    end)
    assert(psql(bouncer, SESSION) == before, label .. " left something behind")
  end
  t.equal(kit.value(db, "SELECT current_schema()::text v"), "game")
  leaves_nothing("timeout_ms", db:query("SELECT ?::int", { 1 }, { timeout_ms = 7777 }))
  leaves_nothing("a transaction", db:transaction(function(tx)
    t.equal(kit.value(tx, "SELECT current_schema()::text v"), "game")
  end))
  leaves_nothing("a script", db:script "CREATE TABLE scripted (); DROP TABLE game.scripted")
end)

t.test("settings do not take a transaction's snapshot ahead of its LOCK TABLE", function()
  t.sql [[CREATE SCHEMA "We,ird"; CREATE TABLE "We,ird".vault (id int)]]
  local bouncer = kit.bouncer { "pool_mode = transaction" }
  local db, rival = t.pool { port = bouncer.port, settings = { search_path = 'Game, "We,ird"' } }, t.pool()
  t.together {
    function()
      t.ok(rival:transaction(function(tx)
        t.ok(tx:execute [[INSERT INTO "We,ird".vault VALUES (1)]])
        kit.until_sql("SELECT count(*) FROM pg_locks WHERE NOT granted", "1")
      end, { idle_ms = 60000 }))
    end,
    function()
      kit.until_sql("SELECT count(*) FROM pg_locks WHERE relation = '\"We,ird\".vault'::regclass", "1")
      t.ok(db:transaction(function(tx)
        t.ok(tx:execute "LOCK TABLE vault")
        t.equal(kit.value(tx, "SELECT count(*) v FROM vault"), 1)
        t.equal(kit.value(tx, "SELECT current_schemas(false)::text[] v"), { "game", "We,ird" })
      end, { isolation = "repeatable read" }))
    end,
  }
end)

t.test("session state is refused, or cleared before another client can see it", function()
  local bouncer = kit.bouncer { "pool_mode = transaction", "default_pool_size = 1" }
  local before = psql(bouncer, SESSION)
  local db, other = t.pool { port = bouncer.port }, t.pool { port = bouncer.port }
  t.ok(db:ping())
  for label, attempt in pairs {
    ["SET in a transaction"] = function()
      return db:transaction(function(tx)
        tx:execute "SET work_mem = '77MB'"
      end)
    end,
    set_config = function()
      return db:query "SELECT set_config('work_mem', '77MB', false)"
    end,
    ["SET in a script"] = function()
      return db:script "SET work_mem = '77MB'; SELECT 1"
    end,
  } do
    local watching = true
    t.together {
      function()
        while watching do
          assert(kit.value(other, "SELECT current_setting('work_mem') v") ~= "77MB", label .. " leaked")
        end
      end,
      function()
        pcall(attempt)
        pg.sleep(50)
        watching = false
      end,
    }
  end
  t.equal(psql(bouncer, SESSION), before)
end)

-- The contract lets a refusal be a raise or an error.
local function refusal(...)
  local returned, ok, err = pcall(...)
  assert(not returned or not ok, "it was allowed")
  return tostring(returned and err or ok)
end

in_both_modes("connection is refused, and listen needs listen_url", 2, function(bouncer)
  local db = t.pool { port = bouncer.port }
  t.contains(refusal(db.connection, db, function() end), "pooler")
  db = t.pool { port = bouncer.port }
  t.contains(refusal(db.listen, db, "news"), "listen_url")
end)

in_both_modes("with listen_url every notification arrives, in order", 2, function(bouncer)
  local db = t.pool { port = bouncer.port, listen_url = t.server.url }
  local sub = t.ok(db:listen "news")
  for i = 1, 100 do
    t.ok(db:notify("news", tostring(i)))
  end
  for i = 1, 100 do
    t.equal(t.ok(sub:wait(20000)), tostring(i))
  end
  sub:close()
end)

t.test("pooler = false gives a session-mode client its session", function()
  local db = t.pool { port = kit.bouncer { "pool_mode = session" }.port, pooler = false }
  t.equal(kit.value(db, "SELECT 0.1::float8 + 0.2 v"), 0.1 + 0.2)
  t.ok(db:connection(function(conn)
    t.ok(conn:execute "CREATE TEMP TABLE mine ()")
    t.ok(conn:query "SELECT * FROM mine")
  end))
  local sub = t.ok(db:listen "news")
  t.ok(db:notify("news", "hello"))
  t.equal(t.ok(sub:wait(20000)), "hello")
  sub:close()
end)

t.test("a wrong password is auth_failed", function()
  local bouncer = kit.bouncer { "auth_type = scram-sha-256" }
  t.ok(t.pool { port = bouncer.port, password = "secret" }:ping())
  t.fails("auth_failed", t.pool { port = bouncer.port, password = "wrong" }:ping())
end)

t.test("a connection that closes at work does not hang up on its cancel request", function()
  local proxy = t.proxy(kit.bouncer { "pool_mode = transaction" })
  local descriptors = t.sys.descriptors()
  local db = t.pool { port = proxy.port, pool_size = 1, query_timeout_ms = 60000 }
  local sleeper = db:query_async "SELECT pg_sleep(3)"
  kit.until_sleepers(1)
  proxy:delay_cancel(1500)
  db:close(0)
  t.equal((sleeper:await()), false)
  pg.sleep(20)
  t.equal(t.sys.descriptors(), descriptors + 1)
  t.eventually(function() return t.sys.descriptors() == descriptors end)
end)
