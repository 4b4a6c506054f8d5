-- Suspending, blocking, and who may resume whom.
local pg = require "pgev"
local t = require "support"

local function number(db, n)
  return t.ok(db:query_one("SELECT ?::int AS n", { n })).n
end

-- Runs fn where no yield is possible.
local function unyielding(fn)
  string.gsub("x", "x", fn)
end

local function collect_errors()
  local raised = {}
  pg.on_error(function(err) raised[#raised + 1] = err end)
  t.defer(function() pg.on_error(nil) end)
  return raised
end

t.test("a call suspends any coroutine with pg.PENDING, and the loop resumes it", function(db)
  local got
  local co = coroutine.create(function() got = number(db, 7) end)
  t.equal({ coroutine.resume(co) }, { true, pg.PENDING })
  t.equal(got, nil)
  t.eventually(function() return coroutine.status(co) == "dead" end)
  t.equal(got, 7)
end)

t.test("a waiting coroutine that nothing refers to is not collected", function(db)
  local got
  coroutine.wrap(function() got = db:query "SELECT pg_sleep(0.05)" end)()
  t.eventually(function() return collectgarbage() and got end)
end)

t.test("a call suspends through pcall, metamethods and iterators", function(db)
  t.equal({ pcall(number, db, 1) }, { true, 1 })
  t.equal(setmetatable({}, { __index = function(_, n) return number(db, n) end })[2], 2)
  local sum = 0
  for n in function(_, last) return number(db, last < 3 and last + 1 or nil) end, nil, 0 do
    sum = sum + n
  end
  t.equal(sum, 6)
end)

t.test("10,000 coroutines each get their own answer", function()
  local db = t.pool { query_timeout_ms = 100000, acquire_timeout_ms = 60000 }
  t.together(10000, function(i) t.equal(number(db, i), i) end)
end)

t.test("where no yield is possible a call blocks, and nothing else runs", function(db)
  local ticks = 0
  pg.spawn(function()
    pg.sleep(1)
    ticks = ticks + 1
  end)
  package.preload.queries = function() return number(db, 1) end
  t.equal(require "queries", 1)
  local list = { 3, 1, 2 }
  table.sort(list, function(a, b) return number(db, a) < number(db, b) end)
  t.equal(list, { 1, 2, 3 })
  unyielding(function() t.ok(db:query "SELECT pg_sleep(0.03)") end)
  t.equal(ticks, 0)
end)

t.test("a blocking call never waits for a connection that a suspended coroutine holds", function()
  local db = t.pool { pool_size = 1 }
  local holding, done = false, false
  t.together {
    function()
      t.ok(db:connection(function()
        holding = true
        t.eventually(function() return done end)
      end))
    end,
    function()
      t.eventually(function() return holding end)
      unyielding(function() done = number(db, 5) end)
    end,
  }
  t.equal(done, 5)
end)

t.test("with async = false or immediate, a call blocks even in a coroutine", function()
  for _, async in ipairs { false, "immediate" } do
    local db = t.pool { async = async }
    t.equal({ coroutine.resume(coroutine.create(number), db, 7) }, { true, 7 })
  end
end)

t.test("db:pause waits as a call would: it suspends, or blocks and runs nothing else", function(db)
  local woken = false
  pg.spawn(function()
    pg.sleep(1)
    woken = true
  end)
  local start = t.now()
  unyielding(function() db:pause(20) end)
  t.pool({ async = false }):pause(20)
  t.between(t.now() - start, 40, math.huge)
  t.equal(woken, false)
  db:pause(20)
  t.equal(woken, true)
end)

t.test("a call from a finalizer blocks and works", function(db)
  local got
  setmetatable({}, { __gc = function() got = number(db, 9) end })
  collectgarbage()
  t.equal(got, 9)
end)

t.test("a resume by anyone else raises in the coroutine, and names the cause", function(db)
  local co = coroutine.create(number)
  coroutine.resume(co, db, 1)
  local ok, raised = coroutine.resume(co, true, { n = 666 })
  t.equal(ok, false)
  t.contains(raised, "pg.wrap")
  t.equal(number(db, 2), 2)
end)

t.test("a coroutine that survives a wrong resume is not woken by its old call", function(db)
  local got
  local co = coroutine.create(function()
    assert(not pcall(number, db, 1))
    got = t.ok(db:query_one "SELECT 2 AS n FROM pg_sleep(0.05)")
  end)
  coroutine.resume(co)
  t.equal({ coroutine.resume(co) }, { true, pg.PENDING })
  t.equal(t.eventually(function() return got end), { n = 2 })
end)

t.each_mode("pg.wrap makes generators that query, nested too", function(db)
  local function doubled(source)
    return pg.wrap(function()
      for n in source do
        coroutine.yield(number(db, 2 * n), nil)
      end
    end)
  end
  local got = {}
  for n in doubled(doubled(("123"):gmatch ".")) do
    got[#got + 1] = n
  end
  t.equal(got, { 4, 8, 12 })
end)

t.each_mode("pg.wrap passes values both ways, and a raise to its caller", function(db)
  local failure = {}
  local step = pg.wrap(function(a, b)
    local c = coroutine.yield(number(db, a + b), nil, "third")
    coroutine.yield(number(db, c))
    number(db, 0)
    error(failure)
  end)
  t.equal(table.pack(step(1, 2)), { 3, nil, "third", n = 3 })
  t.equal(step(4), 4)
  assert(select(2, pcall(step)) == failure)
  t.raises("dead", step)
end)

for name, wrap in pairs { ["a waiting coroutine"] = function(fn) return fn end, ["a generator's caller"] = pg.wrap } do
  t.test("closing " .. name .. " abandons its call, and stops the server's work", function()
    local db = t.pool { pool_size = 1, query_timeout_ms = 100000 }
    local function sleepers()
      return t.sql "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
    end
    local co = coroutine.create(wrap(function() db:query "SELECT pg_sleep(90)" end))
    coroutine.resume(co)
    t.eventually(function() return sleepers() == "1" end)
    t.ok(coroutine.close(co))
    t.eventually(function() return sleepers() == "0" end)
    t.equal(number(db, 2), 2)
    t.equal(db:stats().pending_async, 0)
  end)
end

t.test("a coroutine may close another whose answer came in the same turn", function()
  local db = t.pool { pool_size = 1 }
  for _ = 1, 5 do
    local waiting, woken = {}, 0
    for i = 1, 10 do
      waiting[i] = coroutine.create(function()
        number(db, i)
        woken = woken + 1
        for _, other in ipairs(waiting) do
          if other ~= waiting[i] then
            coroutine.close(other)
          end
        end
      end)
      coroutine.resume(waiting[i])
    end
    t.eventually(function() return db:stats().pending_async == 0 end)
    t.equal(woken, 1)
  end
end)

t.test("a raise in a resumed coroutine goes to pg.on_error, and the coroutine is closed", function(db)
  local raised, closed = collect_errors(), false
  coroutine.wrap(function()
    local _ <close> = setmetatable({}, { __close = function() closed = true end })
    number(db, 1)
    error "out of mana"
  end)()
  t.eventually(function() return raised[1] and closed end)
  t.contains(raised[1], "out of mana")
  t.equal(#raised, 1)
end)

t.test("with pg.on_error, a task's raise stops no other task", function(db)
  local raised = collect_errors()
  pg.spawn(error, "at once")
  pg.spawn(function()
    pg.sleep(1)
    error "later"
  end)
  t.eventually(function() return raised[2] end)
  t.contains(raised[1], "at once")
  t.contains(raised[2], "later")
  t.equal(number(db, 1), 1)
end)

t.main_thread("a scheduler suspends and wakes in its own way, and keeps its coroutines' results", function(db)
  local parked, ready, results, wakes = {}, {}, {}, 0
  pg.scheduler {
    suspend = function(token)
      parked[token] = coroutine.running()
      coroutine.yield "parked"
    end,
    wake = function(token)
      wakes = wakes + 1
      ready[#ready + 1], parked[token] = assert(parked[token]), nil
    end,
  }
  t.defer(function() pg.scheduler(nil) end)
  for i = 1, 3 do
    local co = coroutine.create(function()
      pg.sleep(1)
      return number(db, i)
    end)
    t.equal({ coroutine.resume(co) }, { true, "parked" })
  end
  t.equal(wakes, 0)
  while next(parked) or ready[1] do
    pg.step()
    local co = table.remove(ready)
    local value = co and t.ok(coroutine.resume(co))
    if co and coroutine.status(co) == "dead" then
      results[value] = value
    end
  end
  t.equal({ results, wakes }, { { 1, 2, 3 }, 6 })
end)

t.main_thread("a scheduler needs both of its functions", function()
  t.raises("wake", pg.scheduler, { suspend = print })
  t.raises("suspend", pg.scheduler, { wake = print })
end)
