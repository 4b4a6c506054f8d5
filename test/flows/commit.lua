-- The moment of COMMIT: its failures, reruns, and the caller next in line.
local flows = require "flows"
local pg = require "pgev"
local t = require "support"

local at_commit, insert, ledger = flows.at_commit, flows.insert, flows.ledger

t.each_mode("a deferred constraint fails the COMMIT, and nothing can have been applied", function(db)
  local err = t.fails("constraint_violation", db:transaction(function(tx)
    t.ok(insert(tx, 1))
    t.ok(tx:execute "INSERT INTO unique_at_commit VALUES (1), (1)")
  end))
  t.equal({ err.sqlstate, err.maybe_applied, ledger() }, { "23505", false, {} })
  flows.assert_clean(db)
end)

t.each_mode("a COMMIT whose answer is lost may have been applied, and is never run again", function()
  local proxy, runs, hooked = t.proxy(), 0, false
  local db = t.pool { url = proxy.url }
  local err = t.fails("connection_lost", db:transaction(function(tx)
    runs = runs + 1
    insert(tx, runs)
    tx:after_commit(function() hooked = true end)
    proxy:cut_down(1)
  end, { attempts = 5 }))
  t.equal({ err.maybe_applied, runs, hooked, ledger() }, { true, 1, false, { 1 } })
  flows.assert_clean(db)
end)

t.each_mode("a COMMIT that is never answered times out, and may have been applied", function()
  local proxy = t.proxy()
  local db = t.pool { url = proxy.url, pool_size = 1 }
  local err = t.fails("timeout", db:transaction(function(tx)
    tx:execute(flows.INSERT, { 1 }, { timeout_ms = 20000 })
    proxy:drop_replies()
  end, { timeout_ms = 200, attempts = 5 }))
  t.equal(err.maybe_applied, true)
  t.eventually(function() return db:query "SELECT 1" end)
  t.equal(ledger(), { 1 })
end)

t.each_mode("a backend that dies during COMMIT leaves the outcome unknown", function(db)
  local err = t.fails("connection_lost", db:transaction(function(tx)
    at_commit(tx, "die")
  end))
  t.equal(err.maybe_applied, true)
  flows.assert_clean(db)
end)

t.each_mode("a connection lost before COMMIT applied nothing, and the body is not moved to another", function()
  local proxy = t.proxy()
  local db = t.pool { url = proxy.url }
  local err = t.fails("connection_lost", db:transaction(function(tx)
    insert(tx, 1)
    proxy:reset()
    insert(tx, 2)
    insert(tx, 3)
  end, { attempts = 3 }))
  t.equal({ err.maybe_applied, ledger() }, { false, {} })
  flows.assert_clean(db)
end)

t.each_mode("a backend killed while the body is idle never reads as a commit", function(db)
  t.fails("connection_lost", db:transaction(function(tx)
    insert(tx, 1)
    flows.kill "state = 'idle in transaction'"
    pg.sleep(20)
  end))
  t.equal(ledger(), {})
  flows.assert_clean(db)
end)

t.each_mode("an idle connection that has died is replaced before the body runs", function(db)
  t.ok(db:ping())
  flows.kill "true"
  pg.sleep(20)
  t.ok(db:transaction(function(tx)
    insert(tx, 1)
  end))
  t.equal(ledger(), { 1 })
end)

for _, cut in ipairs { "cut_up", "cut_down" } do
  t.test(("with %s at any byte of a transaction, the outcome reported is true"):format(cut), function()
    local proxy, position = t.proxy(), 0
    repeat
      local db <close> = t.pool { url = proxy.url, pool_size = 1 }
      t.ok(db:execute "DELETE FROM ledger")
      position = position + math.random(9)
      proxy[cut](proxy, position)
      local ok, err = db:transaction(function(tx)
        insert(tx, 1)
        tx:transaction(function(inner) insert(inner, 2) end)
      end)
      t.eventually(function() return flows.backends "state <> 'idle'" == 0 end)
      local rows = ledger()
      t.equal(rows, (ok or err.maybe_applied and rows[1]) and { 1, 2 } or {}, ("at byte %d"):format(position))
      proxy[cut](proxy, 1 << 30)
    until ok
    t.between(position, 50, math.huge)
  end)
end

t.each_mode("attempts reruns the body on 40001 and 40P01, from a statement, a savepoint or COMMIT", function(db)
  local places = {
    function(tx, state) tx:query("SELECT fail_with(?)", { state }) end,
    function(tx, state) tx:transaction(function(inner) inner:query("SELECT fail_with(?)", { state }) end) end,
    at_commit,
  }
  for _, state in ipairs { "40001", "40P01" } do
    for place, fail in ipairs(places) do
      local runs, hooks = 0, 0
      t.equal(t.ok(db:transaction(function(tx)
        runs = runs + 1
        insert(tx, runs)
        tx:after_commit(function() hooks = hooks + 1 end)
        if runs < 3 then
          fail(tx, state)
        end
        return runs
      end, { attempts = 3 })), 3, state .. " at place " .. place)
      t.equal({ ledger(), hooks }, { { 3 }, 1 })
      t.ok(db:execute "DELETE FROM ledger")
    end
  end
end)

t.each_mode("the last attempt's error is given, and by default there is one attempt", function(db)
  for expected, opts in ipairs { {}, { attempts = 2 } } do
    local runs = 0
    local err = t.fails("transaction_aborted", db:transaction(function(tx)
      runs = runs + 1
      at_commit(tx, "40001")
    end, opts))
    t.equal({ runs, err.retryable, err.maybe_applied }, { expected, true, false })
  end
end)

t.each_mode("no other failure is rerun, nor another pool's 40001", function(db)
  local other = t.pool()
  local bodies = {
    function(tx) tx:query "SELECT fail_with('40003')" end,
    function(tx) tx:query "SELECT fail_with('55P03')" end,
    function(tx) tx:query("SELECT pg_sleep(30)", nil, { timeout_ms = 20 }) end,
    function() return other:query "SELECT fail_with('40001')" end,
    error,
  }
  for i, body in ipairs(bodies) do
    local runs = 0
    local ok = db:transaction(function(tx)
      runs = runs + 1
      return body(tx)
    end, { attempts = 3 })
    t.equal({ ok, runs }, { false, 1 }, "body " .. i)
  end
end)

t.test("serializable increments that collide are each applied once", function(db)
  t.ok(insert(db, 0))
  local runs, reads = 0, 0
  t.together(12, function()
    t.ok(db:transaction(function(tx)
      runs = runs + 1
      local _, row = tx:query_one "SELECT id FROM ledger"
      reads = reads + 1
      t.eventually(function() return reads > 1 end) -- however slowly the second connection opens
      pg.sleep(1)
      tx:execute("UPDATE ledger SET id = ?", { row.id + 1 })
    end, { isolation = "serializable", attempts = 100 }))
  end)
  t.equal(ledger(), { 12 })
  t.between(runs, 13, math.huge)
end)

-- On a pool of 1, starts a transaction that writes 1 and stalls in its COMMIT, with `second` waiting.
local function behind_a_commit(second, second_opts, first_action, first_opts)
  local proxy = t.proxy()
  local db = t.pool { url = proxy.url, pool_size = 1 }
  t.ok(db:transaction(function(tx) insert(tx, 0) end))
  t.ok(db:execute "DELETE FROM ledger")
  flows.close_gate()
  local first = flows.start(db.transaction, db, function(tx)
    insert(tx, 1)
    at_commit(tx, "gate")
    if first_action then
      at_commit(tx, first_action)
    end
    flows.await_stat(db, "waiters", 1)
  end, first_opts)
  flows.await_stat(db, "holding", 1)
  local follower = flows.start(db.transaction, db, second, second_opts)
  flows.await_gate()
  return db, first, follower, proxy
end

local function insert_two(tx)
  insert(tx, 2)
end

t.test("the next transaction sees the one that it queued behind", function()
  local db, first, second = behind_a_commit(function(tx)
    return flows.column(tx, "SELECT id FROM ledger")
  end, { isolation = "serializable" })
  flows.open_gate()
  t.ok(first.join())
  t.equal(t.ok(second.join()), { 1 })
  flows.assert_clean(db)
end)

t.test("a COMMIT that fails does not fail the next transaction", function()
  local db, first, second = behind_a_commit(insert_two, nil, "23505")
  flows.open_gate()
  t.fails("constraint_violation", first.join())
  t.ok(second.join())
  t.equal(ledger(), { 2 })
  flows.assert_clean(db)
end)

local LEAVINGS = {
  ["times out"] = { insert_two, { timeout_ms = 30 } },
  ["raises"] = { error },
  ["sits idle"] = { function(tx) pg.sleep(60) insert_two(tx) error "late" end, { idle_ms = 20 } },
  ["is closed"] = { insert_two, close = true },
}

for name, leaving in pairs(LEAVINGS) do
  t.test(("a COMMIT is not disturbed when the next transaction %s"):format(name), function()
    local db, first, second, proxy = behind_a_commit(leaving[1], leaving[2])
    if leaving.close then
      assert(coroutine.close(second.coroutine))
    end
    pg.sleep(200)
    t.equal(proxy:stats().cancels, 0)
    flows.open_gate()
    t.ok(first.join())
    local committed = not leaving.close and second.join()
    flows.assert_clean(db)
    t.equal(ledger(), { 1, committed and 2 or nil })
  end)
end

t.test("a COMMIT that times out does not cost the next transaction its work", function()
  local db, first, second = behind_a_commit(insert_two, { timeout_ms = 20000 }, nil, { timeout_ms = 500 })
  local err = t.fails("timeout", first.join())
  flows.open_gate()
  t.ok(second.join())
  flows.assert_clean(db)
  local rows = ledger()
  t.equal(rows, err.maybe_applied and #rows == 2 and { 1, 2 } or { 2 })
end)

t.test("a committer that is closed does not cost the next transaction its work", function()
  local db, first, second = behind_a_commit(insert_two)
  assert(coroutine.close(first.coroutine))
  pg.sleep(50)
  flows.open_gate()
  t.ok(second.join())
  flows.assert_clean(db)
  t.equal(table.remove(ledger()), 2)
end)

t.test("a connection lost under a COMMIT leaves only that transaction in doubt", function()
  local db, first, second = behind_a_commit(insert_two)
  flows.kill "wait_event = 'PgSleep'"
  t.equal(t.fails("connection_lost", first.join()).maybe_applied, true)
  local ok, err = second.join()
  t.equal({ ok or not err.maybe_applied, ledger() }, { true, { ok and 2 or nil } })
  flows.assert_clean(db)
end)

t.test("transactions that follow each other on one connection share no state or budget", function()
  local db, expected = t.pool { pool_size = 1 }, {}
  t.together(60, function(id)
    local kind = id % 6
    local ok = db:transaction(function(tx)
      t.equal(flows.value(tx, "SELECT leftovers()"), kind == 4 and "isolation" or "")
      insert(tx, id)
      if kind == 1 then
        tx:execute "SET work_mem = '9MB'"
      elseif kind == 3 then
        at_commit(tx, "23505")
      end
      return kind ~= 5, "undo"
    end, { isolation = kind == 4 and "serializable" or nil })
    t.equal(ok, kind ~= 3 and kind ~= 5)
    expected[#expected + 1] = ok and id or nil
    t.equal(flows.value(db, "SELECT leftovers()"), "")
  end)
  table.sort(expected)
  t.equal(ledger(), expected)
end)

t.test("BEGIN costs no round trip of its own", function()
  local proxy = t.proxy()
  local db = t.pool { url = proxy.url, pool_size = 1 }
  for id = 1, 7 do
    proxy:clear()
    t.ok(db:transaction(function(tx)
      insert(tx, id)
    end))
  end
  t.equal(proxy:stats().round_trips, 2)
end)
