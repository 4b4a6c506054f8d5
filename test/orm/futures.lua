local fixture = require "orm.fixture"
local pg = require "pgev"
local t = require "support"

local SLEEP = "SELECT pg_sleep(60)"
local PATIENT = { timeout_ms = 0 }
local DEBIT = "UPDATE players SET gold = gold - 1 WHERE uid = 1"

local function gold()
  return tonumber(t.sql "SELECT gold FROM players WHERE uid = 1")
end

local function later(ms, ...)
  return pg.async(function(...)
    pg.sleep(ms)
    return ...
  end, ...)
end

local function outcome(future)
  return table.pack(future:await())
end

local function returning(...)
  local values = table.pack(...)
  return function()
    return table.unpack(values, 1, values.n)
  end
end

local function never()
  error "this must not run"
end

-- Declares a test for a coroutine, and again for the main thread.
local function anywhere(name, body)
  t.test(name, body)
  t.main_thread(name .. " (main thread)", body)
end

-- Runs a script in a process of its own, and gives all that it wrote.
local function output_of(script)
  local path = t.shell.write(t.tmp .. "/script.lua", 'local pg = require "pgev"\n' .. script)
  return t.shell.run { "sh", "-c", '"$PGEV_LUA" "$0" 2>&1', path }
end

local CALLS = {
  query = { "SELECT ?::int AS n", { 1 } },
  query_one = { "SELECT 1 WHERE ?", { false } },
  execute = { "UPDATE players SET level = level WHERE gold = ?", { 300 } },
  batch = { { { "SELECT ?::int AS n", { 1 } }, { "SELECT 2 AS n" } } },
  transaction = { returning("a", nil, 3) },
}

for _, async in ipairs { true, "immediate" } do
  anywhere(("under async = %s each twin gives what its plain call gives"):format(async), function()
    local db = t.pool { async = async }
    for name, args in pairs(CALLS) do
      local future = db[name .. "_async"](db, table.unpack(args))
      t.equal(future:is_ready(), async == "immediate", name)
      local want = table.pack(db[name](db, table.unpack(args)))
      t.equal(want[1], true)
      t.equal(outcome(future), want, name)
      t.equal(outcome(future), want, name)
      t.equal({ future:is_ready(), future:is_failed() }, { true, false })
    end
    local positional = db:query_async("SELECT 1 AS n", nil, { positional = true })
    t.equal({ positional:await() }, { true, { { 1 } }, { "n" } })
    local failing = db:query_async "SELECT 1 / 0"
    t.equal(t.fails("db_query_failed", failing:await()).sqlstate, "22012")
    t.equal({ failing:is_ready(), failing:is_failed() }, { true, true })
  end)
end

t.test("under async = false each twin raises, on the pool and in a transaction", function()
  local db = t.pool { async = false }
  for name, args in pairs(CALLS) do
    t.raises("not an async connection", db[name .. "_async"], db, table.unpack(args))
  end
  t.ok(db:transaction(function(tx)
    t.raises("not an async connection", tx.query_async, tx, "SELECT 1")
    t.raises("not an async connection", tx.async, tx, never)
  end))
end)

t.test("misuse of a twin raises at the caller's line, as it does for the plain call", function(db)
  for _, sql in ipairs { 7, "BEGIN" } do
    t.raises("futures.lua", function()
      db:query_async(sql)
    end)
  end
  t.raises("function", pg.async, 7)
  t.raises("function", pg.done().and_then, pg.done(), 7)
end)

t.test("parameters are copied before a twin returns", function(db)
  local function check(executor)
    local params = { { 1 } }
    local futures = { executor:query_one_async("SELECT ?::int[] AS v", params) }
    futures[2] = executor:batch_async { { "SELECT ?::int[] AS v", params } }
    params[1][1] = 2
    local results = t.ok(pg.all(futures):await())
    t.equal({ results[1].v, results[2][1].rows[1].v }, { { 1 }, { 1 } })
  end
  check(db)
  t.ok(db:transaction(check))
end)

t.test("a future runs whether or not it is awaited or kept", function(db)
  db:execute_async(DEBIT)
  collectgarbage()
  t.eventually(function()
    return gold() == 49
  end)
end)

local BOOM = pg.error("timeout", "boom")

-- What a function returns, and what its future then gives.
local RULES = {
  { returning(), table.pack(true) },
  { returning(7), table.pack(true, 7) },
  { returning("a", nil, "c"), table.pack(true, "a", nil, "c") },
  { returning(true, 7), table.pack(true, 7) },
  { returning(true, false), table.pack(true, false) },
  { returning(true, nil), table.pack(true, nil) },
  { returning(false, BOOM), table.pack(false, BOOM) },
  { returning(false, "text"), table.pack(false, "text") },
  { function() error(BOOM) end, table.pack(false, BOOM) },
  { function() return pg.done(1, 2) end, table.pack(true, 1, 2) },
  { function() return pg.fail(BOOM) end, table.pack(false, BOOM) },
  { function() return later(1, later(2, 7)) end, table.pack(true, 7) },
  { function() return later(1, false, BOOM) end, table.pack(false, BOOM) },
}

anywhere("every kind of callback flattens, wraps and fails by the same rules", function(db)
  for i, rule in ipairs(RULES) do
    local fn, want = table.unpack(rule)
    for kind, future in pairs {
      async = pg.async(fn),
      pool = db:async(fn),
      settled = pg.done():and_then(fn),
      pending = later(1):and_then(fn),
      on_error = pg.fail("x"):and_then(never, fn),
      catch = later(1, false, "x"):catch(fn),
    } do
      t.equal(outcome(future), want, ("rule %d, %s"):format(i, kind))
    end
  end
end)

t.test("a raise fails the future with its message, and reaches nobody else", function()
  local ok, err = later(1):and_then(never):await()
  t.equal(ok, false)
  t.contains(err, "this must not run")
end)

t.test("a bug in a future's function keeps its traceback", function(db)
  local function cast_spell(spell)
    return spell.cost
  end
  local function careless()
    t.ok(db:ping())
    local cost = cast_spell(nil)
    return cost
  end
  for _, future in ipairs { pg.async(careless), db:async(careless), later(1):and_then(careless) } do
    local err = t.fails("db_query_failed", future:await())
    t.contains(err.cause, "attempt to index a nil value")
    t.contains(err.traceback, "cast_spell")
    t.equal(err.maybe_applied, true)
    t.contains(t.fails("db_query_failed", pg.all({ future }):await()).traceback, "cast_spell")
  end
  local asserted = pg.async(function() assert(db:query "SELEC 1") end)
  t.contains(t.fails("syntax_error", asserted:await()).traceback, "futures.lua")
end)

t.test("a value that a future's function chose to raise is its error, unchanged", function()
  for _, raised in ipairs { "sold_out", { code = "sold_out" }, 404 } do
    local ok, err = pg.async(function() error(raised, 0) end):await()
    t.equal({ ok, rawequal(err, raised) }, { false, true })
  end
end)

t.test("a twin wakes all who await it, in order, but for those that were closed", function(db)
  local future, order, waiters = db:query_one_async "SELECT 7 AS n", {}, {}
  for i = 1, 4 do
    waiters[i] = pg.spawn(function()
      local row = t.ok(future:await())
      order[#order + 1] = i * row.n
      coroutine.close(waiters[3])
    end)
  end
  coroutine.close(waiters[1])
  t.ok(future:await())
  t.equal(order, { 14, 28 })
end)

t.test("a twin that its own on_query cancels spoils no later one", function()
  local future
  local db = t.pool { on_query = function() future:cancel() end }
  future = db:query_async "SELECT 1"
  t.fails("cancelled", future:await())
  t.equal(t.ok(db:query_one_async("SELECT 2 AS n"):await()), { n = 2 })
end)

anywhere("twins build large results in slices, side by side, and can be cancelled meanwhile", function(db)
  local sql, turns = "SELECT n, n::text AS s FROM generate_series(1, ?::int) n", 0
  local rows, batch = db:query_async(sql, { 100000 }), db:batch_async { { sql, { 50000 } }, { sql, { 50000 } } }
  t.equal(t.ok(rows:await())[100000], { n = 100000, s = "100000" })
  t.equal(t.ok(batch:await())[2].rows[50000].n, 50000)
  local decoding = t.pool { decode = { text = function(s) turns = turns + 1 return s end } }
  local cut = decoding:query_async(sql, { 300000 })
  t.eventually(function() return turns > 0 end)
  t.equal(cut:cancel(), true)
  pg.sleep(20)
  t.between(turns, 1, 299999)
  t.equal(t.ok(decoding:query_one_async(sql, { 1 }):await()).s, "1")
end)

t.test("cancelling 20,000 waiters of one future looks at each of them once", function(db)
  local core, looks = require "pgev.core", 0
  local count_waiters = core.count_waiters
  t.defer(function() core.count_waiters = count_waiters end)
  function core.count_waiters(signal)
    looks = looks + count_waiters(signal)
    return count_waiters(signal)
  end
  local source, waiters = db:query_async(SLEEP, nil, PATIENT), {}
  for i = 1, 20000 do
    waiters[i] = pg.async(source.await, source)
  end
  pg.all(waiters):cancel()
  t.fails("cancelled", source:await())
  t.equal(looks, 20000)
end)

t.test("values pass over catch, and failures over and_then", function()
  t.equal(outcome(later(1, 1, nil, 3):catch(never):and_then(table.pack)), table.pack(true, table.pack(1, nil, 3)))
  t.equal(outcome(pg.fail(BOOM):and_then(never):and_then(never)), table.pack(false, BOOM))
  t.equal(outcome(pg.fail(BOOM):and_then(never):catch(function(err)
    return err.code
  end)), table.pack(true, "timeout"))
  t.equal(outcome(pg.done():and_then(returning(false, BOOM), never)), table.pack(false, BOOM))
end)

t.test("pg.done keeps its values as they are", function()
  t.equal(outcome(pg.done(false, "x")), table.pack(true, false, "x"))
  t.equal(outcome(pg.done(true, nil)), table.pack(true, true, nil))
end)

anywhere("a callback may query, await and sleep", function(db)
  local future = db:query_one_async("SELECT 2 AS n"):and_then(function(row)
    pg.sleep(1)
    local tripled = t.ok(db:query_one_async("SELECT ?::int * 3 AS n", { row.n }):await())
    return db:query_one("SELECT ?::int + 1 AS n", { tripled.n })
  end)
  t.equal(t.ok(future:await()), { n = 7 })
end)

t.test("a future's callbacks run once each, in order, and all its waiters wake", function()
  local source, order = later(5, "v"), {}
  for i = 1, 5 do
    source:and_then(function()
      order[#order + 1] = i
    end)
  end
  t.equal(t.together(3, function()
    return source:await()
  end), { { true, "v" }, { true, "v" }, { true, "v" } })
  pg.sleep(1)
  t.equal(order, { 1, 2, 3, 4, 5 })
end)

t.test("a callback that waits does not hold up the others", function()
  local source, second_ran = later(1), false
  local first = source:and_then(function()
    t.eventually(function()
      return second_ran
    end)
  end)
  source:and_then(function()
    second_ran = true
  end)
  t.ok(first:await())
end)

t.test("a future that would wait for itself fails", function()
  local future
  future = later(1):and_then(function()
    return future
  end)
  t.eventually(function()
    return future:is_failed()
  end, 2000)
end)

local LONG = 100000

local function chain(future, fn)
  for _ = 1, LONG do
    future = future:and_then(fn)
  end
  return future
end

local function increment(n)
  return n + 1
end

t.test("a chain of 100,000 and_thens does not overflow the stack", function()
  t.equal(t.ok(chain(later(1, 0), increment):await()), LONG)
  t.equal(t.ok(chain(pg.done(0), increment):await()), LONG)
  t.fails("timeout", chain(later(1, false, BOOM), never):await())
end)

t.test("100,000 futures that each return the next do not overflow the stack", function()
  local function count_from(n)
    return n == LONG and n or pg.done(n + 1):and_then(count_from)
  end
  t.equal(t.ok(pg.async(count_from, 0):await()), LONG)
end)

t.test("cancelling the end of a chain of 100,000 stops its statement", function(db)
  local last = chain(db:query_async(SLEEP, nil, PATIENT), never)
  fixture.await_running(SLEEP, 1)
  last:cancel()
  t.fails("cancelled", last:await())
  fixture.await_running(SLEEP, 0)
end)

anywhere("pg.all gives first values in the order of its list", function(db)
  local no_row = db:query_one_async "SELECT 1 WHERE false"
  local all = pg.all { later(9, "a", "dropped"), no_row, pg.done(false), later(1, "d") }
  t.equal(t.ok(all:await()), { "a", nil, false, "d", n = 4 })
  t.equal(t.ok(pg.all({}):await()), { n = 0 })
  local twice = later(1, 7)
  t.equal(t.ok(pg.all({ twice, twice }):await()), { 7, 7, n = 2 })
  t.equal(t.ok(pg.all({ twice, no_row }):await()), { 7, n = 2 })
end)

t.test("pg.all waits for every future, then gives the first error with its index", function(db)
  local failing, slow = db:query_async "SELECT 1 / 0", later(50, false, BOOM)
  local err = t.fails("db_query_failed", pg.all({ pg.done(), failing, slow }):await())
  t.equal({ err.index, err.sqlstate, slow:is_ready(), pg.is_error(err) }, { 2, "22012", true, true })
  t.equal(select(2, failing:await()).index, nil)
  local ok, plain = pg.all({ pg.done(), pg.fail "text" }):await()
  t.equal({ ok, plain.index }, { false, 2 })
  t.contains(plain, "text")
end)

t.test("pg.all takes 100,000 futures, and reads its list at once", function()
  local source, futures = later(1, 0), {}
  for i = 1, LONG do
    futures[i] = source:and_then(returning(i))
  end
  local all = pg.all(futures)
  futures[LONG] = nil
  t.equal(t.ok(all:await())[LONG], LONG)
end)

-- Each gives a future that is sleeping on the server.
local SLEEPERS = {
  ["a query"] = function(db)
    return db:query_async(SLEEP, nil, PATIENT)
  end,
  ["a function"] = function(db)
    return pg.async(function()
      db:query(SLEEP, nil, PATIENT)
      db:execute(DEBIT)
    end)
  end,
  ["a transaction"] = function(db)
    return db:transaction_async(function(tx)
      tx:execute(DEBIT)
      tx:query(SLEEP, nil, PATIENT)
    end)
  end,
  ["a transaction's own future"] = function(db)
    return db:transaction_async(function(tx)
      tx:execute(DEBIT)
      tx:query_async(SLEEP, nil, PATIENT)
    end)
  end,
  ["a flattened future"] = function(db)
    return later(1):and_then(function()
      return db:query_async(SLEEP, nil, PATIENT)
    end)
  end,
  ["a function that awaits"] = function(db)
    return pg.async(function()
      return db:query_async(SLEEP, nil, PATIENT):await()
    end)
  end,
  ["pg.all"] = function(db)
    return pg.all { pg.done(), db:query_async(SLEEP, nil, PATIENT) }
  end,
}

for name, start in pairs(SLEEPERS) do
  t.test(("cancelling %s stops the statement on the server"):format(name), function()
    local db = t.pool { pool_size = 1 }
    local future = start(db)
    fixture.await_running(SLEEP, 1)
    future:cancel()
    t.fails("cancelled", future:await())
    fixture.await_running(SLEEP, 0)
    t.equal(t.ok(db:query_one "SELECT gold FROM players WHERE uid = 1").gold, 50)
    t.equal({ db:stats().holding, db:stats().pending_async }, { 0, 0 })
  end)
end

t.test("a cancelled write that was sent may have been applied, and one still queued was not", function()
  local proxy = t.proxy()
  local db = t.pool { url = proxy.url, pool_size = 1, pipeline = false }
  t.warm(db.execute, db, DEBIT)
  proxy:drop_replies()
  local sent, queued = db:execute_async(DEBIT), db:execute_async(DEBIT)
  t.eventually(function()
    return gold() == 43
  end)
  local derived = sent:and_then(never)
  queued:cancel()
  derived:cancel()
  t.equal(t.fails("cancelled", queued:await()).maybe_applied, false)
  t.equal(t.fails("cancelled", sent:await()).maybe_applied, true)
  t.equal(t.fails("cancelled", derived:await()).maybe_applied, true)
  proxy:disconnect()
  t.ok(db:ping())
  t.equal(gold(), 43)
end)

t.test("a function that is cancelled after a write does not claim that nothing was applied", function(db)
  local written = false
  local future = pg.async(function()
    written = db:execute(DEBIT)
    pg.sleep(60000)
  end)
  t.eventually(function()
    return written
  end)
  future:cancel()
  t.equal(t.fails("cancelled", future:await()).maybe_applied, true)
end)

t.test("cancel wakes waiters, runs catch and closes the function's variables", function()
  local closed = false
  local future = pg.async(function()
    local _ <close> = setmetatable({}, { __close = function() closed = true end })
    pg.sleep(60000)
  end)
  local caught = future:catch(function(err)
    return err.code
  end)
  local results = t.together {
    function()
      return future:await()
    end,
    function()
      pg.sleep(1)
      future:cancel()
    end,
  }
  t.fails("cancelled", table.unpack(results[1]))
  t.equal({ t.ok(caught:await()), closed }, { "cancelled", true })
end)

t.test("cancel leaves a settled future as it is, and may be repeated", function()
  local done, pending = pg.done(1), later(60000)
  for _ = 1, 2 do
    done:cancel()
    pending:cancel()
  end
  t.equal(t.ok(done:await()), 1)
  t.fails("cancelled", pending:await())
end)

t.test("cancelling one branch leaves a source that another still needs", function()
  local source = later(20, 1)
  local dropped, kept = source:and_then(never), source:and_then(increment)
  dropped:cancel()
  t.fails("cancelled", dropped:await())
  t.equal(t.ok(kept:await()), 2)
end)

t.test("a future that cancels itself stops at its next call, which is not sent", function(db)
  local future, went_on
  future = pg.async(function()
    pg.sleep(1)
    future:cancel()
    db:execute(DEBIT)
    went_on = true
  end)
  t.fails("cancelled", future:await())
  t.ok(db:close())
  t.equal({ gold(), went_on }, { 50 })
end)

t.test("closing a coroutine that awaits leaves the future running", function()
  local future = later(10, 7)
  local waiter = coroutine.create(future.await)
  t.equal({ coroutine.resume(waiter, future) }, { true, pg.PENDING })
  assert(coroutine.close(waiter))
  t.equal(t.ok(future:await()), 7)
end)

t.test("a failure is logged if its only waiter was closed before it came", function(db)
  local waiter = coroutine.create(function()
    db:query_async("SELECT no_such_column"):await()
  end)
  assert(coroutine.resume(waiter))
  assert(coroutine.close(waiter))
  t.eventually(function()
    collectgarbage()
    return t.logs[1]
  end)
  t.contains(t.logs[1], "no_such_column")
end)

t.test("a transaction's futures, and what is chained to them, finish before COMMIT", function(db)
  local last
  t.ok(db:transaction(function(tx)
    tx:execute_async(DEBIT)
    last = tx:async(function()
      pg.sleep(30)
      return tx:transaction(function(inner)
        inner:execute_async(DEBIT)
      end)
    end)
    tx:query_async("SELECT pg_sleep(0.02)"):and_then(function()
      return tx:execute(DEBIT)
    end)
  end))
  t.equal({ last:is_ready(), last:is_failed(), gold() }, { true, false, 47 })
end)

t.test("an explicit commit waits for the transaction's futures too", function(db)
  local ok, tx <close> = db:begin()
  assert(ok)
  tx:async(function()
    pg.sleep(20)
    return tx:execute(DEBIT)
  end)
  t.ok(tx:commit())
  t.equal(gold(), 49)
end)

for _, async in ipairs { true, "immediate" } do
  anywhere(("under async = %s a failed statement that nobody awaits rolls back"):format(async), function()
    local err = t.fails("db_query_failed", t.pool({ async = async }):transaction(function(tx)
      t.ok(tx:execute_async(DEBIT):await())
      tx:query_async "SELECT 1 / 0"
    end))
    t.equal({ err.sqlstate, gold() }, { "22012", 50 })
  end)
end

t.test("a transaction's future that raises halfway, unobserved, is never half committed", function(db)
  local ok = db:transaction(function(tx)
    tx:async(function()
      tx:execute(DEBIT)
      error "before the credit"
    end)
  end)
  t.equal({ ok, gold() }, { false, 50 })
end)

t.test("cancelling a transaction's future rolls the transaction back", function(db)
  t.fails("cancelled", db:transaction(function(tx)
    t.ok(tx:execute(DEBIT))
    local future = tx:query_async(SLEEP, nil, PATIENT)
    fixture.await_running(SLEEP, 1)
    future:cancel()
  end))
  t.equal(gold(), 50)
  fixture.await_running(SLEEP, 0)
end)

t.test("a transaction's future that is cancelled between two statements is never half committed", function(db)
  local ok = db:transaction(function(tx)
    local debited
    local future = tx:async(function()
      debited = tx:execute(DEBIT)
      pg.sleep(60000)
    end)
    t.eventually(function()
      return debited
    end)
    future:cancel()
  end)
  t.equal({ ok, gold() }, { false, 50 })
end)

t.test("a transaction's future cannot use the pool, until the transaction has ended", function(db)
  local future = t.ok(db:transaction(function(tx)
    t.ok(tx:async(function()
      t.raises("forbidden", db.execute, db, DEBIT)
      t.equal(db:transaction_level(), 1)
    end):await())
    return tx:query_async "SELECT 1"
  end))
  t.ok(future:and_then(function()
    return db:execute(DEBIT)
  end):await())
end)

t.test("a rollback leaves none of the transaction's futures pending or applied", function(db)
  local future
  t.fails("transaction_rolled_back", db:transaction(function(tx)
    future = tx:async(function()
      pg.sleep(20)
      return tx:execute(DEBIT)
    end)
    return false, "undo"
  end))
  future:await()
  t.equal(gold(), 50)
end)

t.test("inside a transaction the pool's twins raise, and after it the transaction's fail", function(db)
  local ended = t.ok(db:transaction(function(tx)
    t.raises("forbidden", db.query_async, db, "SELECT 1")
    t.raises("forbidden", db.transaction_async, db, never)
    t.raises("forbidden", db.async, db, never)
    t.together(1, function()
      t.raises("coroutine", tx.query_async, tx, "SELECT 1")
    end)
    return tx
  end))
  t.fails("transaction_closed", ended:query_async("SELECT 1"):await())
end)

t.test("transaction_async leaves its caller outside the transaction", function(db)
  local future = db:transaction_async(function(tx)
    pg.sleep(10)
    return t.ok(tx:execute(DEBIT)).affected, db:transaction_level()
  end)
  t.equal(db:transaction_level(), 0)
  t.ok(db:query "SELECT 1")
  t.equal({ future:await() }, { true, 1, 1 })
end)

t.test("close waits for pending futures", function(db)
  local future = db:query_async "SELECT pg_sleep(0.05)"
  t.ok(db:close())
  t.ok(future:await())
  t.fails("closed", db:query_async("SELECT 1"):await())
end)

t.test("a failure that nobody looked at is logged, once, in its pool's log", function(db)
  db:query_async("SELECT no_such_column"):and_then(never):and_then(never)
  t.eventually(function()
    collectgarbage()
    return t.logs[1]
  end)
  collectgarbage()
  pg.sleep(5)
  t.equal(#t.logs, 1)
  t.contains(t.logs[1], "no_such_column")
end)

t.test("by the end of the process, only the failures that nobody looked at were logged", function()
  local output = output_of [[
    local function failing(text)
      return pg.async(function() pg.sleep(1) return false, text end)
    end
    kept = failing "ignored and kept"
    pg.fail "ignored at once"
    pg.async(error, "ignored raise")
    pg.all { failing "ignored in all" }
    local late, checked = failing "seen late", failing "seen by is_failed"
    failing("seen by catch"):and_then(print):catch(function() end)
    pg.all({ failing "seen in all", failing "seen beside it" }):await()
    pg.async(pg.sleep, 60000):cancel()
    pg.run()
    late:await()
    checked:is_failed()
  ]]
  for _, text in ipairs { "ignored and kept", "ignored at once", "ignored raise", "ignored in all" } do
    t.equal(select(2, output:gsub(text, "")), 1, text)
  end
  t.lacks(output, "seen")
  t.lacks(output, "cancel")
end)

t.test("a script can await at top level, and pg.run waits for futures", function()
  t.equal(output_of [[
    local db = pg.pool()
    local function show(row) print(row.n) end
    show(select(2, db:query_one_async("SELECT 1 AS n"):await()))
    db:query_one_async("SELECT 2 AS n"):and_then(show)
    pg.run()
    print(3)
  ]], "1\n2\n3")
end)

t.test("futures that have settled leave no memory behind", function(db)
  local function kilobytes_after_round()
    for _ = 1, 1000 do
      t.ok(pg.all({ db:query_async("SELECT 1"):and_then(returning(1)) }):await())
    end
    collectgarbage()
    collectgarbage()
    return collectgarbage "count"
  end
  local before = kilobytes_after_round()
  t.between(kilobytes_after_round() - before, -math.huge, 40)
end)
