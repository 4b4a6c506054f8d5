-- A transaction's futures travel together, and keep their order, results and errors.
local pg = require "pgev"
local t = require "support"

local ADD = "UPDATE tills SET gold = gold * 2 + ? WHERE id = ? RETURNING gold"

t.before_each(function()
  t.sql [[DROP TABLE IF EXISTS tills; CREATE TABLE tills (id int PRIMARY KEY, gold int8 CHECK (gold >= 0));
    INSERT INTO tills SELECT g, 0 FROM generate_series(1, 40) g]]
end)

-- Makes a future for each amount, and gives them with the transaction's outcome.
local function add_each(db, id, amounts, options)
  local futures = {}
  return futures, db:transaction(function(tx)
    for i, amount in ipairs(amounts) do
      futures[i] = tx:query_one_async(ADD, { amount, id }, options and options[i])
    end
  end)
end

local function warm_pool(config)
  config.query_timeout_ms = 60000
  local db = t.pool(config)
  for _ = 1, 30 do
    t.ok(select(2, add_each(db, 40, { 0, 0 })))
  end
  return db
end

local function gold(id)
  return t.sql("SELECT gold FROM tills WHERE id = " .. id)
end

t.test("they take one round trip, and each has its own result, in order", function()
  local proxy = t.proxy()
  local db = warm_pool { url = proxy.url, pool_size = 1 }
  proxy:clear()
  local futures, ok = add_each(db, 1, { 1, 2, 3, 4, 5 })
  t.equal({ ok, proxy:stats().syncs }, { true, 2 })
  for i, want in ipairs { 1, 4, 11, 26, 57 } do
    t.equal(t.ok(futures[i]:await()), { gold = want })
  end
end)

t.test("a failure is its own statement's, and those behind it are not run", function()
  local futures, ok, err = add_each(warm_pool {}, 1, { 1, -9, 3 })
  t.equal({ ok, err.constraint, gold(1) }, { false, "tills_gold_check", "0" })
  t.equal(t.ok(futures[1]:await()), { gold = 1 })
  t.equal(t.fails("constraint_violation", futures[2]:await()).maybe_applied, false)
  t.equal(t.fails("transaction_rolled_back", futures[3]:await()).cause.constraint, "tills_gold_check")
end)

t.test("a value that cannot be sent fails in its turn", function()
  local futures, ok, err = add_each(warm_pool {}, 1, { 1, 2, {}, 4 })
  t.equal({ ok, err.code, gold(1) }, { false, "invalid_parameter", "0" })
  t.equal(t.ok(futures[2]:await()), { gold = 4 })
  t.fails("transaction_rolled_back", futures[4]:await())
end)

t.test("a failure in a savepoint leaves the outer level usable", function()
  t.ok(warm_pool {}:transaction(function(tx)
    tx:execute_async(ADD, { 1, 1 })
    tx:execute_async(ADD, { 1, 1 })
    t.fails("constraint_violation", select(2, add_each(tx, 1, { 1, -99, 1 })))
    t.ok(select(2, add_each(tx, 1, { 1, 1 })))
  end))
  t.equal(gold(1), "15")
end)

t.test("a timeout is that of the statement that waits, and a cancel stops it", function()
  local db = warm_pool {}
  local holder <close> = t.ok(t.pool():begin { idle_ms = 0 })
  t.ok(holder:execute(ADD, { 0, 2 }))
  for _, stop in ipairs { "timeout", "cancelled" } do
    local first, waiting, last
    local options = { timeout_ms = stop == "timeout" and 1000 or 60000 }
    t.fails(stop, db:transaction(function(tx)
      first = tx:query_one_async(ADD, { 1, 1 }, options)
      waiting = tx:query_one_async(ADD, { 1, 2 }, options)
      last = tx:query_one_async(ADD, { 1, 3 }, options)
      t.equal(t.ok(first:await()), { gold = 1 })
      if stop == "cancelled" then
        waiting:cancel()
      end
    end))
    t.fails(stop, waiting:await())
    t.fails("transaction_rolled_back", last:await())
    t.eventually(function() return t.sql "SELECT count(*) FROM pg_locks WHERE NOT granted" == "0" end)
    t.equal({ gold(1), gold(3) }, { "0", "0" })
  end
end)

for _, has_work in ipairs { false, true } do
  t.test(("they follow another session's DDL (after other work: %s)"):format(has_work), function()
    local db, sql = warm_pool { pool_size = 1 }, "INSERT INTO labels VALUES (?)"
    t.sql "DROP TABLE IF EXISTS labels; CREATE TABLE labels (v int)"
    local function insert(value, alter)
      return db:transaction(function(tx)
        if has_work then
          tx:execute(ADD, { 1, 1 })
        end
        t.sql(alter)
        tx:execute_async(sql, { value })
        tx:execute_async(sql, { value })
      end, { idle_ms = 0 })
    end
    t.warm(insert, 1, "SELECT")
    t.ok(insert("007", "TRUNCATE labels; ALTER TABLE labels ALTER v TYPE text"))
    t.equal({ t.sql "TABLE labels", gold(1) }, { "007\n007", has_work and "127" or "0" })
  end)
end

t.test("transactions that follow each other's COMMITs all keep their own outcomes", function()
  local db = warm_pool { pool_size = 2 }
  t.together(30, function(id)
    for round = 1, 10 do
      local fails = (id + round) % 5 == 0
      t.equal((select(2, add_each(db, id, { 1, fails and -1e9 or 1 }))), not fails)
      pg.sleep(0)
    end
    t.equal(gold(id), "65535")
  end)
end)
