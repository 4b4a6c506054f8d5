-- pg.scheduler's `spawn` and `reused`, on a model of a runtime such as skynet. Its waits belong to the
-- coroutine that it last resumed, and its coroutines serve one job after another.
local pg = require "pgev"
local t = require "support"

local ready, idle, parked, own, current = {}, {}, {}, {}, nil

local function serve(job)
  while true do
    job()
    table.insert(idle, current)
    job = coroutine.yield "runtime"
  end
end

local function spawn(job)
  local co = table.remove(idle) or coroutine.create(serve)
  own[co] = true
  table.insert(ready, { co, job })
end

local function wait(key)
  parked[key] = current
  return coroutine.yield "runtime"
end

local function wake(key, value)
  table.insert(ready, { assert(parked[key]), value })
  parked[key] = nil
end

local function pause()
  local key = {}
  spawn(function() wake(key, "answer") end)
  return wait(key)
end

local function scenario(name, body)
  t.main_thread(name, function(db)
    pg.scheduler { suspend = wait, wake = wake, spawn = spawn, reused = function(co) return own[co] end }
    t.defer(function() pg.scheduler(nil) end)
    local finished = false
    spawn(function()
      body(db)
      finished = true
    end)
    while not finished or ready[1] do
      pg.step()
      local due = table.remove(ready, 1)
      if due then
        current = due[1]
        t.equal({ coroutine.resume(current, due[2]) }, { true, "runtime" })
      end
    end
  end)
end

t.sql "CREATE TABLE marks (id serial, n int)"
t.before_each(function() t.sql "TRUNCATE marks" end)

scenario("futures, handlers and bodies may use the runtime's waits between their calls", function(db)
  local function mixed(executor)
    local first = pause()
    t.ok(executor:query "SELECT 1")
    return first .. pause()
  end
  local heard
  local subscription <close> = t.ok(db:listen("news", function() heard = mixed(db) end))
  local all = pg.all {
    pg.async(mixed, db),
    db:transaction_async(mixed),
    db:query_async("SELECT 1"):and_then(function() return mixed(db) end),
    db:transaction_async(function(tx) return tx:async(mixed, tx):await() end):and_then(function(_, value)
      return value
    end),
  }
  t.equal(t.ok(all:await()), { "answeranswer", "answeranswer", "answeranswer", "answeranswer", n = 4 })
  t.ok(db:notify(subscription.channel))
  t.equal(t.eventually(function() return heard end), "answeranswer")
end)

scenario("twins, the ORM's too, make their calls at once and so keep their order", function(db)
  local marks = require("pgev.orm").schema(db, { marks = { primary_key = "id" } })
  t.ok(db:transaction(function(tx)
    tx:execute_async "INSERT INTO marks (n) VALUES (1)"
    marks:resultset("marks"):using(tx):create_async { n = 2 }
    return tx:execute "INSERT INTO marks (n) VALUES (3)"
  end))
  t.equal(t.sql "SELECT string_agg(n::text, '' ORDER BY id) FROM marks", "123")
end)

scenario("a future that is cancelled before it begins never runs", function()
  local ran = false
  pg.async(function() ran = true end):cancel()
  pg.sleep(5)
  t.equal(ran, false)
end)

scenario("a future that is cancelled in the runtime's wait rolls back, and stops at its next call", function(db)
  local went_on = false
  local future = db:transaction_async(function(tx)
    t.ok(tx:execute "INSERT INTO marks (n) VALUES (1)")
    wait "gate"
    tx:execute "INSERT INTO marks (n) VALUES (2)"
    went_on = true
  end)
  t.eventually(function() return parked.gate end)
  future:cancel()
  t.fails("cancelled", future:await())
  t.eventually(function() return db:stats().holding == 0 end)
  wake "gate"
  pg.sleep(5)
  t.equal({ went_on, t.sql "SELECT count(*) FROM marks" }, { false, "0" })
end)

scenario("under async = immediate a future has settled on return, whatever it waits for", function()
  local future = t.pool({ async = "immediate" }):transaction_async(pause)
  t.equal({ future:is_ready(), future:await() }, { true, true, "answer" })
end)

scenario("a raise in a spawned task is reported, and pg.run is refused", function()
  local reported
  pg.on_error(function(_, traceback) reported = traceback end)
  t.defer(pg.on_error)
  pg.spawn(function()
    pause()
    error "out of mana"
  end)
  t.contains(t.eventually(function() return reported end), "out of mana")
  t.raises("pg.spawn", pg.run)
end)

scenario("a transaction that a job leaves open is rolled back before the coroutine's next job", function(db)
  local first, second, level, keep
  spawn(function()
    first, keep = current, t.ok(db:begin())
    t.ok(keep:execute "INSERT INTO marks (n) VALUES (1)")
    pause()
  end)
  repeat
    pause()
    pg.sleep(1)
  until t.logs[1]
  t.contains(t.logs[1], "rolled back")
  for i, co in ipairs(idle) do
    idle[i], idle[#idle] = table.unpack(co == first and { idle[#idle], co } or { co, idle[#idle] })
  end
  spawn(function() second, level = current, t.ok(db:ping()) or db:transaction_level() end)
  t.eventually(function() return level end)
  t.equal({ second == first, level, t.sql "SELECT count(*) FROM marks" }, { true, 0, "0" })
end)

scenario("an explicit transaction lasts through its job's returns, and leaves no hook behind", function(db)
  local function begin()
    return t.ok(db:begin())
  end
  local tx = begin()
  local inner = pg.async(function() -- it is made while the hook is set
    local other = t.ok(db:begin())
    t.ok(other:execute "INSERT INTO marks (n) VALUES (1)")
    return other:commit()
  end)
  t.ok(tx:execute "INSERT INTO marks (n) VALUES (2)")
  t.ok(inner:await())
  t.ok(tx:commit())
  t.equal({ t.sql "SELECT sum(n) FROM marks", (debug.gethook()) }, { "3" })
end)
