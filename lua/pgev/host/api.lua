-- The `shield` table that a service's script sees.
local core = require "pgev.host.core"
local mail = require "pgev.host.mail"
local pg = require "pgev"
local plugin = require "pgev.shield"

local DEFAULT_CALL_MS = 5000

local shield = { log = {}, now = core.epoch_ms, monotonic = pg.now }
local M = { shield = shield }

local function check(value, wanted, what)
  if type(value) ~= wanted or value ~= value then
    pg.misuse(("%s must be a %s, not %s"):format(what, wanted, value ~= value and "NaN" or type(value)))
  end
end

local function check_can_wait(what)
  if not coroutine.isyieldable() then
    pg.misuse(what .. " has to wait, and this code cannot yield: move it to on_init or shield.fork")
  end
end

---Logs a raise that nothing caught.
---@param err any
---@param traceback? string
function M.report(err, traceback)
  core.count_error()
  core.log("error", traceback or tostring(err))
end

---A message handler for xpcall, which reports the raise and passes it on.
---@param err any
---@return any err
function M.caught(err)
  M.report(err, debug.traceback(tostring(err), 2))
  return err
end

for _, level in ipairs { "debug", "info", "warn", "error" } do
  shield.log[level] = function(...)
    local words = table.pack(...)
    for i = 1, words.n do
      words[i] = tostring(words[i])
    end
    core.log(level, (table.concat(words, " "):gsub("\0", "?")))
  end
end

-- Messages

local function check_target(name, method)
  check(name, "string", "the service's name")
  check(method, "string", "the method's name")
end

---@param ms number
---@param name string
---@param method string
---@return boolean ok
---@return any ... the method's results, or an error
function shield.call_timeout(ms, name, method, ...)
  check(ms, "number", "the timeout")
  check_target(name, method)
  check_can_wait("shield.call")
  return mail.call("call", ms, name, method, ...)
end

---@param name string
---@param method string
---@return boolean ok
---@return any ... the method's results, or an error
function shield.call(name, method, ...)
  return shield.call_timeout(DEFAULT_CALL_MS, name, method, ...)
end

---@param name string
---@param method string
---@return boolean ok
---@return table? err
function shield.send(name, method, ...)
  check_target(name, method)
  return mail.post(name, "send", nil, nil, method, ...)
end

-- Background work: what a service starts by itself, and what ends when it winds down.

local forks = setmetatable({}, { __mode = "k" })
local subscriptions = setmetatable({}, { __mode = "k" })
local timers, last_id, wound_down = {}, 0, false
local running_callbacks = 0

local function next_id()
  last_id = last_id + 1
  return last_id
end

---@param ms number
function shield.sleep(ms)
  check(ms, "number", "the delay")
  check_can_wait("shield.sleep")
  pg.sleep(math.max(ms, 0))
  if wound_down and forks[coroutine.running()] then
    pg.sleep(mail.FOREVER)
  end
end

local function run_fork(fn, ...)
  forks[coroutine.running()] = true
  pg.sleep(0) -- the forker goes on first
  xpcall(fn, M.caught, ...)
end

---@param fn function
---@return integer id
function shield.fork(fn, ...)
  check(fn, "function", "what shield.fork runs")
  pg.spawn(run_fork, fn, ...)
  return next_id()
end

---Beats fall on a fixed grid, so they never drift. Those that a slow callback covers are skipped.
local function run_timer(id, timer, due)
  while timers[id] and not wound_down do
    timer.alarm = mail.alarm(due - pg.now())
    if not timer.alarm:await() or not timers[id] or wound_down then
      return
    end
    timers[id] = timer.interval and timer
    running_callbacks = running_callbacks + 1
    xpcall(timer.callback, M.caught)
    running_callbacks = running_callbacks - 1
    if timer.interval then
      due = due + timer.interval * (1 + math.max(0, (pg.now() - due) // timer.interval))
    end
  end
end

local function start_timer(ms, callback, repeats)
  check(ms, "number", "a timer's delay")
  check(callback, "function", "a timer's callback")
  if repeats and ms <= 0 then
    pg.misuse("a timer's interval must be above 0")
  end
  local id = next_id()
  timers[id] = { callback = callback, interval = repeats and ms or nil }
  pg.spawn(run_timer, id, timers[id], pg.now() + ms)
  return id
end

---@param ms number
---@param callback function
---@return integer id
function shield.timer(ms, callback)
  return start_timer(ms, callback, true)
end

---@param ms number
---@param callback function
---@return integer id
function shield.timer_once(ms, callback)
  return start_timer(ms, callback, false)
end

---@param id integer
---@return boolean cancelled false if the timer had ended
function shield.cancel_timer(id)
  local timer = timers[id]
  if not timer then
    return false
  end
  timers[id] = nil
  if timer.alarm then
    timer.alarm:cancel()
  end
  return true
end

---Cancels the timers, and waits for the callbacks that are under way, which may set more.
---@param deadline number
function M.stop_timers(deadline)
  while true do
    for id in pairs(timers) do
      shield.cancel_timer(id)
    end
    if running_callbacks == 0 then
      return
    elseif pg.now() >= deadline then
      return core.log("warn", "a timer's callback is still running as on_shutdown begins")
    end
    pg.sleep(1)
  end
end

---Ends timers, subscriptions and change streams now, and forks at their next shield.sleep.
function M.wind_down()
  wound_down = true
  for subscription in pairs(subscriptions) do
    subscription:close()
  end
end

---@param reason? string
function shield.exit(reason)
  core.refuse_requests()
  mail.post(core.supervisor, "control", nil, nil, "exit", tostring(reason or "normal"))
end

-- Pools

local function around(name, method, ...)
  if name ~= "listen" and name ~= "changes" then
    return method(...)
  end
  local ok, subscription = method(...)
  if ok then
    subscriptions[subscription] = true
  end
  return ok, subscription
end

---Makes `shield` a global.
---@param bindings table<string, string> each binding's instance id
function M.install(bindings)
  local proxies = {}
  rawset(_G, "shield", shield)
  plugin.install(function(binding)
    local id = bindings[binding]
    if id then
      proxies[id] = proxies[id] or plugin.proxy(core.pool(id), around)
      return proxies[id]
    end
  end)
end

return M
