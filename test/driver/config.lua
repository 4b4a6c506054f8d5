-- pg.pool: what it accepts, and how the keys reach the server.
local pg = require "pgev"
local t = require "support"

local SECRET = "s3cr3t-Pa55"

local function show(db, setting)
  return t.ok(db:query_one("SELECT current_setting(?) AS v", { setting })).v
end

t.sql(([[
  CREATE ROLE guarded LOGIN PASSWORD '%s';
  CREATE SCHEMA game;
  CREATE TABLE game.hidden AS SELECT 7 AS n]]):format(SECRET))
t.sql [[CREATE DATABASE "odd name's"]]
t.server:write("pg_hba.conf", "host all guarded 127.0.0.1/32 scram-sha-256\nhost all all 127.0.0.1/32 trust\n"
  .. "local all all trust\n")
t.server:restart()

t.test("a pool connects at its first call, not before", function()
  local proxy = t.proxy()
  local db = t.pool { url = proxy.url }
  pg.sleep(30)
  t.equal(proxy:stats().connections, 0)
  t.ok(db:ping())
  t.between(proxy:stats().connections, 1, 4)
end)

t.test("a pool is made from a URL, a connection string, or nothing", function()
  for _, config in ipairs { { t.server.url }, { "dbname=pgev port=" .. t.server.port }, {} } do
    local db <close> = pg.pool(config[1])
    t.equal(t.ok(db:query_one "SELECT inet_server_port() AS port"), { port = t.server.port })
  end
end)

t.test("keys win over the URL, and the URL over PG variables", function()
  t.setenv("PGAPPNAME", "from env")
  t.equal(show(t.pool(), "application_name"), "from env")
  local url = t.server.url .. "?application_name=from%20url"
  t.equal(show(t.pool { url = url }, "application_name"), "from url")
  t.equal(show(t.pool { url = url, application_name = "from key" }, "application_name"), "from key")
end)

t.test("a service file and a password file fill in unset keys", function()
  t.setenv("PGSERVICEFILE", t.shell.write(t.tmp .. "/services", "[game]\nuser=guarded\n"))
  t.setenv("PGPASSFILE", t.shell.write(t.tmp .. "/pgpass", "*:*:*:guarded:" .. SECRET .. "\n"))
  t.shell.run { "chmod", "600", t.tmp .. "/pgpass" }
  t.equal(t.ok(t.pool({ service = "game" }):query_one "SELECT current_user AS u"), { u = "guarded" })
end)

t.test("a host may be a socket folder", function()
  local db = t.pool { host = t.server.folder }
  t.equal(t.ok(db:query_one "SELECT inet_server_addr() IS NULL AS unix"), { unix = true })
end)

t.test("hosts and ports may be lists, tried in order", function()
  local proxy = t.proxy()
  proxy:refuse()
  t.ok(t.pool({ host = "127.0.0.1,127.0.0.1", port = proxy.port .. "," .. t.server.port }):ping())
end)

t.test("values are taken literally, whatever they contain", function()
  local db = t.pool { database = "odd name's", application_name = [[a' dbname='x\]] }
  t.equal(t.ok(db:query_one "SELECT current_database() AS d"), { d = "odd name's" })
  t.equal(show(db, "application_name"), [[a' dbname='x\]])
  t.fails("connection_failed", t.pool({ database = "dbname=pgev" }):ping())
end)

t.test("username and user are the same key", function()
  for _, key in ipairs { "username", "user" } do
    local db = t.pool { [key] = "guarded", password = SECRET }
    t.equal(t.ok(db:query_one "SELECT current_user AS u"), { u = "guarded" })
  end
end)

t.each_mode("a password function is asked at each connect", function()
  local asked = 0
  local db = t.pool { username = "guarded", pool_size = 1, password = function()
    asked = asked + 1
    return SECRET
  end }
  t.equal(asked, 0)
  t.ok(db:ping())
  t.equal(asked, 1)
  db:query "SELECT pg_terminate_backend(pg_backend_pid())"
  t.eventually(function() return db:ping() end)
  t.equal(asked, 2)
end)

t.test("a password function that raises fails the call, and says why", function()
  local db = t.pool { username = "guarded", password = function() error "the vault is sealed" end }
  local ok, err = db:ping()
  t.equal(ok, false)
  t.contains(tostring(err) .. table.concat(t.logs), "the vault is sealed")
end)

t.test("a password never shows", function()
  local wrong = "wrong-" .. SECRET
  local url = ("postgresql://guarded:%s@127.0.0.1:%d/pgev"):format(wrong, t.server.port)
  for _, config in ipairs { { url = url }, { username = "guarded", password = wrong } } do
    local db = t.pool(config)
    local err = t.fails("auth_failed", db:ping())
    t.equal(err.retryable, false)
    t.lacks(table.concat { tostring(err), err.message, tostring(db), pg.metrics(), table.concat(t.logs) }, SECRET)
  end
  for _, bad in ipairs {
    url .. "?nonsense=1",
    "postgresql://guarded:" .. SECRET .. "%zz@127.0.0.1/pgev",
    "postgresql://guarded:" .. SECRET .. "@[::1/pgev",
    "password=a " .. SECRET,
  } do
    t.lacks(t.raises("url", pg.pool, { url = bad }), SECRET)
  end
end)

t.test("an unknown key raises at the caller's line, and is named", function()
  local raised = t.raises("pool_sise", function()
    local db = pg.pool { pool_sise = 4 }
    return db
  end)
  t.contains(raised, "config.lua:")
  t.raises("", pg.pool, 5)
  t.raises("", pg.pool, { t.server.url })
end)

t.test("a value out of range raises and names its key; the bounds are accepted", function()
  local ranges = {
    pool_size = { 1, 256 },
    connect_timeout_ms = { 100, 60000 },
    query_timeout_ms = { 100, 300000 },
    call_timeout_ms = { 0, 300000 },
  }
  for key, range in pairs(ranges) do
    t.raises(key, t.pool, { [key] = range[1] - 1 })
    t.raises(key, t.pool, { [key] = range[2] + 1 })
    t.pool { [key] = range[1] }
    t.pool { [key] = range[2] }
  end
end)

t.test("a value of the wrong kind raises and names its key", function()
  local wrong = {
    pool_size = { 1.5, "many", true, {}, 0 / 0, math.maxinteger },
    acquire_timeout_ms = { -1 },
    idle_timeout_ms = { -1 },
    max_lifetime_ms = { -1 },
    statement_cache_size = { -1 },
    max_pending = { 0 },
    max_result_bytes = { -1 },
    async = { "sometimes" },
    pipeline = { "maybe" },
    pooler = { "pgbouncer" },
    settings = { "search_path=game", { search_path = {} } },
    decode = { { numeric = "decimal" } },
    log = { "stderr" },
    on_notice = { 1 },
    on_query = { true },
    host = { {}, "127.0.0.1\0x" },
    port = { "five", 65536 },
    sslmode = { "always" },
  }
  for key, values in pairs(wrong) do
    for _, value in ipairs(values) do
      local ok, raised = pcall(t.pool, { [key] = value })
      t.equal(ok, false, ("accepting %s = %s"):format(key, t.show(value)))
      t.contains(raised, key)
    end
  end
end)

t.test("numbers may be quoted, or whole floats, as in a config file", function()
  t.equal(t.pool({ pool_size = "3" }):stats().max_size, 3)
  t.equal(t.pool({ pool_size = 6 / 2 }):stats().max_size, 3)
  t.ok(t.pool({ port = t.server.port + 0.0 }):ping())
end)

t.test("budgets that nest log nothing, and equal ones log one warning", function()
  t.ok(t.pool({ query_timeout_ms = 4000, call_timeout_ms = 3999 }):ping())
  t.ok(t.pool({ query_timeout_ms = 4000 }):ping())
  t.ok(t.pool({ query_timeout_ms = 1000, call_timeout_ms = 1500 }):ping())
  t.ok(t.pool({ query_timeout_ms = 5000, call_timeout_ms = 5500 }):ping())
  t.equal(t.logs, {})
  t.ok(t.pool({ query_timeout_ms = 4000, call_timeout_ms = 4000 }):ping())
  t.logged "call_timeout_ms"
  t.equal(#t.logs, 1)
end)

t.each_mode("settings hold for every call", function()
  local odd = [[it's a "\ ? $1]]
  for _, pooler in ipairs { false, true } do
    local db = t.pool { pooler = pooler, settings = { search_path = "game", work_mem = 2048, ["app.odd"] = odd } }
    for _ = 1, 3 do
      t.equal(t.ok(db:query_one "SELECT n FROM hidden"), { n = 7 })
      t.equal(show(db, "work_mem"), "2MB")
      t.equal(show(db, "app.odd"), odd)
    end
  end
end)

t.test("a setting that the server refuses fails the call, and is named", function()
  local ok, err = t.pool({ settings = { no_such_setting = "1" } }):ping()
  t.equal(ok, false)
  t.contains(err, "no_such_setting")
end)

t.test("a database that does not exist is named", function()
  t.contains(t.fails("connection_failed", t.pool({ database = "absent" }):ping()), "absent")
end)

t.each_mode("on_notice gets the server's notices", function()
  local notices = {}
  local db = t.pool { on_notice = function(notice) notices[#notices + 1] = notice end }
  t.ok(db:execute "DO $$ BEGIN RAISE WARNING 'low on %', 'gold'; END $$")
  t.eventually(function() return notices[1] end)
  t.equal({ #notices, notices[1].message, notices[1].severity }, { 1, "low on gold", "WARNING" })
end)

t.each_mode("on_query sees each call, but never its parameters", function()
  local seen = {}
  local db = t.pool { on_query = function(event) seen[#seen + 1] = event end }
  local sql = "SELECT ?::text FROM generate_series(1, 3), pg_sleep(0.02)"
  t.ok(db:query(sql, { SECRET }))
  t.fails("syntax_error", db:query "SELEC 1")
  t.equal(#seen, 2)
  t.between(seen[1].ms, 20, math.huge)
  t.between(seen[1].wait_ms, 0, seen[1].ms)
  t.equal(seen[1],
    { sql = sql, ok = true, rows = 3, ms = seen[1].ms, wait_ms = seen[1].wait_ms, where = seen[1].where })
  t.equal({ seen[2].sql, seen[2].ok, seen[2].code }, { "SELEC 1", false, "syntax_error" })
end)

t.each_mode("a hook that raises is logged, and the call keeps its result", function()
  local function broken() error "a broken hook" end
  local db = t.pool { on_query = broken, on_notice = broken }
  t.ok(db:execute "DO $$ BEGIN RAISE WARNING 'x'; END $$")
  t.logged "a broken hook"
end)
