-- Budgets: the caller resumes, the server stops, and no late result reaches anyone.
local pg = require "pgev"
local t = require "support"

local function wait_until_server_is_idle()
  t.eventually(function()
    return t.sql "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'" == "0"
  end)
end

local function warm_pool(config)
  local db = t.pool(config)
  t.ok(db:query("SELECT 1", nil, { timeout_ms = 0 }))
  return db
end

local function times_out(ms, db, ...)
  local start = t.now()
  local err = t.fails("timeout", db:query(...))
  t.between(t.now() - start, ms - 1, ms + 3000, "the wait")
  t.equal(err.retryable, true)
  return err
end

t.before_each(function()
  t.sql "DROP TABLE IF EXISTS counter; CREATE TABLE counter AS SELECT 0 AS n"
end)

t.each_mode("the server stops a statement at query_timeout_ms, and nothing is applied", function()
  local db = warm_pool { query_timeout_ms = 150, call_timeout_ms = 20000 }
  local err = times_out(150, db, "UPDATE counter SET n = 1 FROM pg_sleep(60)")
  t.equal({ err.sqlstate, err.maybe_applied, db:stats().timeout_total }, { "57014", false, 1 })
  t.equal(t.sql "SELECT n FROM counter", "0")
end)

t.each_mode("at call_timeout_ms the caller resumes, and the statement is cancelled", function()
  local db = warm_pool { query_timeout_ms = 100000, call_timeout_ms = 200 }
  times_out(200, db, "SELECT pg_sleep(60)")
  wait_until_server_is_idle()
  t.between(db:stats().cancel_total, 1, 3)
end)

t.each_mode("timeout_ms replaces both budgets, for its call only", function()
  local db = warm_pool { pool_size = 1, query_timeout_ms = 100, call_timeout_ms = 100 }
  t.ok(db:query("SELECT pg_sleep(0.2)", nil, { timeout_ms = 20000 }))
  t.ok(db:query("SELECT pg_sleep(0.2)", nil, { timeout_ms = 0 }))
  times_out(100, db, "SELECT pg_sleep(60)")
  times_out(20, db, "SELECT pg_sleep(60)", nil, { timeout_ms = 20 })
  wait_until_server_is_idle()
end)

t.each_mode("a late result never reaches the next caller", function()
  local db = warm_pool { pool_size = 1 }
  for _ = 1, 3 do
    times_out(50, db, "SELECT 'A' v, pg_sleep(0.3)", nil, { timeout_ms = 50 })
    t.equal(t.ok(db:query_one "SELECT 'B' v"), { v = "B" })
  end
end)

t.test("late results are counted, and logged at a limited rate", function()
  local proxy = t.proxy()
  local db = warm_pool { url = proxy.url, pool_size = 1 }
  t.together(20, function() t.ok(db:query "SELECT 1") end)
  proxy:silence()
  t.together(20, function() times_out(50, db, "SELECT 1", nil, { timeout_ms = 50 }) end)
  proxy:resume()
  t.eventually(function() return db:stats().late_result_total > 0 end)
  t.equal(t.ok(db:query_one "SELECT 2 AS n"), { n = 2 })
  t.logged "late"
  t.between(#t.logs, 1, 3)
  t.equal(db:stats().timeout_total, 20)
end)

t.each_mode("a cancel that is delayed never hits the next caller", function()
  local proxy = t.proxy()
  local db = warm_pool { url = proxy.url, pool_size = 1, query_timeout_ms = 20000, call_timeout_ms = 100 }
  proxy:delay_cancel(300)
  times_out(100, db, "SELECT pg_sleep(0.15)")
  t.ok(db:query("SELECT pg_sleep(0.6)", nil, { timeout_ms = 20000 }))
end)

-- As the proxies of Neon, Supavisor and PgCat do.
t.each_mode("a cancel that is hung up on, and delivered later, never hits the next caller", function()
  local proxy = t.proxy()
  local db = warm_pool { url = proxy.url, pool_size = 1, query_timeout_ms = 20000, call_timeout_ms = 50 }
  proxy:detach_cancels()
  proxy:delay_cancel(150)
  for _ = 1, 3 do
    t.fails("timeout", db:query "SELECT pg_sleep(0.1)")
    t.ok(db:query("SELECT pg_sleep(0.25)", nil, { timeout_ms = 20000 }))
  end
  t.between(proxy:stats().cancels, 1, math.huge)
end)

t.each_mode("a write whose reply is lost is maybe_applied, and is applied once", function()
  local proxy = t.proxy()
  local db = warm_pool { url = proxy.url, pool_size = 1 }
  t.warm(db.execute, db, "UPDATE counter SET n = n + 1")
  proxy:drop_replies()
  t.equal(times_out(500, db, "UPDATE counter SET n = n + 1", nil, { timeout_ms = 500 }).maybe_applied, true)
  t.eventually(function() return db:ping() end)
  t.equal(t.sql "SELECT n FROM counter", "7")
end)

t.test("a call that times out in the queue is withdrawn", function()
  local db = warm_pool { pool_size = 1 }
  local results = t.together {
    function() t.ok(db:query("SELECT pg_sleep(0.5)", nil, { pipeline = false })) end,
    function() return times_out(30, db, "UPDATE counter SET n = 1", nil, { timeout_ms = 30 }) end,
  }
  t.equal(results[2][1].maybe_applied, false)
  t.ok(db:ping())
  t.equal(t.sql "SELECT n FROM counter", "0")
end)

t.test("an answer that arrived while the program was busy is not a timeout", function()
  local db = warm_pool { pool_size = 1 }
  t.together {
    function() t.ok(db:query("SELECT pg_sleep(0.05)", nil, { timeout_ms = 800 })) end,
    function()
      pg.sleep(20)
      t.sys.sleep(1000)
    end,
  }
end)

t.each_mode("a budget counts from the call, however long the program was busy before it", function()
  local db = warm_pool()
  t.sys.sleep(200)
  times_out(150, db, "SELECT pg_sleep(60)", nil, { timeout_ms = 150 })
  wait_until_server_is_idle()
end)

t.test("under random budgets each caller gets its own answer, and maybe_applied is true to the table", function()
  t.sql "CREATE TABLE written (id int)"
  local db, outcomes = warm_pool { pool_size = 2 }, {}
  t.together(16, function(caller)
    for id = caller * 100, caller * 100 + 39 do
      local slow = math.random(10) == 1
      local sql = "INSERT INTO written SELECT ?::int " .. (slow and "FROM pg_sleep(0.01)" or "") .. " RETURNING id"
      local ok, value = db:query_one(sql, { id }, { timeout_ms = math.random(40) })
      t.equal(ok and value.id or value.code, ok and id or "timeout")
      outcomes[id] = ok and "1" or not value.maybe_applied and "0" or "[01]"
    end
  end)
  t.ok(db:close())
  local counts = {}
  for id, count in t.sql("SELECT id, count(*) FROM written GROUP BY id"):gmatch "(%d+)|(%d+)" do
    counts[tonumber(id)] = count
  end
  for id, allowed in pairs(outcomes) do
    assert((counts[id] or "0"):find(allowed), ("row %d is there %s times, not %s"):format(id, counts[id], allowed))
  end
end)
