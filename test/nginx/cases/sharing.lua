-- These need nginx, where objects share connections.
local kit = require "nginx.kit"

local same, fails, value = kit.same, kit.fails, kit.value
local cases, case = kit.cases()

-- Each call gives a new object on a pool of one connection.
local function on_one_connection(name, idle_ms)
  return kit.connect { pool_size = 1, application_name = name, idle_ms = idle_ms or 0 }
end

case("objects with equal configs share a pool of 4, and each gets its own answer", function(pg)
  assert(pg:query "INSERT INTO t (n) SELECT generate_series(1, 64)")
  kit.together(64, function(i)
    local each = kit.connect { application_name = "crowd", settings = { ["app.x"] = 1 }, convert_null = i % 2 == 0 }
    for _ = 1, 10 do
      same(each:query("SELECT n FROM t WHERE id = $1", i), { { n = i } })
      same(each:query("SELECT n FROM t WHERE id = " .. i), { { n = i } })
    end
    assert(each:keepalive())
  end)
  local count = value(pg, "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'crowd'")
  assert(count >= 1 and count <= 4, count)
end)

case("a config that has been changed gets another pool", function()
  local pg = kit.connect { settings = { ["app.x"] = "a" } }
  pg.config.settings["app.x"] = "b"
  assert(pg:connect())
  same(value(pg, "SHOW app.x"), "b")
  pg.config.user = "absent"
  kit.together(2, function() fails("does not exist", kit.new(pg.config):connect()) end)
end)

case("a call that waits lets other requests run", function(pg)
  assert(pg:query "SELECT pg_advisory_lock(2)")
  local waiter = kit.connect()
  local thread = ngx.thread.spawn(waiter.query, waiter, "SELECT 1 n FROM pg_advisory_xact_lock(2)")
  same({ pcall(waiter.query, waiter, "SELECT 1") }, { false, "pgmoon: connection is busy" })
  assert(pg:keepalive())
  same({ ngx.thread.wait(thread) }, { true, { { n = 1 } }, 1 })
end)

case("an object holds no connection once its transaction or its state has ended", function()
  local pg, other = on_one_connection "brief", on_one_connection "brief"
  for _, sql in ipairs {
    "BEGIN; SELECT 1; COMMIT", "SELECT 1; SELECT 2", "RESET ALL", "SET LOCAL app.x = 1", "SET no_such_thing = 1",
    "SELECT 'set_config(1, 2, false)' AS temp", "DO $$ BEGIN UPDATE t SET n = 1; END $$", "LISTEN a",
    "BEGIN; SET LOCAL app.x = 1; SELECT set_config('app.x', 'y', true); CREATE TEMP TABLE a () ON COMMIT DROP; END",
  } do
    pg:query(sql)
    assert(other:query "SELECT 1" and pg:query "SELECT 1", sql)
  end
  assert(pg:query "SET app.x = 1" and pg:query "DISCARD ALL" and other:query "SELECT 1")
end)

case("a released object is rolled back and reset before another gets its connection", function()
  local pg, other = on_one_connection "released", on_one_connection "released"
  assert(pg:query "SET app.x = 'y'" and pg:query "BEGIN; INSERT INTO t (n) VALUES (1)")
  local pid = value(pg, "SELECT pg_backend_pid()")
  local thread = ngx.thread.spawn(other.query, other,
    "SELECT count(*) n, current_setting('app.x', true) x, pg_backend_pid() pid FROM t")
  assert(pg:keepalive())
  same(select(2, ngx.thread.wait(thread)), { { n = 0, x = "", pid = pid } })
end)

case("an idle transaction is rolled back, and nothing after it commits", function()
  local pg, other = on_one_connection("idle", 500), on_one_connection "idle"
  assert(pg:query "BEGIN; INSERT INTO t (n) VALUES (1)")
  same(value(other, "SELECT count(*) FROM t"), 0)
  fails("idle_ms", pg:query "INSERT INTO t (n) VALUES (2)")
  fails("aborted", pg:query "INSERT INTO t (n) VALUES (3)")
  fails("rolled it back", pg:query "COMMIT")
  same(value(pg, "SELECT count(*) FROM t"), 0)
end)

case("an idle session is reset, and its object says so until it connects again", function()
  local pg, other = on_one_connection("idle", 500), on_one_connection "idle"
  assert(pg:query "SET app.x = 'y'")
  same(value(other, "SHOW app.x"), "")
  fails("connect again", pg:query "SELECT 1")
  fails("connect again", pg:query "SELECT 1; SELECT 2")
  assert(pg:connect() and pg:query "SELECT 1")
end)

case("state that a transaction could not keep is not lost in silence", function(pg)
  assert(pg:query "BEGIN" and pg:query "SET app.x = 'y'" and pg:query "COMMIT")
  same(value(pg, "SHOW app.x"), "y")
  assert(pg:connect() and pg:query "BEGIN" and pg:query "INSERT INTO t (n) VALUES (1)")
  assert(pg:query "SAVEPOINT a" and pg:query "SET app.x = 'z'")
  same(value(pg, "SHOW app.x"), "z")
  assert(pg:query "COMMIT")
  fails("make it before BEGIN", pg:query "SHOW app.x")
  same(value(kit.connect(), "SELECT count(*) FROM t"), 1)
  assert(pg:connect() and pg:query "BEGIN; SELECT 1" and pg:query "SET app.x = 'z'" and pg:query "ROLLBACK")
  assert(pg:query "BEGIN; SELECT 1; SAVEPOINT a" and pg:query "SELECT pg_advisory_lock(3)" and pg:query "ROLLBACK")
  fails("make it before BEGIN", pg:query "SELECT pg_advisory_unlock(3)")
end)

case("a block that leaves no state does not cost its object the connection", function(pg)
  assert(pg:query "BEGIN; SELECT 1" and pg:query [[DO $$ BEGIN
    SET LOCAL app.x = 1; SET CONSTRAINTS ALL DEFERRED; PERFORM set_config('app.y', lower('A'), true);
    CREATE TEMPORARY TABLE a (n int) ON COMMIT DROP; PERFORM 1 AS prepared_at, 2 AS temporary_ban; END $$]])
  assert(pg:query "COMMIT" and pg:query "SELECT 1")
end)

case("lastval cannot give another request's value", function(pg)
  assert(pg:query "INSERT INTO t (n) VALUES (1)")
  fails("use RETURNING", pg:query "SELECT lastval()")
  fails("use RETURNING", pg:query("SELECT currval($1)", "t_id_seq"))
  same(assert(pg:query "INSERT INTO t (n) VALUES (1); SELECT lastval()")[2], { { lastval = 2 } })
end)

case("a transaction whose backend is killed stays failed", function(pg)
  assert(pg:query "BEGIN; INSERT INTO t (n) VALUES (1); SAVEPOINT a")
  assert(kit.connect():query("SELECT pg_terminate_backend($1, 20000)", value(pg, "SELECT pg_backend_pid()")))
  assert(not pg:query "INSERT INTO t (n) VALUES (2)")
  same(pg.last_error.code, "connection_lost")
  pg:query "ROLLBACK TO a"
  assert(not pg:query "INSERT INTO t (n) VALUES (3)" and not pg:query "COMMIT")
  same(value(pg, "SELECT count(*) FROM t"), 0)
end)

case("a transaction that got no connection runs none of its later statements", function()
  local config = { pool_size = 1, idle_ms = 0, application_name = "full" }
  local holder, pg = kit.connect(config), kit.connect(config)
  assert(holder:query "BEGIN; SELECT 1" and pg:query "BEGIN")
  pg:settimeout(50)
  fails("timeout", pg:query "INSERT INTO t (n) VALUES (1)")
  pg:settimeout(0)
  assert(holder:keepalive())
  fails("aborted", pg:query "INSERT INTO t (n) VALUES (2)")
end)

case("concurrent transfers lose nothing", function(pg)
  assert(pg:query "INSERT INTO t (n) VALUES (0), (0)")
  kit.together(16, function(i)
    local each = kit.connect { query_timeout_ms = 60000, acquire_timeout_ms = 60000 }
    for round = 1, 5 do
      assert(each:query "BEGIN" and each:query("UPDATE t SET n = n - $1 WHERE id = 1", i))
      assert(each:query("UPDATE t SET n = n + " .. i .. " WHERE id = 2"))
      assert(each:query(round == 3 and "ROLLBACK" or "COMMIT"))
    end
  end)
  same(value(pg, "SELECT array_agg(n ORDER BY id) FROM t"), { -544, 544 })
end)

case("a listener is woken, and is told of a gap", function(pg)
  local listener = kit.connect { application_name = "listener" }
  assert(listener:query "LISTEN a; LISTEN b")
  local thread = ngx.thread.spawn(listener.wait_for_notification, listener)
  assert(pg:query "NOTIFY b, 'hi'")
  same(select(2, ngx.thread.wait(thread)).payload, "hi")
  assert(pg:query [[SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE application_name = 'listener' AND query ILIKE '%LISTEN%']])
  fails("may be missing", listener:wait_for_notification())
end)

case("calls suspend in a timer and in a coroutine, and a timer's end rolls back", function(pg)
  same(coroutine.wrap(value)(pg, "SELECT 1"), 1)
  local left
  assert(ngx.timer.at(0, function()
    local timers = on_one_connection "timer"
    assert(timers:query "BEGIN; INSERT INTO t (n) VALUES (1)")
    left = timers
  end))
  kit.eventually(function() return left end)
  same(value(on_one_connection "timer", "SELECT count(*) FROM t"), 0)
  fails("closed", left:query "COMMIT")
end)

case("a call that cannot yield is not run", function(pg)
  string.gsub("x", "x", function() fails("cannot yield", pg:query "INSERT INTO t (n) VALUES (1)") end)
  same(value(pg, "SELECT count(*) FROM t"), 0)
end)

case("another request cannot use an object's transaction", function(pg)
  assert(pg:query "BEGIN; INSERT INTO t (n) VALUES (1)")
  local seen
  assert(ngx.timer.at(0, function() seen = { pg:query "SELECT * FROM t" } end))
  kit.eventually(function() return seen end)
  fails("closed", seen[1], seen[2])
  assert(pg:query "COMMIT")
end)

return cases
