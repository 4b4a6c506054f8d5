-- The standalone loop, and that nothing holds it up.
local pg = require "pgev"
local t = require "support"

local function run_script(source)
  local script = t.shell.write(t.tmp .. "/script.lua", 'local pg = require "pgev"\n' .. source)
  return t.shell.try { "timeout", "30", os.getenv "PGEV_LUA", script }
end

t.main_thread("pg.run runs its function and all spawned tasks, with their arguments", function()
  local order = {}
  local function note(ms, ...)
    pg.sleep(ms)
    order[#order + 1] = table.pack(...)
  end
  pg.spawn(note, 200, "late", nil)
  pg.run(function()
    pg.spawn(note, 0, "first")
    note(1, "second")
  end)
  t.equal(order, { { "first", n = 1 }, { "second", n = 1 }, { "late", n = 2 } })
end)

t.main_thread("pg.run returns when only idle connections are left, and may run again", function(db)
  pg.run()
  for n = 1, 2 do
    local row
    pg.run(function() row = t.ok(db:query_one("SELECT ?::int AS n", { n })) end)
    t.equal(row, { n = n })
  end
  t.between(db:stats().idle, 1, 4)
end)

t.main_thread("pg.stop ends pg.run, and the next pg.run carries on", function()
  local steps = 0
  pg.run(function()
    for _ = 1, 3 do
      steps = steps + 1
      if steps < 3 then
        pg.stop()
      end
      pg.sleep(50)
    end
  end)
  t.equal(steps, 1)
  pg.run()
  t.equal(steps, 2)
  pg.run()
  t.equal(steps, 3)
end)

t.main_thread("with no pg.on_error, a task's raise is raised from pg.run", function(db)
  t.raises("at once", pg.run, function() error "at once" end)
  t.raises("after a call", pg.run, function()
    pg.spawn(function()
      t.ok(db:ping())
      error "after a call"
    end)
  end)
  local ran = false
  pg.run(function() ran = db:ping() end)
  t.equal(ran, true)
end)

t.main_thread("with no pg.on_error, another coroutine's raise is logged with a traceback", function()
  local status, output = run_script [[
    local function cast_spell() error "out of mana" end
    coroutine.wrap(function() pg.sleep(1) cast_spell() end)()
    pg.run()]]
  t.equal(status, 0)
  t.contains(output, "out of mana")
  t.contains(output, "cast_spell")
end)

t.main_thread("an on_error handler that raises does not end the loop", function()
  local status, output = run_script [[
    pg.on_error(function() error "a broken handler" end)
    pg.spawn(function() pg.sleep(1) error "first" end)
    pg.spawn(function() pg.sleep(20) print "went on" end)
    pg.run()]]
  t.equal(status, 0)
  t.contains(output, "a broken handler")
  t.contains(output, "went on")
end)

t.main_thread("a program may end with calls in flight", function()
  local status = run_script [[
    local db = pg.pool()
    assert(db:ping())
    for i = 1, 20 do pg.spawn(db.query, db, "SELECT pg_sleep(?)", { i / 10 }) end
    pg.spawn(pg.sleep, 100000)
    pg.sleep(50)]]
  t.equal(status, 0)
end)

t.main_thread("warnings go to stderr by default, with the pool's name", function()
  local _, output = run_script 'pg.pool({ name = "bank", call_timeout_ms = 9000 }):ping()'
  t.contains(output, "bank")
  t.contains(output, "call_timeout_ms")
end)

t.each_mode("pg.sleep waits at least its time, by pg.now", function()
  for _, ms in ipairs { 0, 0.5, 20 } do
    local start, outer_start = pg.now(), t.now()
    pg.sleep(ms)
    t.between(pg.now() - start, ms, t.now() - outer_start + 1000)
  end
  t.equal(math.type(pg.now()), "float")
end)

t.main_thread("on the main thread pg.sleep runs the loop", function(db)
  local ok
  pg.spawn(function() ok = db:ping() end)
  t.eventually(function() return ok end)
end)

t.test("a task that only sleeps 0 starves no call", function(db)
  local done = false
  t.together {
    function() done = db:ping() end,
    function()
      repeat
        pg.sleep(0)
      until done
    end,
  }
  t.equal(done, true)
end)

t.test("misuse of the loop raises", function()
  for _, ms in ipairs { -1, 0 / 0, "soon", {} } do
    t.raises("sleep", pg.sleep, ms)
  end
  t.raises("function", pg.spawn, 5)
  t.raises("function", pg.wrap, 5)
  t.raises("function", pg.on_error, 5)
  t.raises("pg.run", pg.run)
end)

t.test("the process has one thread, through resolving, connecting and cancelling", function()
  local db = t.pool { host = "localhost", call_timeout_ms = 200 }
  local most, done = 0, false
  t.together {
    function()
      t.fails("timeout", db:query "SELECT pg_sleep(60)")
      done = t.eventually(function() return db:ping() end)
    end,
    function()
      repeat
        most = math.max(most, tonumber(t.shell.read("/proc/self/status"):match "Threads:%s*(%d+)"))
        pg.sleep(0)
      until done
    end,
  }
  t.equal(most, 1)
end)

-- A call that blocked the loop would let the timer fire a few times at most.
local function ticks_during(fn)
  local ticks, done = 0, false
  t.together {
    function()
      local _ <close> = setmetatable({}, { __close = function() done = true end })
      fn()
    end,
    function()
      repeat
        pg.sleep(1)
        ticks = ticks + 1
      until done
    end,
  }
  return ticks
end

for state, prepare in pairs {
  slow = function() end,
  ["silent in a call"] = function(proxy, db)
    t.eventually(function() return db:ping() end)
    proxy:silence()
    proxy:ignore()
  end,
  ["silent in the handshake"] = function(proxy) proxy:ignore() end,
  refusing = function(proxy) proxy:refuse() end,
} do
  t.test("a timer keeps firing while the server is " .. state, function()
    local proxy = t.proxy()
    local db = t.pool { url = proxy.url, call_timeout_ms = 200 }
    prepare(proxy, db)
    local ticks = ticks_during(function()
      local start = t.now()
      repeat
        t.equal(db:query "SELECT pg_sleep(60)", false)
      until t.now() - start > 500
    end)
    t.between(ticks, 20, math.huge)
  end)
end

t.test("a timer keeps firing while the server does not read a 20 MB parameter", function()
  local proxy = t.proxy()
  local db = t.pool { url = proxy.url, pool_size = 1 }
  t.ok(db:query("SELECT length(?)", { "x" }))
  proxy:silence()
  local big = ("x"):rep(20000000)
  t.between(ticks_during(function()
    t.fails("timeout", db:query("SELECT length(?)", { big }, { timeout_ms = 1000 }))
  end), 20, math.huge)
end)

t.test("a timer keeps firing while 20 MB travel each way", function()
  local proxy = t.proxy()
  local db = t.pool { url = proxy.url, query_timeout_ms = 60000 }
  t.ok(db:query("SELECT ?::text AS v", { "x" }))
  proxy:delay(100)
  local big = ("x"):rep(20000000)
  t.between(ticks_during(function()
    t.equal(t.ok(db:query_one("SELECT ?::text AS v", { big })), { v = big })
  end), 20, math.huge)
end)
