-- min_size, and a password function that takes its time.
local pg = require "pgev"
local t = require "support"

t.sql "CREATE ROLE guarded LOGIN PASSWORD 'token'"
t.server:write("pg_hba.conf", "host all guarded 127.0.0.1/32 scram-sha-256\nhost all all 127.0.0.1/32 trust\n"
  .. "local all all trust\n")
t.server:restart()

local function settles_at(db, size)
  t.eventually(function() return db:stats().idle == size end)
  t.equal(db:stats().size, size)
end

t.test("min_size connections open with no call", function()
  settles_at(t.pool { min_size = 3, pool_size = 6 }, 3)
  t.raises("min_size", pg.pool, { min_size = 5, pool_size = 4 })
  t.raises("min_size", pg.pool, { min_size = -1 })
end)

t.test("idle connections retire down to min_size, and no further", function()
  local db = t.pool { min_size = 2, pool_size = 5, idle_timeout_ms = 60 }
  t.together(5, function()
    t.ok(db:transaction(function() t.eventually(function() return db:stats().holding == 5 end) pg.sleep(50) end))
  end)
  settles_at(db, 2)
  pg.sleep(250)
  t.equal({ db:stats().size, db:stats().create_total }, { 2, 5 })
end)

t.test("connections that are lost or grow old are replaced", function()
  local proxy = t.proxy()
  local db = t.pool { port = proxy.port, min_size = 2 }
  settles_at(db, 2)
  proxy:refuse()
  proxy:disconnect()
  t.eventually(function() return db:stats().size == 0 and #t.logs > 0 end)
  proxy:forward()
  settles_at(db, 2)
  t.equal(db:stats().create_total, 4)
  local ageing = t.pool { min_size = 2, max_lifetime_ms = 80 }
  t.eventually(function() return ageing:stats().create_total >= 6 end)
  t.ok(db:close())
  pg.sleep(50)
  t.equal(db:stats().size, 0)
end)

t.test("a server that keeps refusing is tried less and less often", function()
  local proxy = t.proxy()
  proxy:hang_up()
  t.pool { port = proxy.port, min_size = 4, sslmode = "disable" }
  pg.sleep(1000)
  t.between(proxy:stats().connections, 1, 6)
end)

t.main_thread("min_size does not keep pg.run from returning", function()
  local proxy = t.proxy()
  proxy:ignore()
  t.pool { port = proxy.port, min_size = 2, async = true, connect_timeout_ms = 60000 }
  local began = t.now()
  pg.run(pg.sleep, 20)
  t.between(t.now() - began, 0, 10000)
end)

t.each_mode("a password function may sleep and query", function()
  local vault = t.pool { async = true }
  local db = t.pool { username = "guarded", password = function()
    pg.sleep(10)
    return t.ok(vault:query_one "SELECT 'token' AS token").token
  end }
  t.ok(db:ping())
end)

t.test("other coroutines go on while it waits, and LISTEN asks it too", function()
  local released, asked = false, 0
  local db = t.pool { username = "guarded", password = function()
    asked = asked + 1
    assert(coroutine.isyieldable())
    t.eventually(function() return released end)
    return "token"
  end }
  local pending = db:query_async "SELECT 1"
  t.eventually(function() return asked == 1 end)
  released = true
  t.ok(pending:await())
  t.ok(db:listen "news"):close()
  t.equal(asked, 2)
end)

t.test("one that takes too long fails that connect, and its late answer is dropped", function()
  local asked, answered = 0, false
  local db = t.pool { username = "guarded", connect_timeout_ms = 1000, acquire_timeout_ms = 200, password = function()
    asked = asked + 1
    if asked > 1 then
      return "token"
    end
    pg.sleep(1100)
    answered = true
    return "stale"
  end }
  t.contains(t.fails("connection_failed", db:ping()).message, "the password function has not returned")
  t.logged "did not return within connect_timeout_ms"
  t.eventually(function() return answered and db:ping() end)
  t.lacks(table.concat(t.logs), "authentication")
end)

t.test("the pool may be closed while it waits", function()
  local answered = false
  local db = t.pool { username = "guarded", password = function()
    pg.sleep(50)
    answered = true
    return "token"
  end }
  local pending = db:query_async "SELECT 1"
  pg.sleep(10)
  db:close(0)
  t.fails("closed", pending:await())
  t.eventually(function() return answered end)
  t.equal(db:stats().create_total, 0)
end)

t.main_thread("under a scheduler, it runs in one of the runtime's coroutines, and may wait for that", function()
  local carriers = {}
  pg.scheduler {
    suspend = function() error "only pgev's own coroutines wait here" end,
    wake = function() end,
    spawn = function(fn)
      carriers[#carriers + 1] = coroutine.create(fn)
    end,
  }
  local _ <close> = setmetatable({}, { __close = function() pg.scheduler(nil) end })
  local function ask_vault()
    return coroutine.yield "the vault?"
  end
  local db = t.pool { async = true, username = "guarded", min_size = 1, password = ask_vault }
  pg.step()
  t.equal({ coroutine.resume(carriers[1]) }, { true, "the vault?" })
  assert(coroutine.resume(carriers[1], "token"))
  local deadline = t.now() + 20000
  while db:stats().idle == 0 and t.now() < deadline do
    t.sys.sleep(1)
    pg.step()
  end
  t.equal(db:stats().idle, 1)
end)
