-- Savepoints, after_commit, and the explicit form.
local flows = require "flows"
local pg = require "pgev"
local t = require "support"

local insert, ledger = flows.insert, flows.ledger

local FAILURES = {
  { "constraint_violation", function(tx) insert(tx, 1) end },
  { "syntax_error", function(tx) tx:query("SELEC ?", { 1 }) end },
  { "invalid_parameter", function(tx) insert(tx, 1.5) end },
  { "decode_failed", function(tx) tx:query "SELECT 1 AS id, 2 AS id" end },
  { "timeout", function(tx) tx:query("SELECT pg_sleep(30)", nil, { timeout_ms = 50 }) end },
  { "constraint_violation", function(tx) tx:execute_many(flows.INSERT, { { 8 }, { 1 }, { 9 } }) end },
  { "constraint_violation", function(tx) tx:copy_rows("ledger", { "id" }, { { 8 }, { 1 } }) end },
  { "constraint_violation", function(tx) tx:script "SELECT 1; INSERT INTO ledger VALUES (1)" end },
  { "transaction_rolled_back", function() return false, "no" end },
  { "transaction_rolled_back", function() error "no" end },
}

t.each_mode("a savepoint that fails in any way leaves the outer level usable", function(db)
  for _, failure in ipairs(FAILURES) do
    t.ok(db:transaction(function(tx)
      t.ok(insert(tx, 1))
      t.fails(failure[1], tx:transaction(function(inner)
        t.ok(insert(inner, 2))
        return failure[2](inner)
      end))
      t.ok(insert(tx, 3))
    end))
    t.equal(ledger(), { 1, 3 }, failure[1])
    t.ok(db:execute "DELETE FROM ledger")
  end
  flows.assert_clean(db)
end)

t.each_mode("a savepoint whose first statement fails can be the transaction's first act", function(db)
  for id, sql in ipairs { "SELECT 1 / 0", "SELEC 1", "SELECT ?::int FROM nowhere" } do
    t.ok(db:transaction(function(tx)
      t.equal(tx:transaction(function(middle)
        t.equal(middle:transaction(function(inner)
          inner:query(sql, id == 3 and { 1 } or nil)
        end), false)
        t.ok(insert(middle, id))
      end), true)
    end))
  end
  t.equal(ledger(), { 1, 2, 3 })
end)

t.each_mode("a savepoint that sent nothing undoes nothing of the outer level's", function(db)
  t.ok(db:transaction(function(tx)
    t.ok(tx:transaction(function(middle)
      insert(middle, 1)
      t.fails("transaction_rolled_back", middle:transaction(error))
      t.fails("invalid_parameter", middle:transaction(function(inner)
        insert(inner, print)
      end))
      t.equal({ middle:transaction(function() return "a", "b" end) }, { true, "a", "b" })
    end))
  end))
  t.equal(ledger(), { 1 })
end)

t.each_mode("the outer handle, used inside a savepoint, neither hangs nor escapes it", function(db)
  t.ok(db:transaction(function(tx)
    t.fails("transaction_rolled_back", tx:transaction(function()
      insert(tx, 1)
      return false, "undo"
    end))
    t.ok(insert(tx, 2))
  end, { timeout_ms = 3000 }))
  t.equal(ledger(), { 2 })
end)

t.each_mode("a savepoint's handle is closed after it, while the outer one goes on", function(db)
  t.ok(db:transaction(function(tx)
    local old = t.ok(tx:transaction(function(inner) return inner end))
    if old ~= tx then
      t.fails("transaction_closed", insert(old, 1))
    end
    t.ok(insert(tx, 2))
  end))
  t.equal(ledger(), { 2 })
end)

t.each_mode("a rolled-back savepoint leaves the outer budget as it was", function(db)
  t.ok(db:transaction(function(tx)
    t.ok(tx:query "SELECT 1")
    t.fails("timeout", tx:transaction(function(inner)
      inner:query "SELECT pg_sleep(30)"
    end, { timeout_ms = 100 }))
    t.ok(tx:query "SELECT pg_sleep(0.15)")
  end))
  t.ok(db:transaction(function(tx)
    t.ok(tx:query("SELECT 1", nil, { timeout_ms = 300 }))
    tx:transaction(function(inner)
      return false, inner:query "SELECT 1"
    end)
    t.ok(tx:query "SELECT pg_sleep(0.35)")
  end))
end)

t.each_mode("a savepoint that loses the connection fails every level", function(db)
  local err = t.fails("connection_lost", db:transaction(function(tx)
    insert(tx, 1)
    tx:transaction(function(inner)
      inner:query "SELECT pg_terminate_backend(pg_backend_pid())"
    end)
    insert(tx, 2)
  end))
  t.equal({ err.maybe_applied, ledger() }, { false, {} })
  flows.assert_clean(db)
end)

t.each_mode("random trees of savepoints keep exactly the rows and hooks of the levels that survived", function(db)
  local next_id = 0
  local function level(tx, depth, hooked)
    local kept = {}
    for _ = 1, math.random(0, 4) do
      t.equal(db:transaction_level(), depth)
      if depth < 5 and math.random(2) == 1 then
        local ok, inner = tx:transaction(function(savepoint)
          return level(savepoint, depth + 1, hooked)
        end)
        assert(ok or inner.cause == "undo" or inner.sqlstate == "22012", inner)
        table.move(ok and inner or {}, 1, ok and #inner or 0, #kept + 1, kept)
      else
        local id = next_id + 1
        next_id, kept[#kept + 1] = id, id
        t.ok(insert(tx, id))
        tx:after_commit(function() hooked[#hooked + 1] = id end)
      end
    end
    local ending = depth > 1 and math.random(5)
    if ending == 1 then
      return false, "undo"
    elseif ending == 2 then
      tx:query "SELECT 1 / 0"
    end
    return kept
  end
  for _ = 1, 25 do
    local hooked = {}
    local kept = t.ok(db:transaction(function(tx)
      return level(tx, 1, hooked)
    end))
    t.equal({ ledger(), hooked }, { kept, kept })
    t.ok(db:execute "DELETE FROM ledger")
  end
end)

t.test("savepoints that futures open side by side do not undo each other", function(db)
  t.ok(db:transaction(function(tx)
    for id = 1, 6 do
      tx:transaction_async(function(inner)
        insert(inner, id)
        pg.sleep(2)
        return id % 2 == 0, "odd"
      end):catch(function() end)
    end
    t.ok(insert(tx, 7))
  end))
  t.equal(ledger(), { 2, 4, 6, 7 })
end)

t.each_mode("after_commit runs once the rows are visible, and may use the pool", function()
  local db, seen = t.pool { pool_size = 1 }, nil
  t.ok(db:transaction(function(tx)
    tx:after_commit(function()
      seen = { db:transaction_level(), ledger(), (insert(db, 2)) }
    end)
    insert(tx, 1)
  end))
  t.equal(seen, { 0, { 1 }, true })
end)

t.each_mode("a raise in after_commit is logged, and changes neither the result nor later hooks", function(db)
  local ran = false
  t.equal(t.ok(db:transaction(function(tx)
    tx:after_commit(function() error "the mail is down" end)
    tx:after_commit(function() ran = true end)
    return "done"
  end)), "done")
  assert(ran)
  t.logged "the mail is down"
end)

t.each_mode("after_commit does not run when the body or the COMMIT fails", function(db)
  local runs = 0
  for _, ending in ipairs { error, function(tx) flows.at_commit(tx, "23505") end } do
    t.equal(db:transaction(function(tx)
      tx:transaction(function(inner)
        inner:after_commit(function() runs = runs + 1 end)
      end)
      ending(tx)
    end), false)
  end
  t.equal(runs, 0)
end)

t.each_mode("begin and commit make a transaction, with the pool forbidden between them", function(db)
  local ok, tx <close> = db:begin { isolation = "serializable" }
  local hooked = false
  t.ok(ok, tx)
  t.ok(insert(tx, 1))
  tx:after_commit(function() hooked = true end)
  t.equal({ db:transaction_level(), ledger() }, { 1, {} })
  t.raises("forbidden", db.query, db, "SELECT 1")
  t.ok(tx:commit())
  t.equal({ db:transaction_level(), ledger(), hooked }, { 0, { 1 }, true })
  t.fails("transaction_closed", tx:commit())
  t.fails("transaction_closed", tx:rollback())
  flows.assert_clean(db)
end)

t.each_mode("rollback, leaving the block and a raise each undo an explicit transaction", function(db)
  local endings = { function(tx) t.ok(tx:rollback()) end, function() end, function() error "leave" end }
  for _, ending in ipairs(endings) do
    local ok, raised = pcall(function()
      local _, tx <close> = db:begin()
      t.ok(insert(tx, 1))
      ending(tx)
    end)
    t.contains(ok and "leave" or raised, "leave")
    t.equal(db:transaction_level(), 0)
    flows.assert_clean(db)
    t.equal(ledger(), {})
  end
end)

t.each_mode("commit after a failed call rolls back and gives that call's error", function(db)
  local _, tx <close> = db:begin()
  insert(tx, 1)
  insert(tx, 1)
  t.fails("constraint_violation", tx:commit())
  flows.assert_clean(db)
  t.equal(ledger(), {})
end)

t.each_mode("a begin that fails can still be declared <close>, and forbids nothing", function()
  local proxy = t.proxy()
  local db = t.pool { url = proxy.url, connect_timeout_ms = 200 }
  proxy:refuse()
  local ok, tx <close> = db:begin()
  t.fails("connection_failed", ok, tx)
  t.equal(db:transaction_level(), 0)
end)

t.each_mode("commit inside a body cannot make the reported outcome untrue", function(db)
  for id, method in ipairs { "commit", "rollback" } do
    local ok = db:transaction(function(tx)
      insert(tx, id)
      tx[method](tx)
      return method == "rollback", "changed my mind"
    end)
    t.equal(ledger(), ok and { id } or {}, method)
  end
  flows.assert_clean(db)
end)

t.test("after_commit on a transaction that has failed does not raise", function(db)
  local _, tx <close> = db:begin()
  tx:query "SELECT pg_terminate_backend(pg_backend_pid())"
  tx:after_commit(error)
  t.fails("connection_lost", tx:commit())
end)

t.each_mode("begin on a transaction is a savepoint", function(db)
  local _, tx <close> = db:begin()
  for id = 1, 3 do
    local _, savepoint <close> = tx:begin()
    insert(savepoint, id)
    if id == 2 then
      t.ok(savepoint:commit())
    end
  end
  t.ok(tx:commit())
  t.equal(ledger(), { 2 })
end)

t.each_mode("a commit with a savepoint still open neither hangs nor misreports", function(db)
  local _, tx <close> = db:begin { timeout_ms = 20000 }
  insert(tx, 1)
  insert(t.ok(tx:begin()), 2)
  local started, returned, ok = t.now(), pcall(tx.commit, tx)
  t.between(t.now() - started, 0, 4000)
  t.equal(ledger(), returned and ok and { 1, 2 } or {})
end)
