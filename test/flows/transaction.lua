-- What a transaction reports, and what may be called inside it.
local flows = require "flows"
local pg = require "pgev"
local t = require "support"

local insert, ledger, value = flows.insert, flows.ledger, flows.value

t.each_mode("a body that returns commits, and all of its values come back", function(db)
  local results = table.pack(db:transaction(function(tx)
    t.ok(insert(tx, 1))
    t.ok(insert(tx, 2))
    t.equal(ledger(), {})
    return "a", nil, false, nil
  end))
  t.equal(results, { true, "a", nil, false, nil, n = 5 })
  t.equal(ledger(), { 1, 2 })
  flows.assert_clean(db)
end)

t.each_mode("a body that returns nothing, or a bare nil, commits", function(db)
  t.ok(db:transaction(function(tx)
    insert(tx, 1)
  end))
  t.ok(db:transaction(function(tx)
    insert(tx, 2)
    return nil
  end))
  t.equal(ledger(), { 1, 2 })
end)

t.each_mode("a body that makes no call commits, or rolls back, all the same", function(db)
  t.equal({ db:transaction(function() return 7 end) }, { true, 7 })
  t.fails("transaction_rolled_back", db:transaction(error))
  flows.assert_clean(db)
end)

local REASON = { code = "too_poor" }
local REFUSALS = {
  { "returns false, x", function(x) return false, x end },
  { "returns nil, x", function(x) return nil, x end },
  { "raises x", function(x) error(x, 0) end },
}

for _, refusal in ipairs(REFUSALS) do
  t.each_mode(("a body that %s rolls back, with x as the cause"):format(refusal[1]), function(db)
    for _, cause in ipairs { "too little gold", REASON, 0 } do
      local err = t.fails("transaction_rolled_back", db:transaction(function(tx)
        t.ok(insert(tx, 1))
        return refusal[2](cause)
      end))
      assert(rawequal(err.cause, cause))
      t.equal({ err.retryable, err.maybe_applied }, { false, false })
      t.contains(err.message, cause == REASON and "" or tostring(cause))
    end
    t.equal(ledger(), {})
    flows.assert_clean(db)
  end)
end

t.test("a bare false, a raised nil and a cause that cannot be printed all roll back", function(db)
  local unprintable = setmetatable({}, { __tostring = error })
  for _, ending in ipairs { function() return false end, error, function() error(unprintable) end } do
    t.fails("transaction_rolled_back", db:transaction(function(tx)
      t.ok(insert(tx, 1))
      return ending()
    end))
  end
  t.equal(ledger(), {})
  flows.assert_clean(db)
end)

t.each_mode("a key inserted twice fails the transaction, though the body ignores it", function(db)
  local err = t.fails("constraint_violation", db:transaction(function(tx)
    insert(tx, 1)
    insert(tx, 1)
  end))
  t.equal({ err.sqlstate, err.constraint, err.maybe_applied }, { "23505", "ledger_pkey", false })
  t.equal(ledger(), {})
  flows.assert_clean(db)
end)

t.each_mode("the first error wins, however the body ends", function(db)
  for _, refusal in ipairs(REFUSALS) do
    local ok, err = db:transaction(function(tx)
      tx:query "SELECT 1 / 0"
      return refusal[2] "something else"
    end)
    t.equal(t.fails("db_query_failed", ok, err).sqlstate, "22012")
  end
end)

local CALLS = {
  query = { "SELECT 1" },
  query_one = { "SELECT 1" },
  execute = { flows.INSERT, { 9 } },
  batch = { { { flows.INSERT, { 9 } } } },
  execute_many = { flows.INSERT, { { 9 } } },
  script = { "INSERT INTO ledger VALUES (9)" },
  cursor = { "SELECT 1" },
  copy_rows = { "ledger", { "id" }, { { 9 } } },
  copy_from = { "COPY ledger FROM STDIN", function() end },
  copy_to = { "COPY ledger TO STDOUT", function() end },
  notify = { "channel" },
  transaction = { function() end },
}

t.each_mode("after a failure, every call gives transaction_rolled_back with that cause, and sends nothing", function()
  local proxy, seen = t.proxy(), {}
  local db = t.pool { url = proxy.url }
  t.fails("db_query_failed", db:transaction(function(tx)
    tx:query "SELECT 1 / 0"
    proxy:clear()
    for name, arguments in pairs(CALLS) do
      seen[name] = { tx[name](tx, table.unpack(arguments)) }
    end
    seen.bytes = proxy:stats().bytes_up
  end))
  for name in pairs(CALLS) do
    local err = t.fails("transaction_rolled_back", table.unpack(seen[name]))
    t.equal({ err.cause.sqlstate, err.sqlstate, err.retryable, err.maybe_applied },
      { "22012", nil, false, false }, name)
  end
  t.equal(seen.bytes, 0)
end)

t.each_mode("a failure that the server never saw rolls back too", function()
  local db = t.pool { max_result_bytes = 1 << 20, decode = { uuid = error } }
  local failures = {
    { "invalid_parameter", "SELECT ?::int", { 1.5 } },
    { "invalid_parameter", "SELECT ?::text", { print } },
    { "invalid_parameter", "SELECT :name::text", { other = 1 } },
    { "invalid_parameter", "SELECT ?::int" },
    { "decode_failed", "SELECT 1 AS id, 2 AS id" },
    { "decode_failed", "SELECT gen_random_uuid()" },
    { "result_too_large", "SELECT repeat('x', 1000) FROM generate_series(1, 5000)" },
  }
  for _, failure in ipairs(failures) do
    local err = t.fails(failure[1], db:transaction(function(tx)
      insert(tx, 1)
      tx:query(failure[2], failure[3])
    end))
    t.equal(err.maybe_applied, false, failure[2])
    t.equal(ledger(), {}, failure[2])
  end
  flows.assert_clean(db)
end)

t.each_mode("a statement that times out rolls back what came before, and is stopped", function(db)
  flows.close_gate()
  local err = t.fails("timeout", db:transaction(function(tx)
    insert(tx, 1)
    tx:query("SELECT pass_gate()", nil, { timeout_ms = 50 })
  end))
  t.equal(err.maybe_applied, false)
  flows.assert_clean(db)
  t.equal(ledger(), {})
end)

t.each_mode("timeout_ms is the statements' default, and one call's does not outlive it", function(db)
  t.fails("timeout", db:transaction(function(tx)
    tx:query "SELECT pg_sleep(2)"
  end, { timeout_ms = 100 }))
  t.ok(db:transaction(function(tx)
    tx:query("SELECT pg_sleep(0.15)", nil, { timeout_ms = 20000 })
  end, { timeout_ms = 100, idle_ms = 20000 }))
  t.ok(db:transaction(function(tx)
    tx:query "SELECT 1"
    tx:query("SELECT 1", nil, { timeout_ms = 300 })
    tx:query "SELECT pg_sleep(0.35)"
  end))
end)

t.each_mode("a transaction's budget may be larger than the pool's", function()
  t.ok(t.pool({ query_timeout_ms = 100 }):transaction(function(tx)
    tx:query "SELECT pg_sleep(0.15)"
  end, { timeout_ms = 20000 }))
end)

t.each_mode("isolation, read_only and deferrable reach the server, for that transaction only", function()
  local db = t.pool { pool_size = 1 }
  local SQL = [[SELECT concat_ws(' ', current_setting('transaction_isolation'),
    current_setting('transaction_read_only'), current_setting('transaction_deferrable'))]]
  local function modes(opts)
    return t.ok(db:transaction(function(tx)
      return value(tx, SQL)
    end, opts))
  end
  t.equal(modes { isolation = "serializable", read_only = true, deferrable = true }, "serializable on on")
  t.equal(modes { isolation = "repeatable read" }, "repeatable read off off")
  t.equal(modes { isolation = "read committed", read_only = false }, "read committed off off")
  t.equal(modes(), "read committed off off")
  flows.assert_clean(db)
end)

t.each_mode("isolation holds when the first statement is new, and has types to look up", function(db)
  t.sql "DROP TYPE IF EXISTS mood; CREATE TYPE mood AS ENUM ('glad')"
  t.ok(db:transaction(function(tx)
    t.equal(value(tx, "SELECT ?::mood[]", { { "glad" } }), { "glad" })
    t.ok(insert(flows.witness, 1))
    t.equal(value(tx, "SELECT count(*) FROM ledger"), 0)
  end, { isolation = "repeatable read" }))
end)

t.test("a write in a read-only transaction fails", function(db)
  local ok, err = db:transaction(function(tx)
    insert(tx, 1)
  end, { read_only = true })
  t.equal(t.fails("db_query_failed", ok, err).sqlstate, "25006")
end)

t.test("a bad option raises, names itself and holds no connection", function(db)
  local function body() end
  for name, bad in pairs { isolation = "snapshot", attempts = 0, idle_ms = "soon", timeout_ms = -5, retries = 3 } do
    t.contains(t.raises(name, function()
      local _ = db:transaction(body, { [name] = bad })
    end), "transaction.lua:")
  end
  t.raises("function", db.transaction, db, "SELECT 1")
  t.equal({ db:stats().holding, db:transaction_level() }, { 0, 0 })
end)

t.each_mode("the pool is forbidden inside its transaction, and other pools are not", function(db)
  local other = t.pool()
  t.ok(db:transaction(function(tx)
    for name, arguments in pairs(CALLS) do
      t.raises("forbidden", db[name], db, table.unpack(arguments))
    end
    t.raises("forbidden", db.begin, db)
    t.raises("forbidden", db.connection, db, print)
    t.raises("forbidden", db.query_async, db, "SELECT 1")
    t.ok(other:transaction(function(inner)
      t.ok(insert(inner, 1))
      t.ok(insert(tx, 2))
    end))
  end))
  t.ok(insert(db, 3))
  t.equal(ledger(), { 1, 2, 3 })
end)

t.test("a generator made with pg.wrap counts as the transaction's coroutine", function(db)
  t.ok(db:transaction(function(tx)
    t.equal(pg.wrap(function()
      t.raises("forbidden", db.query, db, "SELECT 1")
      t.ok(insert(tx, 1))
      coroutine.yield(db:transaction_level())
    end)(), 1)
  end))
  t.equal(ledger(), { 1 })
end)

t.test("another coroutine may use the pool, but not the transaction", function(db)
  t.ok(db:transaction(function(tx)
    t.ok(insert(tx, 1))
    flows.start(function()
      for name, arguments in pairs(CALLS) do
        t.raises("coroutine", tx[name], tx, table.unpack(arguments))
      end
      t.equal(value(db, "SELECT count(*) FROM ledger"), 0)
    end).join()
  end))
  t.equal(ledger(), { 1 })
end)

t.each_mode("after its end, a transaction is closed and cannot reach the next one", function()
  local db = t.pool { pool_size = 1 }
  for _, outcome in ipairs { true, false } do
    local old
    db:transaction(function(tx)
      old = tx
      return outcome, tx:query "SELECT 1"
    end)
    t.ok(db:transaction(function(tx)
      t.ok(tx:query "SELECT 1")
      for name, arguments in pairs(CALLS) do
        t.fails("transaction_closed", old[name](old, table.unpack(arguments)))
      end
    end))
  end
  t.equal(ledger(), {})
end)

t.each_mode("SQL cannot end the transaction behind the driver's back", function(db)
  local endings = { "COMMIT", "end", "ROLLBACK", "/* a */ abort", "COMMIT AND CHAIN", "ROLLBACK AND CHAIN" }
  for _, ending in ipairs(endings) do
    local sends = {
      function(tx) return tx:execute(ending) end,
      function(tx) return tx:batch { { "SELECT 1" }, { ending } } end,
      function(tx) return tx:script("SELECT 1; " .. ending .. "; BEGIN") end,
    }
    for _, send in ipairs(sends) do
      local ok = db:transaction(function(tx)
        insert(tx, 1)
        send(tx)
        insert(tx, 2)
      end)
      t.equal({ ok, ledger() }, { false, {} }, ending)
    end
  end
  flows.assert_clean(db)
end)

t.each_mode("session state made in a transaction is gone for the next caller", function()
  local db = t.pool { pool_size = 1 }
  local statements = {
    "SET work_mem = '9MB'",
    "SELECT set_config('work_mem', '9MB', false)",
    "SET ROLE pg_monitor",
    "SET SESSION CHARACTERISTICS AS TRANSACTION READ ONLY",
    "CREATE TEMP TABLE scratch (n int)",
    "SELECT pg_advisory_lock(1)",
    "DECLARE held CURSOR WITH HOLD FOR SELECT 1",
    "PREPARE mine AS SELECT 1",
    "LISTEN somewhere",
  }
  for _, sql in ipairs(statements) do
    for _, commits in ipairs { true, false } do
      local ok, err = db:transaction(function(tx)
        return commits, t.ok(tx:execute(sql))
      end)
      t.equal(ok, commits, tostring(err))
      t.equal(value(db, "SELECT leftovers()"), "", sql)
    end
  end
end)

t.test("coroutines that sleep inside transactions see only their own depth and connection", function(db)
  local pids, inside = {}, 0
  local function descend(tx, me, depth)
    pg.sleep(2)
    t.equal({ db:transaction_level(), flows.pid(tx) }, { depth, pids[me] })
    if depth < me * 2 then
      t.ok(tx:transaction(function(inner)
        descend(inner, me, depth + 1)
      end))
    end
    pg.sleep(2)
    t.equal(db:transaction_level(), depth)
  end
  t.together(3, function(me)
    if me < 3 then
      t.ok(db:transaction(function(tx)
        pids[me], inside = flows.pid(tx), inside + 1
        t.eventually(function() return inside == 3 end)
        descend(tx, me, 1)
      end))
    else
      t.eventually(function() return inside == 2 end)
      inside = 3
    end
    t.equal(db:transaction_level(), 0)
  end)
  assert(pids[1] ~= pids[2])
end)

t.test("a call that cannot yield raises on a transaction that was begun by suspending", function(db)
  local err = t.fails("transaction_rolled_back", db:transaction(function(tx)
    insert(tx, 1)
    table.sort({ 1, 2 }, function()
      insert(tx, 2)
    end)
  end))
  t.contains(err, "yield")
  flows.assert_clean(db)
  t.equal(ledger(), {})
end)

t.test("a blocking transaction does not wait for the connection that its coroutine's neighbour holds", function()
  local db, released = t.pool { pool_size = 1 }, false
  local holder = flows.start(db.transaction, db, function(tx)
    insert(tx, 1)
    t.eventually(function() return released end)
  end)
  flows.await_stat(db, "holding", 1)
  string.gsub("x", "x", function()
    t.ok(db:transaction(function(tx)
      insert(tx, 2)
    end))
  end)
  released = true
  t.ok(holder.join())
  t.equal(ledger(), { 1, 2 })
end)

t.test("a pool that always blocks runs transactions in a coroutine", function()
  for id, async in ipairs { false, "immediate" } do
    local db = t.pool { async = async }
    t.ok(db:transaction(function(tx)
      insert(tx, id)
      pg.sleep(1)
      t.fails("constraint_violation", tx:transaction(function(inner)
        insert(inner, id)
      end))
    end))
  end
  t.equal(ledger(), { 1, 2 })
end)

t.test("a transaction's own futures finish before COMMIT, though nobody awaits them", function(db)
  t.ok(db:transaction(function(tx)
    tx:execute_async(flows.INSERT, { 1 })
    tx:async(function()
      pg.sleep(20)
      return tx:transaction(function(inner)
        insert(inner, 2)
      end)
    end)
  end))
  t.equal(ledger(), { 1, 2 })
end)

t.test("a future whose call fails, or is cancelled on the server, fails the transaction", function(db)
  t.fails("constraint_violation", db:transaction(function(tx)
    insert(tx, 1)
    tx:execute_async(flows.INSERT, { 1 })
  end))
  flows.close_gate()
  t.fails("cancelled", db:transaction(function(tx)
    insert(tx, 1)
    local future = tx:query_async "SELECT pass_gate()"
    flows.await_gate()
    future:cancel()
  end))
  flows.assert_clean(db)
  t.equal(ledger(), {})
end)

t.test("a future that outlives a rollback writes nothing", function(db)
  local future
  t.fails("transaction_rolled_back", db:transaction(function(tx)
    future = tx:async(function()
      pg.sleep(20)
      return insert(tx, 1)
    end)
    error "stop"
  end))
  future:await()
  flows.assert_clean(db)
  t.equal(ledger(), {})
end)

t.each_mode("after another session changes a table, one transaction may fail and the next works", function()
  local db = t.pool { pool_size = 1 }
  t.sql "DROP TABLE IF EXISTS shape; CREATE TABLE shape AS SELECT 1 AS a"
  local function read(tx)
    insert(tx, 1)
    tx:execute "DELETE FROM ledger"
    return select(2, tx:query_one "SELECT * FROM shape")
  end
  for _ = 1, 3 do
    t.ok(db:transaction(read))
  end
  t.sql "ALTER TABLE shape ADD b int DEFAULT 2"
  db:transaction(read)
  t.equal(t.ok(db:transaction(read)), { a = 1, b = 2 })
end)

t.each_mode("a transaction uses the types and tables that it has just made", function(db)
  for _, column in ipairs { "int", "text" } do
    t.equal(t.fails("transaction_rolled_back", db:transaction(function(tx)
      t.ok(tx:execute(("CREATE DOMAIN fresh AS %s[]"):format(column)))
      t.ok(tx:execute "CREATE TABLE fresh_rows (v fresh)")
      return false, value(tx, "INSERT INTO fresh_rows VALUES (?) RETURNING v", { { "7" } })
    end)).cause, { column == "int" and 7 or "7" })
  end
end)

t.each_mode("no snapshot is taken before the first statement, so LOCK and SET TRANSACTION can lead", function()
  for id, case in ipairs { {}, { timeout_ms = 20000 }, { pooler = true } } do
    t.equal(t.ok(t.pool({ pooler = case.pooler }):transaction(function(tx)
      t.ok(tx:execute "SET TRANSACTION DEFERRABLE")
      t.ok(tx:execute "LOCK TABLE at_commit")
      t.ok(insert(flows.witness, id))
      return value(tx, "SELECT count(*) FROM ledger")
    end, { isolation = "repeatable read", timeout_ms = case.timeout_ms })), id)
  end
end)

t.each_mode("SET LOCAL and SET CONSTRAINTS last for the transaction", function()
  local db = t.pool { pool_size = 1 }
  t.fails("constraint_violation", db:transaction(function(tx)
    t.ok(tx:execute "SET LOCAL work_mem = '9MB'")
    t.ok(tx:execute "SET CONSTRAINTS ALL IMMEDIATE")
    t.equal(value(tx, "SELECT leftovers()"), "setting")
    t.equal(tx:execute "INSERT INTO unique_at_commit VALUES (1), (1)", false)
  end))
  flows.assert_clean(db)
end)
