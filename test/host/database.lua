local app = require "host.app"
local t = require "support"

t.test("a pool's methods take a colon or a dot", function()
  app.scenario({}, [[
    t.equal(t.ok(db:query_one("SELECT ?::int n", { 1 })), { n = 1 })
    t.equal(t.ok(db.query_one("SELECT ?::int n", { 2 })), { n = 2 })
    t.equal(t.ok(db.query_async("SELECT 3 n"):await()), { { n = 3 } })
    t.equal(t.ok(db.transaction(function(tx) return t.ok(tx:query_one "SELECT 4 n").n end)), 4)
    t.equal(t.ok(t.ok(db:transaction(function(tx)
      return tx.transaction(function(inner) return t.ok(inner.query_one "SELECT 5 n").n end)
    end))), 5)
    do
      local _, tx <close> = db.begin()
      t.equal(t.ok(tx.query_one "SELECT 6 n"), { n = 6 })
    end
    t.equal({ db.stats().max_size, db:transaction_level(), db.ping() }, { 4, 0, true })
    assert(db == shield.database.postgresql "game")
    t.contains(t.raises("SET", function() db.execute "SET work_mem = 1000" end), "tester.lua:")
  ]])
end)

t.test("the row mapper works on a binding's pool", function()
  t.sql "CREATE TABLE pets (id serial PRIMARY KEY, name text)"
  app.scenario({ { "echo", "function M.echo(x) return x end" } }, [[
    local pets = require("pgev.orm").schema(db, { pets = { primary_key = "id" } }):resultset "pets"
    t.ok(pets:create_async { name = "rex" }:await())
    t.equal(t.ok(shield.call("echo", "echo", t.ok(pets:find(1)):to_table())), { id = 1, name = "rex" })
  ]])
end)

t.test("fragments and insert work on a binding's pool, and min_size and slow_query_ms in its config", function()
  t.sql "CREATE TABLE toys (id int)"
  local output = app.scenario({ config = "min_size: 3, slow_query_ms: 100" }, [[
    t.equal(t.ok(db.insert("toys", { { id = 1 }, { id = 2 } })).affected, 2)
    t.equal(t.ok(db.query(pg.sql("SELECT id FROM toys WHERE ?", { pg.sql("id > ?", { 1 }) }))), { { id = 2 } })
    t.ok(db:query("SELECT pg_sleep(?)", { 0.15 }))
    while db:stats().size < 3 do shield.sleep(10) end
  ]])
  t.contains(output, "waiting for a connection: SELECT pg_sleep(?)")
end)

t.test("an unknown binding is module_unavailable", function()
  app.scenario({}, [[
    local none, err = shield.database.postgresql "main"
    t.equal({ none, err.code, err.binding }, { nil, "module_unavailable", "main" })
    t.equal(select(2, shield.database.postgresql()).code, "module_unavailable")
  ]])
end)

t.test("a service cannot close its pool", function()
  app.scenario({}, [[
    t.raises("host", db.close)
    t.ok(db:ping())
  ]])
end)

t.test("JSON and arrays are text until decode asks for tables", function()
  local read = [==[local row = t.ok(db:query_one "SELECT '[1]'::json j, '[2]'::jsonb b, ARRAY[3] a, 1.5 n") ]==]
  local function expect(config, row)
    app.scenario({ config = config }, read .. "t.equal(row, " .. row .. ")")
  end
  expect("decode: { numeric: text }", [[{ j = "[1]", b = "[2]", a = "{3}", n = "1.5" }]])
  expect("decode: { json: table }", [[{ j = { 1 }, b = { 2 }, a = "{3}", n = 1.5 }]])
  expect("decode: { jsonb: table, arrays: table }", [[{ j = "[1]", b = { 2 }, a = { 3 }, n = 1.5 }]])
end)

t.test("decode can give bytea and numeric as Shield's plugin does", function()
  app.scenario({ config = "decode: { bytea: text, numeric: float }" }, [[
    t.equal(t.ok(db:query_one "SELECT 'a'::bytea b, 2::numeric n"), { b = "\\x61", n = 2.0 })
  ]])
end)

t.test("a service answers and its timer fires while its own query is stuck", function(db)
  local tx = t.ok(db:begin { idle_ms = 60000 })
  t.ok(tx:query "SELECT pg_advisory_xact_lock(1)")
  local host = app.start {
    { "keeper", [[
      local beats = 0
      function M.on_init() shield.timer(5, function() beats = beats + 1 end) end
      function M.stuck() return db:query "SELECT pg_advisory_xact_lock(1)" end
      function M.quick() t.ok(db:ping()) return beats end
    ]] },
    { "tester", [[function M.on_init()
      local stuck = pg.async(shield.call_timeout, 60000, "keeper", "stuck")
      repeat until t.ok(shield.call("keeper", "quick")) > 20
      assert(not stuck:is_ready())
      print "answered"
      t.ok(t.ok(stuck:await()))
      finish()
    end]] },
  }
  host:wait_for "answered"
  t.ok(tx:commit())
  host:expect(0)
end)

t.test("all services share the pool's connections", function()
  local worker = [[function M.pid() return t.ok(db:query_one "SELECT pg_backend_pid() p").p end]]
  app.scenario({ { "worker", worker, "instances: 3" }, config = "pool_size: 1" }, [[
    local pid = t.ok(shield.call("worker.1", "pid"))
    t.equal({ t.ok(shield.call("worker.2", "pid")), t.ok(shield.call("worker.3", "pid")) }, { pid, pid })
  ]])
end)

t.test("an unreachable required instance stops the start", function()
  local proxy = t.proxy()
  proxy:refuse()
  local output = app.start({ { "a", "print 'loaded'" }, config = "port: " .. proxy.port, acquire_ms = 500 }):expect(1)
  t.contains(output, "app.yaml: plugins.instances[1]: cannot reach 'main'")
  t.lacks(output, "loaded")
end)

t.test("an unreachable optional instance connects later", function()
  local proxy = t.proxy()
  proxy:refuse()
  local host = app.start {
    { "a", [[function M.on_init()
      print(select(2, db:query("SELECT 1", nil, { timeout_ms = 1000 })).code)
      repeat shield.sleep(20) until db:ping()
      finish()
    end]] },
    config = "port: " .. proxy.port,
    required = false,
  }
  host:wait_for "connection_failed"
  proxy:forward()
  host:expect(0)
end)

t.test("a password that looks like a number, a boolean or a variable is sent as written", function()
  local server = t.new_server()
  server:write("pg_hba.conf", "host all pgev 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n")
  server:reload()
  server:sql "CREATE ROLE app LOGIN"
  local function log_in(written)
    local folder = app.folder { ["app.yaml"] = ([[
plugins:
  instances:
    - id: main
      config:
        port: %d
        database: pgev
        user: app
        password: %s
]]):format(server.port, written) }
    return t.shell.try { app.program, folder .. "/app.yaml" }
  end
  for written, password in pairs { ["007"] = "007", ["1.50"] = "1.50", ["no"] = "no", ["a$$${b}"] = "a$${b}" } do
    server:sql(("ALTER ROLE app PASSWORD '%s'"):format(password))
    t.equal((log_in(written)), 0, written)
  end
  local status, output = log_in "hunter2"
  t.equal(status, 1)
  t.contains(output, "password authentication failed")
  t.lacks(output, "hunter2")
end)

t.test("ORM rows cross services as plain tables, and a result set does not", function()
  t.sql [[CREATE TABLE heroes (id int PRIMARY KEY, name text); INSERT INTO heroes VALUES (1, 'Ada');
    CREATE TABLE mounts (id int PRIMARY KEY, hero int); INSERT INTO mounts VALUES (7, 1)]]
  app.scenario({ { "store", [[
    local heroes = require("pgev.orm").schema(db, {
      heroes = { primary_key = "id", has_many = { mounts = { table = "mounts", key = "hero" } } },
      mounts = { primary_key = "id" },
    }):resultset "heroes"
    function M.all() return t.ok(heroes:search(nil, { prefetch = "mounts" }):all()) end
    function M.set() return heroes end
  ]] } }, [[
    local rows = t.ok(shield.call("store", "all"))
    t.equal(rows, { { id = 1, name = "Ada", mounts = { { id = 7, hero = 1 } } } })
    assert(not getmetatable(rows[1]) and not getmetatable(rows[1].mounts[1]))
    t.fails("encode_failed", shield.call("store", "set"))
  ]])
end)

t.test("a service that clears package.loaded can still query and send pgev's values", function()
  app.scenario({ { "echo", "function M.echo(...) return ... end" } }, [[
    for name in pairs(package.loaded) do package.loaded[name] = nil end
    t.equal(t.ok(shield.call("echo", "echo", pg.null)), pg.null)
    assert(require "pgev" == pg)
    t.ok(db:transaction(function(tx) return tx:query_async("SELECT 1"):await() end))
  ]])
end)

for spelling, shares in pairs { ["true"] = true, yes = true, ["'on'"] = true, ["false"] = false } do
  t.test("group_commit: " .. spelling .. " reaches the pool, and order_key its calls", function()
    t.sql "DROP TABLE IF EXISTS coins; CREATE TABLE coins (id serial, n int)"
    app.scenario({ config = "group_commit: " .. spelling }, [[
      for _ = 1, 20 do
        local futures = {}
        for n = 1, 50 do futures[n] = db.execute_async("INSERT INTO coins (n) VALUES (?)", { 0 }) end
        t.ok(pg.all(futures):await())
      end
      for n = 1, 9 do db.execute_async("INSERT INTO coins (n) VALUES (?)", { n }, { order_key = "ada" }) end
    ]])
    t.equal(t.sql "SELECT count(DISTINCT xmin::text) < count(*) FROM coins", shares and "t" or "f")
    t.equal(t.sql "SELECT string_agg(n::text, '' ORDER BY id) FROM coins WHERE n > 0", "123456789")
  end)
end
