-- db:connection: one session to oneself, reset afterwards.
local flows = require "flows"
local pg = require "pgev"
local t = require "support"

local insert, ledger, value = flows.insert, flows.ledger, flows.value

local function make_a_mess(conn)
  for _, sql in ipairs {
    "SET work_mem = '9MB'",
    "CREATE TEMP TABLE scratch (n int)",
    "SELECT pg_advisory_lock(1)",
    "DECLARE held CURSOR WITH HOLD FOR SELECT 1",
    "PREPARE mine AS SELECT 1",
    "LISTEN somewhere",
    "SET ROLE pg_monitor",
  } do
    t.ok(conn:execute(sql))
  end
end

t.each_mode("the function keeps one session, and its values come back", function()
  local db = t.pool { pool_size = 1 }
  local results = table.pack(db:connection(function(conn)
    make_a_mess(conn)
    t.equal(db:stats().holding, 1)
    return value(conn, "SELECT leftovers()"), nil, 3
  end))
  t.equal(results, { true, "role, setting, temporary table, lock, cursor, statement, channel", nil, 3, n = 4 })
  flows.assert_clean(db)
end)

t.each_mode("its false, err is passed on, and so is its raise", function()
  local db, reason = t.pool { pool_size = 1 }, {}
  local ok, err = db:connection(function(conn)
    make_a_mess(conn)
    return false, reason
  end)
  assert(ok == false and err == reason)
  flows.assert_clean(db)
  t.raises("gave up", db.connection, db, function(conn)
    make_a_mess(conn)
    error "gave up"
  end)
  flows.assert_clean(db)
end)

t.each_mode("each call commits by itself, and a failure does not spoil the next", function(db)
  t.ok(db:connection(function(conn)
    t.ok(insert(conn, 1))
    t.equal(ledger(), { 1 })
    t.fails("constraint_violation", insert(conn, 1))
    t.ok(conn:execute "SET work_mem = '9MB'")
    t.fails("timeout", conn:query("SELECT pg_sleep(30)", nil, { timeout_ms = 30 }))
    t.equal(value(conn, "SHOW work_mem"), "9MB")
    t.ok(conn:execute "VACUUM ledger")
  end))
end)

t.each_mode("transactions, cursors, COPY and scripts run in that same session", function(db)
  t.ok(db:connection(function(conn)
    t.ok(conn:script "CREATE TEMP TABLE scratch (n int)")
    t.ok(conn:copy_rows("scratch", { "n" }, { { 1 } }))
    t.ok(conn:execute_many("INSERT INTO scratch VALUES (?)", { { 2 } }))
    for n, commits in pairs { [3] = true, [4] = false } do
      t.equal(conn:transaction(function(tx)
        t.equal(db:transaction_level(), 1)
        return commits, t.ok(tx:execute("INSERT INTO scratch VALUES (?)", { n }))
      end, { isolation = "serializable" }), commits)
    end
    local cursor <close> = t.ok(conn:cursor "SELECT n FROM scratch ORDER BY n")
    t.equal(t.ok(cursor:fetch(10)), { { n = 1 }, { n = 2 }, { n = 3 } })
  end))
  flows.assert_clean(db)
end)

t.each_mode("a write made while the connection's cursor is open is not lost with the cursor", function(db)
  t.ok(db:connection(function(conn)
    local cursor <close> = t.ok(conn:cursor "SELECT generate_series(1, 5000)")
    t.ok(cursor:fetch(1))
    t.ok(conn:execute(flows.INSERT, { 1 }, { timeout_ms = 2000 }))
  end))
  t.equal(ledger(), { 1 })
end)

t.each_mode("a transaction left open by SQL is not reported as a success", function()
  local db = t.pool { pool_size = 1 }
  local returned, ok = pcall(db.connection, db, function(conn)
    t.ok(conn:execute "BEGIN")
    t.ok(insert(conn, 1))
  end)
  flows.assert_clean(db)
  t.equal({ returned and ok, ledger() }, { false, {} })
end)

t.each_mode("the pool's settings and cached statements work again after the reset", function()
  local db = t.pool { pool_size = 1, settings = { lock_timeout = "7s" } }
  local SQL = "SELECT current_setting('lock_timeout') || ? || '2031-02-03'::date"
  for _, sql in ipairs { "SET lock_timeout=1", "RESET ALL", "DISCARD ALL", "DEALLOCATE ALL", "SET DateStyle = SQL" } do
    t.equal(value(db, SQL, { " " }), "7s 2031-02-03", sql)
    t.ok(db:connection(function(conn)
      t.equal(value(conn, SQL, { " " }), "7s 2031-02-03", sql)
      t.ok(conn:execute(sql))
      t.ok(conn:query(SQL, { " " }))
    end))
  end
  t.equal(value(db, SQL, { " " }), "7s 2031-02-03")
end)

local function prepared_statements(db)
  return value(db, "SELECT string_agg(name, ' ') FROM pg_prepared_statements WHERE statement LIKE '%AS kept'")
end

for holder, hold in pairs {
  ["a connection"] = function(db)
    return db:connection(function(conn)
      make_a_mess(conn)
      t.ok(conn:execute "DEALLOCATE mine")
    end)
  end,
  ["a script"] = function(db) return db:script "SELECT set_config('work_mem', '9MB', false); SELECT 2" end,
  ["a DO block"] = function(db) return db:execute "DO $$ BEGIN LISTEN somewhere; END $$" end,
  ["a temporary table"] = function(db)
    return db:transaction(function(tx) tx:execute "CREATE TEMP TABLE scratch (n int)" end)
  end,
} do
  t.test("the reset after " .. holder .. " keeps the pool's prepared statements", function()
    local db = t.pool { pool_size = 1 }
    t.warm(db.query, db, "SELECT ?::int AS kept", { 1 })
    local before = assert(prepared_statements(db))
    t.ok(hold(db))
    flows.assert_clean(db)
    t.warm(db.query, db, "SELECT ?::int AS kept", { 1 })
    t.equal(prepared_statements(db), before)
  end)
end

for _, sql in ipairs { "PREPARE mine AS SELECT 1", "DEALLOCATE ALL" } do
  t.test("the server tells when a holder's function has run " .. sql, function()
    local db = t.pool { pool_size = 1 }
    t.warm(db.query, db, "SELECT ?::int AS kept", { 1 })
    t.ok(db:execute(("DO $$ BEGIN EXECUTE '%s'; END $$"):format(sql)))
    t.equal(t.ok(db:transaction(function(tx) return value(tx, "SELECT ?::int AS kept", { 2 }) end)), 2)
    flows.assert_clean(db)
    t.equal(db:stats().create_total, 1)
  end)
end

t.each_mode("the same SQL on two sessions' temporary tables takes each one's types", function(db)
  for _, case in ipairs { { "int", 7 }, { "jsonb", { a = 1 } }, { "text[]", { "a" } }, { "text", "007" } } do
    t.ok(db:connection(function(conn)
      t.ok(conn:execute(("CREATE TEMP TABLE scratch (v %s)"):format(case[1])))
      t.equal(value(conn, "INSERT INTO scratch VALUES (?) RETURNING v", { case[2] }), case[2])
    end))
  end
end)

t.each_mode("a lost session is not replaced, and its error owns up to what it had committed", function(db)
  local err = t.fails("connection_lost", db:connection(function(conn)
    t.ok(insert(conn, 1))
    flows.kill("pid = " .. flows.pid(conn))
    t.fails("connection_lost", insert(conn, 2))
    t.fails("connection_lost", insert(conn, 3))
  end))
  t.equal({ err.maybe_applied, ledger() }, { true, { 1 } })
  flows.assert_clean(db)
end)

t.each_mode("the handle is of no use after the function", function(db)
  local conn = t.ok(db:connection(function(conn) return conn end))
  t.equal({ insert(conn, 1), ledger() }, { false, {} })
end)

t.test("a session may idle for longer than a transaction", function()
  local db = t.pool { query_timeout_ms = 100 }
  t.ok(db:connection(function(conn)
    local pid = flows.pid(conn)
    pg.sleep(800)
    t.equal(flows.pid(conn), pid)
  end))
end)

t.test("the next caller in line waits for the reset", function()
  local db = t.pool { pool_size = 1 }
  t.together(12, function(i)
    if i % 3 == 0 then
      t.equal(value(db, "SELECT leftovers()"), "")
    else
      t.ok(db:connection(make_a_mess))
    end
  end)
end)

t.test("closing or collecting the coroutine frees the session and its locks", function()
  local db = t.pool { pool_size = 1 }
  flows.close_gate()
  local task = flows.start(db.connection, db, function(conn)
    t.ok(conn:query "SELECT pg_advisory_lock(1)")
    conn:query "SELECT pass_gate()"
  end)
  flows.await_gate()
  assert(coroutine.close(task.coroutine))
  flows.assert_clean(db)
  local parked = false
  coroutine.wrap(db.connection)(db, function(conn)
    make_a_mess(conn)
    parked = true
    coroutine.yield()
  end)
  flows.collect_until(function() return parked and db:stats().holding == 0 end)
  flows.assert_clean(db)
end)

t.each_mode("a session's lock is free for others without another call on the pool", function(db)
  t.ok(db:connection(make_a_mess))
  t.eventually(function()
    return value(flows.witness, "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'") == 0
  end, 5000)
end)

t.test("behind a pooler it is refused", function()
  local db = t.pool { pooler = true }
  t.raises("pooler", function()
    assert(db:connection(print))
  end)
end)

t.test("a session's lock is free by the time that db:connection returns", function(db)
  t.together(2, function() db:query "SELECT pg_sleep(0.1)" end)
  for _ = 1, 50 do
    t.ok(db:connection(function(conn)
      t.equal(value(conn, "SELECT pg_try_advisory_lock(1)"), true, "the lock was free")
    end))
  end
end)
