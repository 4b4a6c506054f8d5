-- Transactions, COPYs and waits that end in unusual ways.
local pg = require "pgev"
local t = require "support"

local ADVISORY_LOCKS = "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'"

t.before_each(function()
  t.sql "SET client_min_messages = warning; DROP TABLE IF EXISTS ledger, later; CREATE TABLE ledger (n int)"
end)

t.test("a finalizer may close a coroutine that died inside a call", function(db)
  collectgarbage "stop"
  for _ = 1, 50 do
    local actor = setmetatable({}, {
      __gc = function(self)
        coroutine.close(self.co)
      end,
    })
    actor.co = coroutine.create(db.query)
    t.equal((coroutine.resume(actor.co, db, "BEGIN")), false)
  end
  collectgarbage "restart"
  for _ = 1, 3 do
    collectgarbage()
    t.together(100, function(i)
      t.equal(t.ok(db:query_one("SELECT ?::int n", { i })), { n = i })
    end)
  end
end)

t.test("a transaction that idled out writes nothing once another has begun on its connection", function(db)
  t.ok(db:connection(function(conn)
    local other
    t.fails(
      "timeout",
      conn:transaction(function()
        t.logged "idle"
        other = pg.spawn(conn.transaction, conn, function() end)
        t.eventually(function()
          return coroutine.status(other) == "dead"
        end)
        conn:execute "INSERT INTO ledger VALUES (1)"
      end, { idle_ms = 20 })
    )
  end))
  t.equal(t.sql "SELECT count(*) FROM ledger", "0")
end)

t.test("a COMMIT in SQL that the server turns into a rollback fails", function(db)
  t.ok(db:connection(function(conn)
    t.ok(conn:execute "BEGIN")
    t.fails("db_query_failed", conn:execute "SELECT 1 / 0")
    t.equal(t.fails("transaction_rolled_back", conn:execute "COMMIT").maybe_applied, false)
  end))
end)

t.test("half of a batch does not commit with a transaction begun in SQL", function(db)
  db:connection(function(conn)
    t.ok(conn:execute "BEGIN")
    t.fails(
      "invalid_parameter",
      conn:batch {
        { "INSERT INTO ledger VALUES (1)" },
        { "CREATE TABLE later (n int)" },
        { "INSERT INTO later VALUES (?)", { 1.5 } },
      }
    )
    conn:execute "COMMIT"
  end)
  t.equal(t.sql "SELECT count(*) FROM ledger", "0")
end)

t.test("a connection is usable after a future was cancelled in its COPY's reader", function(db)
  t.ok(db:connection(function(conn)
    local reading = false
    local copying = conn:async(conn.copy_rows, conn, "ledger", { "n" }, function()
      reading = true
      pg.sleep(60000)
    end)
    t.eventually(function()
      return reading
    end)
    copying:cancel()
    t.ok(conn:query "SELECT 1")
  end))
end)

t.sql [[CREATE FUNCTION announce() RETURNS bool IMMUTABLE LANGUAGE plpgsql
  AS $$ BEGIN RAISE NOTICE 'planned'; RETURN true; END $$]]

for method, sql in pairs {
  copy_to = "COPY (SELECT generate_series(1, 100000) WHERE announce()) TO STDOUT",
  copy_from = "COPY ledger FROM STDIN WHERE announce()",
} do
  for ending, finish in pairs { returns = function() return "1\n" end, raises = error } do
    t.test(("a connection is usable after a future cancels itself in %s, and %s"):format(method, ending), function(db)
      t.ok(db:connection(function(conn)
        local copying
        copying = conn:async(conn[method], conn, sql, function()
          copying:cancel()
          return finish "no more"
        end)
        t.fails("cancelled", copying:await())
        t.ok(conn:query "SELECT 1")
      end))
      t.equal(t.sql "SELECT count(*) FROM ledger", "0")
    end)
  end

  t.test(("a connection is usable after a future was cancelled just as its %s began"):format(method), function()
    local copying
    local db = t.pool { on_notice = function() copying:cancel() end }
    t.ok(db:connection(function(conn)
      copying = conn:async(conn[method], conn, sql, error)
      while not copying:is_ready() do -- so that the notice and the COPY's start are read together
        t.sys.sleep(30)
        pg.sleep(0)
      end
      t.ok(conn:query "SELECT 1")
    end))
  end)
end

t.test("a generator inside a future may begin a transaction", function(db)
  t.ok(db:connection(function(conn)
    local future = conn:async(pg.wrap(function()
      return conn:transaction(function(tx)
        tx:execute "INSERT INTO ledger VALUES (1)"
      end)
    end))
    t.eventually(function()
      return future:is_ready()
    end)
  end))
  t.equal(t.sql "SELECT count(*) FROM ledger", "1")
end)

-- It waits without pgev, since nothing may run the blocking connections' loop.
local function expect_locks_to_go(use)
  local proxy = t.proxy()
  proxy:delay(5)
  do
    local _, tx <close> = t.pool({ port = proxy.port }):begin()
    use(tx)
  end
  local deadline = t.now() + 10000
  while t.sql(ADVISORY_LOCKS) ~= "0" and t.now() < deadline do
    t.sys.sleep(10)
  end
  t.equal(t.sql(ADVISORY_LOCKS), "0")
end

t.main_thread("a blocking transaction that is closed just after a savepoint frees its locks", function()
  expect_locks_to_go(function(tx)
    t.ok(tx:execute "SELECT pg_advisory_xact_lock(1)")
    t.ok(tx:transaction(function(savepoint)
      savepoint:execute "SELECT 1"
    end))
  end)
end)

t.main_thread("a blocking transaction that is closed frees its session's locks", function()
  expect_locks_to_go(function(tx)
    t.ok(tx:execute "SELECT pg_advisory_lock(2)")
  end)
end)
