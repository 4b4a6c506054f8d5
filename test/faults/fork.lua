-- A child shares its parent's sockets, and must leave them alone.
local kit = require "faults.kit"
local pg = require "pgev"
local t = require "support"

local PID = "SELECT pg_backend_pid() v"

t.sql "CREATE TABLE debits (id int)"

-- The child ends by closing its Lua state, which finalizes all that it inherited.
local function in_child(fn)
  local pid = kit.probe.fork()
  if pid == 0 then
    t.sys.watchdog(60)
    local ok, raised = pcall(fn)
    if not ok then
      io.stderr:write(tostring(raised), "\n")
    end
    os.exit(ok, true)
  end
  t.equal(kit.probe.wait(pid), 0, "the child's status")
end

local function quiet_pool()
  return t.pool { pool_size = 1, log = function() end }
end

t.each_mode("a child's exit leaves the parent's connections open", function()
  local db = quiet_pool()
  local pid = kit.value(db, PID)
  in_child(function() end)
  t.equal(kit.value(db, PID), pid)
end)

t.test("a child's exit leaves the parent's transaction, statement and subscription going", function()
  local db, other = quiet_pool(), quiet_pool()
  local sub = t.ok(db:listen "news")
  local tx <close> = t.ok(db:begin { idle_ms = 60000 })
  t.ok(tx:query "INSERT INTO debits VALUES (1) RETURNING pg_advisory_xact_lock(1)")
  local blocked = other:query_async("SELECT pg_advisory_xact_lock(1)", nil, { timeout_ms = 60000 })
  kit.until_sql("SELECT count(*) FROM pg_locks WHERE NOT granted", "1")
  in_child(function() end)
  t.ok(tx:notify("news", "hello"))
  t.ok(tx:commit())
  t.ok(blocked:await())
  t.equal(t.ok(sub:wait(20000)), "hello")
  t.equal(t.sql "SELECT count(*) FROM debits", "1")
  sub:close()
end)

t.each_mode("a child that queries gets connections of its own", function()
  local db = quiet_pool()
  local pid = kit.value(db, PID)
  in_child(function()
    assert(kit.value(quiet_pool(), PID) ~= pid)
    local returned, ok, row = pcall(db.query_one, db, PID)
    assert(not (returned and ok and row.v == pid), "the child used its parent's session")
  end)
  t.equal(kit.value(db, PID), pid)
end)

t.test("a child does not send again what its parent had queued", function()
  local db = quiet_pool()
  t.ok(db:execute "TRUNCATE debits")
  local queued = db:execute_async "INSERT INTO debits VALUES (1)"
  in_child(function()
    pg.sleep(300)
  end)
  t.ok(queued:await())
  t.equal(t.sql "SELECT count(*) FROM debits", "1")
end)

t.main_thread("a child's exit leaves the parent's pg.fd() working", function()
  local db, answers = quiet_pool(), 0
  local function query_by_steps()
    local wanted = answers + 1
    pg.spawn(function()
      t.ok(db:query "SELECT pg_sleep(0.05)")
      answers = answers + 1
    end)
    pg.step()
    while answers < wanted do
      assert(kit.probe.readable(pg.fd(), 4000), "pg.fd() stayed quiet")
      pg.step()
    end
  end
  query_by_steps()
  in_child(function() end)
  query_by_steps()
end)

t.main_thread("a lost socket that a child still holds does not keep pg.fd() readable", function()
  local proxy = t.proxy()
  local db = t.pool { port = proxy.port }
  pg.run(function()
    t.ok(db:ping())
  end)
  pg.fd()
  local child = kit.probe.fork()
  if child == 0 then
    t.sys.sleep(60000)
    os.exit(true)
  end
  t.defer(function()
    t.shell.run { "kill", child }
    kit.probe.wait(child)
  end)
  proxy:disconnect()
  while db:stats().size > 0 do
    kit.probe.readable(pg.fd(), 100)
    pg.step()
  end
  for _ = 1, 100 do
    pg.step()
    if not kit.probe.readable(pg.fd(), 0) then
      return
    end
  end
  error "pg.fd() stays readable"
end)
