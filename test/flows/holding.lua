-- However a transaction is left, its connection comes back.
local flows = require "flows"
local pg = require "pgev"
local t = require "support"

local insert, ledger = flows.insert, flows.ledger

t.each_mode("an idle transaction is rolled back with a warning, and its next call times out", function()
  local db, late = t.pool { pool_size = 1 }, nil
  local err = t.fails("timeout", db:transaction(function(tx)
    t.ok(insert(tx, 1))
    t.eventually(function()
      return db:stats().holding == 0 and flows.backends "state <> 'idle'" == 0
    end, 5000)
    late = { insert(tx, 2) }
  end, { idle_ms = 100 }))
  t.fails("timeout", table.unpack(late or {}))
  t.equal({ err.maybe_applied, ledger() }, { false, {} })
  t.logged "idle"
  flows.assert_clean(db)
end)

t.each_mode("a body that returns after the cap does not commit", function(db)
  t.fails("timeout", db:transaction(function(tx)
    insert(tx, 1)
    tx:transaction(function()
      pg.sleep(150)
    end)
  end, { idle_ms = 50 }))
  t.equal(ledger(), {})
  flows.assert_clean(db)
end)

t.test("the cap is one call budget by default, and serves the caller who waits", function()
  local db, done = t.pool { pool_size = 1, query_timeout_ms = 300 }, false
  local sleeper = flows.start(db.transaction, db, function(tx)
    insert(tx, 1)
    t.eventually(function() return done end)
    insert(tx, 3)
  end)
  flows.await_stat(db, "holding", 1)
  t.ok(db:execute(flows.INSERT, { 2 }, { timeout_ms = 20000 }))
  done = true
  t.fails("timeout", sleeper.join())
  t.equal(ledger(), { 2 })
end)

t.test("the cap counts idleness, not a transaction's age or a long statement", function(db)
  t.ok(db:transaction(function(tx)
    t.ok(tx:query "SELECT pg_sleep(0.6)")
    for id = 1, 12 do
      pg.sleep(50)
      t.ok(insert(tx, id))
    end
  end, { idle_ms = 500 }))
end)

t.test("building a result is not idleness, and a pause starts the count again", function()
  local db = t.pool { decode = { int4 = function(text)
    t.sys.sleep(text:find "000$" and 10 or 0)
    return text
  end } }
  t.ok(db:transaction(function(tx)
    t.equal(#t.ok(tx:query "SELECT generate_series(1, 60000)"), 60000)
    for _ = 1, 30 do
      tx:pause(20)
    end
  end, { idle_ms = 400 }))
  t.fails("timeout", db:transaction(function(tx) tx:pause(150) end, { idle_ms = 50 }))
end)

t.test("a transaction that never makes a call is capped too", function(db)
  local _, tx <close> = db:begin { idle_ms = 50 }
  flows.await_stat(db, "holding", 0)
  t.fails("timeout", tx:commit())
  t.ok(db:ping())
end)

local FOREVER = { idle_ms = 300000 }

local function begin_and_write(db)
  local tx = t.ok(db:begin(FOREVER))
  t.ok(insert(tx, 1))
  return tx
end

local ENDINGS = { ["is closed"] = coroutine.yield, dies = error, ends = function() end }

for name, ending in pairs(ENDINGS) do
  t.test(("an explicit transaction whose coroutine %s is rolled back with a warning"):format(name), function(db)
    local kept
    pg.on_error(function() end)
    t.defer(pg.on_error)
    local co = coroutine.create(function()
      kept = begin_and_write(db)
      ending()
    end)
    assert(coroutine.resume(co))
    t.eventually(function() return kept end)
    coroutine.close(co)
    flows.assert_clean(db)
    t.equal(ledger(), {})
    t.logged "rolled back"
  end)
end

t.test("a transaction whose coroutine is collected is rolled back with a warning", function()
  local db = t.pool { pool_size = 1 }
  for _, form in ipairs { "callback", "explicit" } do
    local parked = false
    local function park(tx)
      insert(tx, 1)
      parked = true
      coroutine.yield()
    end
    coroutine.wrap(function()
      return form == "callback" and db:transaction(park, FOREVER) or park(t.ok(db:begin(FOREVER)))
    end)()
    flows.collect_until(function() return parked and db:stats().holding == 0 end)
    flows.assert_clean(db)
  end
  t.equal(ledger(), {})
  t.logged "warn"
end)

t.each_mode("an explicit transaction that was dropped is rolled back, and frees its coroutine", function(db)
  begin_and_write(db)
  flows.collect_until(function() return db:stats().holding == 0 end)
  t.equal(db:transaction_level(), 0)
  flows.assert_clean(db)
  t.equal(ledger(), {})
end)

t.test("a transaction that waits on the driver survives collection", function(db)
  coroutine.wrap(function()
    db:transaction(function(tx)
      insert(tx, 1)
      pg.sleep(30)
      insert(tx, 2)
    end)
  end)()
  flows.collect_until(function() return #ledger() == 2 end)
end)

-- Makes every kind of wait that a transaction has. It commits 1, 2 and 4.
local function every_wait(db, before_step, opts)
  return db:transaction(function(tx)
    before_step()
    insert(tx, 1)
    before_step()
    tx:transaction(function(inner)
      insert(inner, 2)
      before_step()
    end)
    tx:transaction(function(inner)
      before_step()
      insert(inner, 3)
      before_step()
      return false, "undo"
    end)
    before_step()
    tx:copy_rows("ledger", { "id" }, { { 4 } })
    before_step()
    local ok, cursor <close> = tx:cursor "SELECT 1"
    before_step()
    if ok then
      cursor:fetch()
    end
    before_step()
  end, opts)
end

local STEPS = 9

local function at_step(target, fn)
  local step = 0
  return function()
    step = step + 1
    if step == target then
      fn()
    end
  end
end

local function assert_whole_or_nothing(db, may_commit, label)
  flows.assert_clean(db)
  local rows = ledger()
  t.equal(rows, may_commit and rows[1] and { 1, 2, 4 } or {}, label)
  t.ok(db:execute "DELETE FROM ledger")
end

t.each_mode("a timeout at each wait of a transaction leaves a pool of 1 usable", function()
  local proxy = t.proxy()
  local db = t.pool { url = proxy.url, pool_size = 1 }
  for step = 1, STEPS do
    t.ok(db:ping())
    local stall = at_step(step, function() proxy:silence() end)
    local ok, err = every_wait(db, stall, { timeout_ms = 100, idle_ms = 20000 })
    proxy:resume()
    assert(ok or err.code == "timeout", err)
    t.ok(db:ping())
    assert(not ok or ledger()[1], "it was reported as committed")
    assert_whole_or_nothing(db, ok or err.maybe_applied, "after step " .. step)
  end
end)

t.each_mode("a raise at each step of a transaction leaves a pool of 1 usable", function()
  local db = t.pool { pool_size = 1 }
  for step = 1, STEPS do
    local ok = every_wait(db, at_step(step, error))
    t.equal(ok, step >= 3 and step <= 5)
    flows.assert_clean(db)
    t.equal(ledger(), not ok and {} or step == 3 and { 1, 4 } or { 1, 2, 4 })
    t.ok(db:execute "DELETE FROM ledger")
  end
end)

t.test("coroutine.close at each wait of a transaction leaves a pool of 1 usable", function()
  local proxy = t.proxy()
  local db = t.pool { url = proxy.url, pool_size = 1 }
  proxy:delay(2)
  for step = 0, STEPS do
    for _, pause in ipairs { 0, 1, 3, 6 } do
      local reached = step == 0
      local task = flows.start(every_wait, db, at_step(step, function() reached = true end))
      while not (reached and task.coroutine) do
        pg.sleep(0)
      end
      pg.sleep(pause)
      assert(coroutine.close(task.coroutine))
      assert_whole_or_nothing(db, true, ("%d ms after step %d"):format(pause, step))
    end
  end
end)

t.test("a transaction that times out, or is closed, in the queue takes no connection", function()
  local db, ran = t.pool { pool_size = 1, acquire_timeout_ms = 200 }, false
  local function body() ran = true end
  t.eventually(function() return db:ping() end)
  t.ok(db:transaction(function()
    local closed = flows.start(db.transaction, db, body)
    local expired = flows.start(db.transaction, db, body)
    pg.sleep(1)
    assert(coroutine.close(closed.coroutine))
    t.equal(t.fails("pool_exhausted", expired.join()).maybe_applied, false)
  end))
  flows.assert_clean(db)
  t.equal(ran, false)
end)

t.test("after 200 calls whose timeouts straddle the connect time, two transactions still run together", function()
  local proxy, inside = t.proxy(), 0
  local db = t.pool { url = proxy.url, pool_size = 2 }
  proxy:delay(10)
  t.together(200, function(i)
    local opts = { timeout_ms = 1 + i // 2 }
    if i % 2 == 0 then
      db:query("SELECT 1", nil, opts)
    else
      db:transaction(function(tx) tx:query "SELECT 1" end, opts)
    end
  end)
  proxy:delay(0)
  t.together(2, function(id)
    t.ok(db:transaction(function(tx)
      t.ok(insert(tx, id))
      inside = inside + 1
      t.eventually(function() return inside == 2 end)
    end))
  end)
  flows.assert_clean(db)
end)

t.test("a late cancel does not hit the statement that follows a timed-out savepoint", function()
  local proxy = t.proxy()
  local db = t.pool { url = proxy.url, pool_size = 1 }
  proxy:delay_cancel(200)
  t.ok(db:transaction(function(tx)
    t.fails("timeout", tx:transaction(function(inner)
      inner:query("SELECT pg_sleep(0.08)", nil, { timeout_ms = 50 })
    end))
    t.ok(tx:query "SELECT pg_sleep(0.4)")
  end))
end)

t.test("closing the pool lets open and queued transactions finish, and refuses new ones", function()
  local db, closing = t.pool { pool_size = 1 }, false
  local function body(id)
    return function(tx)
      t.eventually(function() return closing end)
      insert(tx, id)
      tx:transaction(function(inner) insert(inner, id + 10) end)
    end
  end
  local open, queued = flows.start(db.transaction, db, body(1)), flows.start(db.transaction, db, body(2))
  flows.await_stat(db, "holding", 1)
  local closer = flows.start(db.close, db)
  pg.sleep(1)
  t.fails("closed", db:transaction(body(3)))
  closing = true
  t.ok(closer.join())
  t.equal({ open.join(), (queued.join()) }, { true, true })
  t.equal(ledger(), { 1, 2, 11, 12 })
end)

t.test("closing the pool at each step of a transaction fails it, and reports the drop", function()
  for step = 1, STEPS do
    local db, closed = t.pool(), nil
    local ok, err = every_wait(db, at_step(step, function()
      closed = flows.start(db.close, db, 1).join()
    end))
    t.equal({ closed, t.fails("closed", ok, err).maybe_applied }, { false, false })
    t.eventually(function() return flows.backends "true" == 0 end)
    t.equal(ledger(), {})
  end
end)

t.test("a pool closed under a COMMIT says that it may have been applied", function(db)
  flows.close_gate()
  local task = flows.start(db.transaction, db, function(tx)
    flows.at_commit(tx, "gate")
  end)
  flows.await_gate()
  t.equal(db:close(20), false)
  t.equal(t.fails("closed", task.join()).maybe_applied, true)
end)

t.test("a pool is not collected under its open transaction", function()
  local tx = t.ok(pg.pool():begin())
  collectgarbage()
  collectgarbage()
  t.ok(insert(tx, 1))
  t.ok(tx:commit())
  t.equal(ledger(), { 1 })
end)

t.main_thread("a program that ends inside a transaction commits nothing", function()
  local script = t.shell.write(t.tmp .. "/leave.lua", [[
    local pg = require "pgev"
    local db = pg.pool()
    local _, blocking = db:begin()
    blocking:execute "INSERT INTO ledger VALUES (1)"
    pg.run(function()
      db:transaction(function(tx)
        tx:execute "INSERT INTO ledger VALUES (2)"
        tx:transaction(function(inner)
          local _, cursor = inner:cursor "SELECT 1"
          cursor:fetch()
          pg.stop()
          pg.sleep(10000)
        end)
      end)
    end)
  ]])
  t.shell.run { t.shell.env "PGEV_LUA", script }
  t.eventually(function() return flows.backends "true" == 0 end)
  t.equal(ledger(), {})
end)

local function writing_then(fn)
  return function(db)
    return db:transaction(function(tx)
      t.ok(insert(tx, 1))
      return fn(tx)
    end)
  end
end

local BLOCKING_FAILURES = {
  ["a timeout in a savepoint"] = writing_then(function(tx)
    return tx:transaction(function(inner)
      inner:query("SELECT pg_sleep(30)", nil, { timeout_ms = 20 })
    end)
  end),
  ["a statement that ends just after its timeout"] = writing_then(function(tx)
    tx:query("SELECT pg_sleep(0.03)", nil, { timeout_ms = 10 })
  end),
  ["a writer that fails"] = function(db)
    local SQL = "COPY (SELECT generate_series(count(*), 2000000000), repeat('x', 99999) FROM ledger) TO STDOUT"
    return db:copy_to(SQL, function() return false end)
  end,
}

-- A blocking program may not call pgev again for a long time.
for name, fail in pairs(BLOCKING_FAILURES) do
  t.main_thread(("after %s, a blocking call's locks go with no further call"):format(name), function()
    local proxy = t.proxy()
    proxy:delay_cancel(100)
    t.equal(fail(t.pool { url = proxy.url }), false)
    t.sql "BEGIN; SET lock_timeout = '5s'; LOCK ledger; END"
  end)
end
