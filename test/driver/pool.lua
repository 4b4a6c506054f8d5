-- A pool's size, queue, retirement, statistics and end.
local pg = require "pgev"
local t = require "support"

local function backends(name)
  return tonumber(t.sql(("SELECT count(*) FROM pg_stat_activity WHERE application_name = '%s'"):format(name)))
end

local function wait_until_gone(name)
  t.eventually(function() return backends(name) == 0 end)
end

local function pid(db)
  return t.ok(db:query_one "SELECT pg_backend_pid() AS pid").pid
end

-- Starts a call in the background, and gives the table that will hold its results.
local function start(db, ...)
  local results = {}
  pg.spawn(function(...)
    results[1], results[2] = db:query(...)
  end, ...)
  return results
end

local function occupy(db, seconds)
  local results = start(db, "SELECT pg_sleep(?)", { seconds }, { timeout_ms = 0 })
  t.eventually(function()
    return results[1] or t.sql "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'" ~= "0"
  end)
  return results
end

t.before_each(function()
  t.sql "SELECT pg_terminate_backend(pid, 20000) FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
end)

t.sql "CREATE TABLE log (id serial, n int)"

t.test("a pool grows to pool_size under load, and no further", function()
  local db, pids = t.pool { pool_size = 3, application_name = "grows" }, {}
  t.together(30, function()
    pids[t.ok(db:query_one "SELECT pg_backend_pid() AS pid, pg_sleep(0.06)").pid] = true
  end)
  local count = 0
  for _ in pairs(pids) do
    count = count + 1
  end
  t.equal({ count, backends "grows", db:stats().create_total }, { 3, 3, 3 })
end)

t.test("waiting calls run first in, first out", function()
  local db = t.pool { pool_size = 1, pipeline = false }
  t.together(50, function(i)
    t.ok(db:execute("INSERT INTO log (n) VALUES (?)", { i }))
  end)
  t.equal(t.sql "SELECT count(*) FROM log WHERE id = n", "50")
end)

t.test("one call past max_pending gets pool_exhausted, and the others run", function()
  local db = t.pool { pool_size = 1, max_pending = 5 }
  local results = t.together(6, function() return db:query "SELECT 1" end)
  for i = 1, 5 do
    t.ok(results[i][1])
  end
  local err = t.fails("pool_exhausted", table.unpack(results[6]))
  t.equal({ err.retryable, err.maybe_applied }, { true, false })
  t.contains(err, "max_pending")
end)

t.test("a call that gets no connection within acquire_timeout_ms gets pool_exhausted, and never runs", function()
  local db = t.pool { pool_size = 1, acquire_timeout_ms = 500 }
  t.eventually(function() return db:ping() end)
  local before = db:stats().acquire_timeout_total
  occupy(db, 30)
  t.equal(t.fails("pool_exhausted", db:execute "INSERT INTO log (n) VALUES (-1)").maybe_applied, false)
  t.equal(db:stats().acquire_timeout_total, before + 1)
  db:close(1)
  t.equal(t.sql "SELECT count(*) FROM log WHERE n = -1", "0")
end)

t.test("an idle connection is retired after idle_timeout_ms", function()
  local db = t.pool { idle_timeout_ms = 100, application_name = "idles" }
  t.ok(db:ping())
  wait_until_gone "idles"
  local stats = db:stats()
  t.equal({ stats.size, stats.eviction_total, stats.destroy_total }, { 0, stats.create_total, stats.create_total })
  t.ok(db:ping())
end)

t.each_mode("a busy connection is retired after max_lifetime_ms, and no call fails", function()
  local db = t.pool { pool_size = 1, max_lifetime_ms = 100 }
  local first = pid(db)
  t.eventually(function() return pid(db) ~= first end)
end)

t.test("max_lifetime_ms holds under calls that always overlap", function()
  local db = t.pool { pool_size = 1, max_lifetime_ms = 100 }
  local deadline = t.now() + 20000
  t.together(16, function()
    while db:stats().create_total < 3 do
      t.ok(db:query "SELECT 1")
      assert(t.now() < deadline, "the connection was never retired")
    end
  end)
end)

t.test("0 never retires a connection", function()
  local db = t.pool { pool_size = 1, idle_timeout_ms = 0, max_lifetime_ms = 0 }
  local first = pid(db)
  pg.sleep(150)
  t.equal(pid(db), first)
end)

t.test("stats follow the pool's work", function()
  local db = t.pool { pool_size = 1 }
  local zeros = { max_size = 1 }
  for key in ([[size idle in_use waiters pending_async holding acquire_total acquire_timeout_total create_total
    destroy_total eviction_total health_check_failures_total last_error_epoch_ms timeout_total late_result_total
    cancel_total rerun_total streams stream_lag_ms change_total merged_total group_commit_total
    statement_miss_total withdrawn_total]]):gmatch "%S+" do
    zeros[key] = 0
  end
  t.equal(db:stats(), zeros)

  occupy(db, 30)
  local queued = { start(db, "SELECT 1"), start(db, "SELECT 2") }
  local s = db:stats()
  t.equal({ s.size, s.idle, s.in_use, s.waiters, s.pending_async }, { 1, 0, 1, 2, 3 })

  t.sql "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
  t.eventually(function() return queued[1][1] and queued[2][1] end)
  s = db:stats()
  t.equal({ s.size, s.idle, s.in_use, s.waiters, s.pending_async }, { 1, 1, 0, 0, 0 })
  t.equal({ s.acquire_total, s.create_total, s.destroy_total }, { 3, 2, 1 })
  t.between(s.last_error_epoch_ms / 1000, os.time() - 100, os.time() + 2)
end)

t.test("metrics count each pool's calls, and promtool accepts them", function()
  local db = t.pool { name = 'a "b"\\\n' }
  t.pool { name = "twin" }
  t.pool { name = "twin" }
  t.together(3, function() t.ok(db:query "SELECT 1") end)
  local text, label = pg.metrics(), [[pool="a \"b\"\\\n"]]
  t.contains(text, "pgev_pool_acquire_total{" .. label .. "} 3\n")
  t.contains(text, "pgev_call_duration_seconds_count{" .. label .. "} 3\n")
  t.contains(text, "pgev_call_duration_seconds_bucket{" .. label .. ',le="+Inf"} 3\n')
  local series = {}
  for name in text:gmatch "\n(pgev[^\n]*}) " do
    t.equal(series[name], nil, "an earlier " .. name)
    series[name] = true
  end
  -- Status 3 is advice on naming; a text that cannot be parsed gives 1.
  local status, output = t.shell.try("promtool check metrics <" .. t.shell.write(t.tmp .. "/metrics", text))
  assert(status == 0 or status == 3, output)
end)

t.test("close waits for accepted calls, and refuses new ones", function()
  local db = t.pool { pool_size = 1, application_name = "closes" }
  local accepted = { start(db, "SELECT pg_sleep(0.1)"), start(db, "SELECT 2 AS n") }
  local results = t.together {
    function() return db:close() end,
    function() return db:query "SELECT 3" end,
  }
  t.equal(results[1], { true })
  t.equal(t.fails("closed", table.unpack(results[2])).maybe_applied, false)
  t.equal({ accepted[1][1], accepted[2] }, { true, { true, { { n = 2 } } } })
  wait_until_gone "closes"
end)

t.each_mode("close may be repeated, on a used pool or an unused one", function(db)
  t.ok(t.pool():close())
  t.ok(db:ping())
  t.ok(db:close())
  t.ok(db:close())
  t.fails("closed", db:ping())
  t.equal(db:stats().size, 0)
end)

t.test("close fails if its time runs out, and tells each dropped call whether it was sent", function()
  local db = t.pool { pool_size = 1, application_name = "drops" }
  local running, queued = occupy(db, 60), start(db, "SELECT 1")
  local ok, err = db:close(50)
  t.equal({ ok, pg.is_error(err) }, { false, true })
  t.eventually(function() return running[2] and queued[2] end)
  t.equal(t.fails("closed", table.unpack(running)).maybe_applied, true)
  t.equal(t.fails("closed", table.unpack(queued)).maybe_applied, false)
  wait_until_gone "drops"
end)

t.test("close(0) drops work at once, and close(math.huge) waits for it", function()
  local patient, hasty = t.pool(), t.pool()
  local kept = start(patient, "SELECT pg_sleep(0.1)")
  t.ok(patient:close(math.huge))
  t.equal(kept[1], true)
  local dropped = occupy(hasty, 100)
  t.equal(hasty:close(0), false)
  t.eventually(function() return dropped[2] end)
  t.fails("closed", table.unpack(dropped))
end)

t.test("<close> does not wait, and logs what it drops", function()
  local running
  do
    local db <close> = t.pool()
    running = occupy(db, 60)
  end
  t.eventually(function() return running[2] end)
  t.fails("closed", table.unpack(running))
  t.logged "drop"
end)

t.test("a pool is not collected while it has work in hand, and closes when it is", function()
  local results = start(pg.pool { application_name = "collected" }, "SELECT 1 AS n FROM pg_sleep(0.1)")
  t.eventually(function()
    collectgarbage()
    return results[2]
  end)
  t.equal(results, { true, { { n = 1 } } })
  t.eventually(function()
    collectgarbage()
    return backends "collected" == 0
  end)
end)

t.test("pools that come and go leave no descriptors behind", function()
  local function use_a_pool()
    local db = pg.pool()
    t.ok(db:ping())
    table.sort({ 1, 2 }, function() return not db:ping() end)
    t.ok(db:close())
  end
  use_a_pool()
  collectgarbage()
  local before = t.sys.descriptors()
  for _ = 1, 20 do
    use_a_pool()
  end
  collectgarbage()
  t.between(t.sys.descriptors(), 0, before)
end)
