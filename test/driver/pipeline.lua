-- Calls never share each other's fate. test/pool/simulation shows that they share round trips.
local pg = require "pgev"
local t = require "support"

local READ = "SELECT n FROM cells WHERE id = ?"
local WRITE = "UPDATE cells SET n = n + 1 WHERE id = ?"

t.sql [[
  CREATE TABLE cells (id int PRIMARY KEY, n int);
  CREATE TABLE children (id int REFERENCES cells DEFERRABLE INITIALLY DEFERRED);
  CREATE ROLE tenant LOGIN;
  CREATE TABLE secrets AS SELECT 'ash' AS owner;
  ALTER TABLE secrets ENABLE ROW LEVEL SECURITY;
  CREATE POLICY own ON secrets USING (owner = current_setting('app.who', true));
  CREATE VIEW become_ash AS SELECT set_config('app.who', 'ash', true) AS who;
  CREATE FUNCTION bump(int) RETURNS int LANGUAGE sql AS 'UPDATE cells SET n = n + 1 WHERE id = $1 RETURNING n';
  CREATE VIEW bumping AS SELECT bump(1) AS n;
  GRANT SELECT ON secrets, become_ash, cells TO tenant]]

t.before_each(function()
  t.sql "TRUNCATE cells, children; INSERT INTO cells SELECT g, g FROM generate_series(1, 100) g"
end)

local function burst(db, sql, options)
  return t.together(100, function(id) return t.ok(db:query(sql, { id }, options)) end)
end

t.test("each write has a transaction of its own", function()
  local db = t.pool { pool_size = 1, query_timeout_ms = 60000, acquire_timeout_ms = 60000 }
  for round = 1, 4 do
    burst(db, WRITE)
    t.equal(t.sql("SELECT count(*), count(DISTINCT xmin::text) FROM cells WHERE n = id + " .. round), "100|100")
  end
end)

for name, given in pairs { ["a pool"] = { { pipeline = false } }, ["a call"] = { {}, { pipeline = false } } } do
  t.test(("with pipeline = false for %s, each call has one round trip, to itself"):format(name), function()
    local proxy, config, options = t.proxy(), given[1], given[2]
    config.url, config.pool_size, config.query_timeout_ms, config.acquire_timeout_ms = proxy.url, 1, 60000, 60000
    local db = t.pool(config)
    for _ = 1, 3 do
      burst(db, READ, options)
      t.settle(db)
    end
    proxy:clear()
    burst(db, READ, options)
    t.equal({ proxy:stats().round_trips, proxy:stats().syncs }, { 100, 100 })
  end)
end

t.test("reads that could see a neighbour share no transaction", function(db)
  for _ = 1, 3 do
    burst(db, READ .. " FOR UPDATE")
    t.equal(t.sql "SELECT count(DISTINCT xmax::text) FROM cells", "100")
    for _, column in ipairs { "gen_random_uuid()", "txid_current()" } do
      local seen = {}
      for _, result in ipairs(burst(t.pool { pool_size = 1 }, ("SELECT %s::text AS v, ?::int"):format(column))) do
        assert(not seen[result[1][1].v], "two calls saw one " .. column)
        seen[result[1][1].v] = true
      end
    end
  end
  local serializable = t.pool { settings = { default_transaction_isolation = "serializable" } }
  for _ = 1, 3 do
    burst(serializable, READ)
  end
  t.equal(serializable:stats().merged_total, 0)
end)

-- Runs the test on pools that pipeline, and on those that do not.
local function each_pool(name, body)
  local configs = { default = {}, unpipelined = { pipeline = false }, uncached = { statement_cache_size = 0 } }
  for label, config in pairs(configs) do
    t.test(("%s (%s)"):format(name, label), function()
      config.pool_size, config.query_timeout_ms, config.acquire_timeout_ms = 1, 60000, 60000
      body(t.pool(config), config)
    end)
  end
end

each_pool("one caller's error undoes no neighbour's write", function(db)
  for round = 1, 4 do
    local results = t.together {
      function() return db:execute("INSERT INTO children VALUES (?)", { 1 }) end,
      function() return db:query("SELECT 1 / ?::int", { 0 }) end,
      function() return db:execute("INSERT INTO children VALUES (?)", { 2 }) end,
    }
    t.equal({ results[1][1], results[2][2].sqlstate, results[3][1] }, { true, "22012", true })
    t.equal(t.sql "SELECT count(*) FROM children", tostring(2 * round))
  end
end)

each_pool("an error in a group goes to its owner alone", function(db)
  local sql = "SELECT 1000 / (n - ?) AS v FROM cells WHERE id = 50"
  for _ = 1, 3 do
    t.together(49, function(i) t.ok(db:query(sql, { i })) end)
  end
  t.together(100, function(i)
    local ok, value = db:query_one(sql, { i })
    t.equal(ok and value.v or value.sqlstate, i == 50 and "22012" or math.tointeger(math.modf(1000 / (50 - i))))
  end)
end)

each_pool("a write that fails at its commit gives the error, not its rows", function(db)
  for _ = 1, 3 do
    t.together(10, function(i)
      local ok, value = db:query_one("INSERT INTO children VALUES (?) RETURNING id", { i == 5 and 999 or i })
      t.equal(ok and value.id or value.code, i == 5 and "constraint_violation" or i)
    end)
  end
  t.equal(t.sql "SELECT count(*), max(id) FROM children", "27|10")
end)

each_pool("a setting made inside a view never shows a neighbour a secured row", function(_, config)
  config.username = "tenant"
  local db = t.pool(config)
  for _ = 1, 5 do
    t.together(40, function(i)
      local sql = i % 2 == 0 and "SELECT owner FROM secrets" or "SELECT who FROM become_ash"
      t.equal(t.ok(db:query(sql)), i % 2 == 0 and {} or { { who = "ash" } })
    end)
  end
end)

each_pool("a write hidden in a view is applied once, beside failing reads", function(db)
  for _ = 1, 5 do
    t.together(20, function(i)
      t.equal(db:query(i % 2 == 0 and "SELECT n FROM bumping" or "SELECT 1 / (n - n) FROM cells"), i % 2 == 0)
    end)
  end
  t.equal(t.sql "SELECT n FROM cells WHERE id = 1", "51")
end)

each_pool("a caller reads its own write", function(db)
  t.together(50, function(id)
    for round = 1, 10 do
      t.ok(db:execute(WRITE, { id }))
      t.equal(t.ok(db:query_one(READ, { id })), { n = id + round })
    end
  end)
end)

each_pool("a 20 MB result and a 20 MB parameter pass each other", function(db)
  local big = ("x"):rep(20000000)
  local function exchange(size)
    t.together {
      function() t.equal(#t.ok(db:query_one("SELECT repeat('x', ?) AS v", { size })).v, size) end,
      function() t.equal(t.ok(db:query_one("SELECT length(?) AS n", { big:sub(1, size) })).n, size) end,
    }
  end
  for _, size in ipairs { 1, 1, 1, #big } do
    exchange(size)
  end
end)

-- Holds a row lock on cell 1 until the returned function is called.
local function lock_cell()
  local locked, released = false, false
  local other = t.pool()
  pg.spawn(other.transaction, other, function(tx)
    locked = tx:query "SELECT FROM cells WHERE id = 1 FOR UPDATE"
    t.eventually(function() return released end, 60000)
  end, { idle_ms = 60000 })
  t.eventually(function() return locked end)
  local function release() released = true end
  t.defer(release)
  return release
end

for _, stalls in ipairs { 1, 6 } do
  t.test(("%d writes stalled on a lock hold up no other call, and each is applied once"):format(stalls), function()
    local db = t.pool { query_timeout_ms = 60000, acquire_timeout_ms = 60000 }
    for _ = 1, 3 do
      burst(db, WRITE)
      t.settle(db)
    end
    local release, working = lock_cell(), 30
    t.together(30 + stalls, function(caller)
      if caller > 30 then
        pg.sleep(2)
        return t.ok(db:execute(WRITE, { 1 }))
      end
      for _ = 1, 30 do
        t.ok(db:execute(WRITE, { caller + 1 }))
      end
      t.ok(db:query(READ, { 1 }))
      working = working - 1
      if working == 0 then
        t.eventually(function() return t.sql "SELECT count(*) FROM pg_locks WHERE NOT granted" ~= "0" end)
        release()
      end
    end)
    t.equal(t.sql "SELECT n - id - 3, count(*) FROM cells WHERE id <= 31 GROUP BY 1 ORDER BY 1",
      ("%d|1\n30|30"):format(stalls))
  end)
end

t.test("a statement that is usually quick gets its whole budget when it is not", function(db)
  local sql = "SELECT count(*) AS n FROM cells a, cells b, cells c, cells d WHERE a.id <= ? AND b.id <= 4"
  for _ = 1, 3 do
    t.together(20, function() t.ok(db:query(sql, { 0 })) end)
  end
  t.together(20, function(i)
    local size = i == 10 and 100 or 0
    t.equal(t.ok(db:query_one(sql, { size }, i == 10 and { timeout_ms = 60000 } or nil)), { n = size * 40000 })
  end)
end)
