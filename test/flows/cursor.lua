local flows = require "flows"
local pg = require "pgev"
local t = require "support"

local insert, ledger = flows.insert, flows.ledger
local SERIES = "SELECT generate_series(1, ?::int) AS n"

t.each_mode("fetch gives the rows in order, then nothing, and the connection comes back", function(db)
  local cursor = t.ok(db:cursor(SERIES, { 5 }))
  t.equal(t.ok(cursor:fetch(2)), { { n = 1 }, { n = 2 } })
  t.equal(t.ok(cursor:fetch(1)), { { n = 3 } })
  t.equal(t.ok(cursor:fetch()), { { n = 4 }, { n = 5 } })
  t.equal(t.ok(cursor:fetch()), {})
  t.equal(t.ok(cursor:fetch()), {})
  flows.assert_clean(db)
end)

t.each_mode("rows visits every row once, whatever the count", function(db)
  for _, count in ipairs { 0, 1, 100, 1000, 2000, 2501 } do
    local seen = {}
    for row in t.ok(db:cursor(SERIES, { count })):rows() do
      seen[#seen + 1] = row.n
    end
    t.equal(seen, flows.range(1, count))
  end
  flows.assert_clean(db)
end)

t.each_mode("a cursor takes the parameters and options of a query, and gives its values", function(db)
  local SQL = "-- why?\nSELECT :list::int[] AS a, :doc::jsonb AS j, NULL AS z, 19.99 AS n;"
  local params = { list = { 1, 2 }, doc = { k = "v" } }
  for _, opts in ipairs { {}, { positional = true }, { prepare = false } } do
    local cursor <close> = t.ok(db:cursor(SQL, params, opts))
    t.equal({ cursor:fetch() }, { db:query(SQL, params, opts) })
  end
end)

t.each_mode("cursors of different shapes follow each other on one connection", function()
  local db = t.pool { pool_size = 1 }
  for _ = 1, 3 do
    for sql, row in pairs { ["SELECT 1 AS a"] = { a = 1 }, ["SELECT 'x' AS b, true AS c"] = { b = "x", c = true } } do
      local cursor <close> = t.ok(db:cursor(sql))
      t.equal(t.ok(cursor:fetch()), { row })
    end
  end
end)

t.each_mode("a cursor reads one snapshot, while its coroutine goes on using the pool", function(db)
  t.ok(db:execute "INSERT INTO ledger SELECT generate_series(1, 3)")
  local cursor <close> = t.ok(db:cursor "SELECT id FROM ledger ORDER BY id")
  t.ok(db:execute "DELETE FROM ledger")
  t.equal(#t.ok(cursor:fetch(10)), 3)
end)

local LEAVINGS = {
  close = function(cursor)
    t.ok(cursor:fetch(1))
    cursor:close()
    cursor:close()
  end,
  ["<close>"] = function(cursor)
    local closing <close> = cursor
    t.ok(closing:fetch(1))
  end,
  ["break"] = function(cursor)
    local closing <close> = cursor
    for row in closing:rows() do
      if row.n == 1 then
        break
      end
    end
  end,
  ["a raise"] = function(cursor)
    t.raises("enough", function()
      local closing <close> = cursor
      for _ in closing:rows() do
        error "enough"
      end
    end)
  end,
}

for name, leave in pairs(LEAVINGS) do
  t.each_mode(("leaving by %s after one row returns the connection"):format(name), function()
    local db = t.pool { pool_size = 1 }
    local cursor = t.ok(db:cursor(SERIES, { 1000000000 }))
    leave(cursor)
    t.eventually(function() return db:stats().holding == 0 end, 2000)
    flows.assert_clean(db)
    t.equal(cursor:fetch(), false)
  end)
end

t.each_mode("a cursor that is collected returns its connection", function()
  local db = t.pool { pool_size = 1, query_timeout_ms = 300000 }
  t.ok(t.ok(db:cursor(SERIES, { 100000 })):fetch(1))
  flows.collect_until(function() return db:stats().holding == 0 end)
  flows.assert_clean(db)
end)

t.test("closing the coroutine in the middle of a fetch returns the connection", function()
  local db = t.pool { pool_size = 1, query_timeout_ms = 300000 }
  flows.close_gate()
  local task = flows.start(function()
    local cursor <close> = t.ok(db:cursor "SELECT pass_gate()")
    cursor:fetch()
  end)
  flows.await_gate()
  assert(coroutine.close(task.coroutine))
  flows.assert_clean(db)
end)

t.each_mode("bad SQL or parameters fail when the cursor is opened", function(db)
  local err = t.fails("syntax_error", db:cursor "SELECT nope FROM ledger")
  t.equal(err.position, 8)
  t.fails("invalid_parameter", db:cursor(SERIES, { 1.5 }))
  flows.assert_clean(db)
end)

t.each_mode("a failure midway is given by fetch and raised by rows, never taken for the end", function(db)
  local SQL = "SELECT 1 / (5000 - generate_series(1, 9000))"
  local cursor = t.ok(db:cursor(SQL))
  t.ok(cursor:fetch(10))
  t.equal(t.fails("db_query_failed", cursor:fetch(9000)).sqlstate, "22012")
  t.equal(cursor:fetch(), false)
  t.equal(t.raises("22012", function()
    for _ in t.ok(db:cursor(SQL)):rows() do
      collectgarbage "count"
    end
  end).code, "db_query_failed")
  flows.assert_clean(db)
end)

t.each_mode("a lost connection is an error, not the end", function(db)
  local cursor = t.ok(db:cursor(SERIES, { 100000 }))
  t.ok(cursor:fetch(1))
  flows.kill "state = 'idle in transaction'"
  t.fails("connection_lost", cursor:fetch(100000))
  flows.assert_clean(db)
end)

t.each_mode("a fetch that times out returns the connection", function(db)
  flows.close_gate()
  local cursor = t.ok(db:cursor("SELECT pass_gate()", nil, { timeout_ms = 300 }))
  t.fails("timeout", cursor:fetch())
  flows.assert_clean(db)
end)

t.test("the budget is for each fetch, and the consumer may take its time between them", function()
  local db = t.pool { query_timeout_ms = 300 }
  local cursor <close> = t.ok(db:cursor "SELECT pg_sleep(0.05) FROM generate_series(1, 9)")
  for _ = 1, 8 do
    t.equal(#t.ok(cursor:fetch(1)), 1)
  end
  pg.sleep(1000)
  t.equal(#t.ok(cursor:fetch(1)), 1)
end)

t.test("a slow consumer holds the server back", function(db)
  t.sql "CREATE SEQUENCE produced"
  local cursor <close> = t.ok(db:cursor "SELECT nextval('produced'), generate_series(1, 100000000)")
  t.ok(cursor:fetch(10))
  pg.sleep(100)
  t.between(flows.value(db, "SELECT last_value FROM produced"), 10, 10000)
end)

t.test("a count that is not a positive integer raises", function(db)
  local cursor <close> = t.ok(db:cursor(SERIES, { 3 }))
  for _, count in ipairs { 0, -1, 1.5, "ALL" } do
    t.raises("fetch", cursor.fetch, cursor, count)
  end
  t.equal(#t.ok(cursor:fetch(6 / 2)), 3)
end)

t.each_mode("in a transaction, cursors see its writes and interleave with its calls", function(db)
  t.ok(db:transaction(function(tx)
    t.ok(tx:execute "INSERT INTO ledger SELECT generate_series(1, 3)")
    local other <close> = t.ok(tx:cursor(SERIES, { 100 }))
    for row in t.ok(tx:cursor "SELECT id FROM ledger ORDER BY id"):rows() do
      t.equal(t.ok(other:fetch(1)), { { n = row.id } })
      t.ok(insert(tx, row.id + 10))
    end
    other:close()
    t.equal(flows.value(tx, "SELECT leftovers()"), "")
  end))
  t.equal(ledger(), { 1, 2, 3, 11, 12, 13 })
end)

t.each_mode("a cursor's failure fails its transaction", function(db)
  t.fails("db_query_failed", db:transaction(function(tx)
    insert(tx, 1)
    t.ok(tx:cursor "SELECT 1 / (2 - generate_series(1, 3))"):fetch()
  end))
  t.equal(ledger(), {})
end)

t.each_mode("a cursor ends with its transaction or savepoint, and closing it then harms nothing", function(db)
  local outer = t.ok(db:transaction(function(tx)
    local inner = t.fails("transaction_rolled_back", tx:transaction(function(savepoint)
      return false, t.ok(savepoint:cursor(SERIES, { 5 }))
    end)).cause
    inner:close()
    t.ok(insert(tx, 1))
    return t.ok(tx:cursor(SERIES, { 5 }))
  end))
  t.fails("transaction_closed", outer:fetch())
  outer:close()
  t.equal(ledger(), { 1 })
  flows.assert_clean(db)
end)

t.each_mode("each row of a transaction's cursor can have a savepoint", function(db)
  t.ok(db:transaction(function(tx)
    for row in t.ok(tx:cursor(SERIES, { 4 })):rows() do
      tx:transaction(function(inner)
        insert(inner, row.n // 2)
      end)
    end
  end))
  t.equal(ledger(), { 0, 1, 2 })
end)

t.each_mode("what a cursor's query wrote is committed once it has been read to the end", function(db)
  t.sql [[CREATE OR REPLACE FUNCTION record(id int) RETURNS int LANGUAGE sql
    AS 'INSERT INTO ledger VALUES (id) RETURNING id']]
  local cursor <close> = t.ok(db:cursor "SELECT record(generate_series(1, 2))")
  t.equal(#t.ok(cursor:fetch()), 2)
  t.equal(t.ok(cursor:fetch()), {})
  t.equal(ledger(), { 1, 2 })
end)

t.test("closing the pool under a cursor fails its next fetch", function(db)
  local cursor = t.ok(db:cursor(SERIES, { 100000 }))
  t.equal(db:close(10), false)
  t.fails("closed", cursor:fetch())
end)

t.each_mode("rows walks a result whose rows are wide", function()
  local db, count = t.pool { max_result_bytes = 32 << 20 }, 0
  for _ in t.ok(db:cursor "SELECT repeat('x', 100000) FROM generate_series(1, 500)"):rows() do
    count = count + 1
  end
  t.equal(count, 500)
end)

t.test("a cursor that is forgotten is closed after idle_ms", function(db)
  local cursor <close> = t.ok(db:cursor(SERIES, { 5 }, { idle_ms = 300 }))
  flows.assert_clean(db)
  t.fails("timeout", cursor:fetch())
end)

t.test("coroutines that share a cursor get each row once", function(db)
  local cursor <close>, seen = t.ok(db:cursor(SERIES, { 2500 })), {}
  t.together(3, function()
    for row in cursor:rows() do
      seen[#seen + 1] = row.n
    end
  end)
  table.sort(seen)
  t.equal(seen, flows.range(1, 2500))
end)
