-- A model of Shield's service loop, and a service that uses pgev in it. plugin.c runs it in a state
-- that has only the libraries that Shield opens.
-- luacheck: globals shield __shield_run_handler, read globals t nap pending_calls register
local timers, last_id, replies = {}, 0, {}
local in_message = false -- only there is a service's context known, and a handler that is resumed is outside
local now = require("pgev").now
shield = {}

local function add_timer(ms, timer)
  if not in_message then
    return 0
  end
  last_id = last_id + 1
  timer.due, timers[last_id] = now() + ms, timer
  return last_id
end

function shield.self()
  return in_message and "service" or nil
end

function shield.timer(ms, callback)
  return add_timer(ms, { callback = callback, period = ms })
end

function shield.fork(callback)
  return add_timer(0, { callback = callback })
end

function shield.cancel_timer(id)
  timers[id] = nil
end

function shield.sleep(ms)
  add_timer(ms, { co = coroutine.running() })
  coroutine.yield()
end

-- The service "echo" gives back its first argument, after as many milliseconds as its second.
local corrupted = false
function shield.call(target, method, value, ms)
  if target ~= "echo" and target ~= "service" then
    return false, { code = "service_not_found" }
  end
  corrupted = corrupted or not in_message -- the callee's thread would resume the caller
  add_timer(ms or 0, { co = coroutine.running(), answer = { method == "echo", value } })
  return coroutine.yield()
end

function __shield_run_handler(handler, arguments)
  return coroutine.create(function() return handler(table.unpack(arguments)) end)
end

-- A reply is sent only if the host's own resume sees the handler end, and after a sleep only for a success.
local function resume(co, after_sleep, ...)
  local results = table.pack(coroutine.resume(co, ...))
  if coroutine.status(co) == "dead" and (results[1] or not after_sleep) then
    replies[co] = results
  end
end

local function send(handler, scoped)
  local co = __shield_run_handler(handler, {})
  in_message = scoped ~= false
  resume(co)
  return co
end

local function run_until(condition)
  local deadline = now() + 60000
  while not condition() do
    assert(not corrupted, "shield.call had no context")
    assert(now() < deadline, "the host waited in vain")
    local first
    for id, timer in pairs(timers) do
      first = (not first or timer.due < timers[first].due) and id or first
    end
    local timer = timers[first]
    nap(timer.due - now())
    in_message = timer.callback ~= nil
    timer.due, timers[first] = now() + (timer.period or 0), timer.period and timer
    if timer.callback then
      timer.callback()
    else
      resume(timer.co, not timer.answer, table.unpack(timer.answer or {}))
    end
  end
end

local function reply_to(co)
  run_until(function() return replies[co] end)
  assert(replies[co][1], replies[co][2])
  return table.unpack(replies[co], 2, replies[co].n)
end

local function only_period()
  local id, timer = next(timers)
  return not next(timers, id) and timer.period
end

---- The service ----

register()
local call, sleep = shield.call, shield.sleep -- a script may keep them before it asks for a pool
local db, pg = assert(shield.database.postgresql "db.main"), require "pgev"

local function number(n)
  return t.ok(db:query_one("SELECT ?::int n", { n })).n
end

-- With no timer to be had, a call blocks.
t.equal(replies[send(function() return number(1) end, false)][2], 1)

-- Otherwise it suspends, and other messages run meanwhile.
local SLEEP = "SELECT pg_sleep(50)"
local slow = send(function() return db:query(SLEEP) end)
local sums = {}
for i = 1, 20 do
  sums[i] = send(function() return number(i) + number(100) end)
end
for i, sum in ipairs(sums) do
  t.equal(reply_to(sum), i + 100)
end
t.equal({ replies[slow], pending_calls() }, { nil, 1 })
local STOP = "SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND query = ?"
repeat
  t.ok(reply_to(send(function() return db:query(STOP, { SLEEP }) end)))
until replies[slow]
t.fails("timeout", reply_to(slow))
t.fails("timeout", reply_to(send(function() return db:query(SLEEP, nil, { timeout_ms = 100 }) end)))

-- A future that nobody awaits goes on, and a subscription made on the main thread is served.
local heard
local subscription = t.ok(db:listen("news", function(payload) heard = payload .. number(2) end))
send(function() db:execute_async "NOTIFY news, 'hello'" end)
run_until(function() return heard end)
t.equal(heard, "hello2")
run_until(function() return only_period() == 10 end)
subscription:close()
run_until(function() return only_period() == 200 end)

-- A handler that has waited can still use all of Shield, and its caller still gets a reply.
local forked
t.equal(reply_to(send(function()
  local n = t.ok(call("echo", "echo", number(1)))
  n = t.ok(call("echo", "echo", n + 1))
  sleep(1)
  n = number(n + 1)
  shield.fork(function() forked = true end)
  t.equal(shield.self(), "service")
  t.fails("service_not_found", call("nobody", "echo"))
  return n
end)), 3)
run_until(function() return forked end)
t.equal(reply_to(send(function()
  return t.ok(db:async(function() return number(t.ok(call("echo", "echo", number(4)))) end):await())
end)), 4)
t.raises("out of mana", reply_to, send(function() error("out of mana " .. number(1)) end))

-- It cannot make the ticks quick, so they are by the time that an idle service's wait ends.
for _, wait in ipairs { function() call("echo", "echo", 1, 100) end, function() sleep(15) end } do
  run_until(function() return only_period() == 200 end)
  t.equal(reply_to(send(function()
    wait()
    return only_period()
  end)), 1)
end
run_until(function() return only_period() == 200 end)
local sleeper = send(function() sleep(450) return only_period() end)
t.between(reply_to(sleeper), 1, 10)

t.ok(reply_to(send(function()
  t.ok(db:copy_rows("marks", { "n" }, { { 1 }, { 2 } }))
  t.ok(db:insert("marks", { { n = 3 } }))
  t.raises("a function or an open file", db.copy_from, "COPY marks FROM STDIN", 5)
  local cursor <close> = t.ok(db:cursor("SELECT n FROM marks WHERE n = ANY(?)", { pg.array { 2 } }))
  t.equal(t.ok(cursor:fetch(5)), { { n = 2 } })
  local marks = require("pgev.orm").schema(db, { marks = { primary_key = "n" } }):resultset "marks"
  t.equal(t.ok(marks:count_async():await()), 3)
  t.contains(t.fails("transaction_rolled_back", db:transaction(function() return #nil end)).traceback, "shield_model")
  t.contains(t.fails("db_query_failed", pg.async(function() return #nil end):await()).traceback, "shield_model")
  t.contains(pg.metrics(), 'pool="main"')
  return true
end)))

local changed
t.ok(db:execute "CREATE PUBLICATION marking FOR TABLE marks")
local stream = t.ok(reply_to(send(function()
  return db:changes({ publication = "marking" }, function(change) changed = number(change.row.n) end)
end)))
t.ok(db:execute "INSERT INTO marks VALUES (4)")
run_until(function() return changed == 4 end)
stream:close()

local reported
pg.on_error(function(_, traceback) reported = traceback end)
pg.spawn(error, "out of mana")
t.contains(reported, "stack traceback")

for _, library in ipairs { "debug", "io", "os", "utf8" } do
  t.equal({ _G[library], package.loaded[library], package.preload[library], require("pgev.core")[library] }, {})
end
