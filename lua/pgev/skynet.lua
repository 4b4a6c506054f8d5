-- pgev in a skynet service: `local pg = require "pgev.skynet"`.
local resident = require "pgev.resident"
if resident.find "pgev.skynet" then
  return resident.find "pgev.skynet"
end

local core = require "pgev.core"
local driver = require "skynet.socketdriver"
local errors = require "pgev.errors"
local pgev = require "pgev"
local skynet = require "skynet"
local socket = require "skynet.socket"

local UNBIND_MS, WAKES_AT_ONCE = 200, 16

local step = pgev.step
local pending, step_is_due = false, false

---- Stepping ----

local function is_bound(id)
  for _, entry in ipairs(driver.info()) do
    if entry.id == id then
      return true
    end
  end
  return false
end

-- skynet's socket thread must let go of the descriptor before pgev closes it: its number may be
-- another socket's by then. This runs first, since it is newer than pgev's own finalizer.
local Binding = {
  __gc = function(binding)
    driver.close(binding.id)
    local deadline = core.now() + UNBIND_MS
    repeat
    until not is_bound(binding.id) or core.now() > deadline
  end,
}

local function step_when_ready(fd)
  local binding = setmetatable({ id = assert(socket.bind(fd)) }, Binding)
  while socket.read(binding.id) do
    if skynet.mqlen() > 0 then
      skynet.yield() -- the calls that those messages make can then be sent together
    end
    pending = step()
  end
end

-- Not before the service needs it: the kernel takes tens of milliseconds to free this descriptor's AIO context.
local is_watched = false

local function watch_loop()
  if not is_watched then
    skynet.fork(step_when_ready, core.read_fd())
    is_watched = true
  end
end

local function step_early()
  step_is_due, pending = false, step()
end

---- The scheduler ----

-- A float is a key that no service's own skynet.wait is likely to use, and takes no memory.
local KEY_OFFSET = 0.4375

local function suspend(token)
  watch_loop()
  -- This saves a lone call a trip through the socket thread. Busy calls do better to wait for company.
  if not pending and not step_is_due then
    step_is_due = true
    skynet.timeout(0, step_early)
  end
  skynet.wait(token + KEY_OFFSET)
end

-- skynet shifts its whole queue of wake-ups for each one, so it is given a few at a time.
local due, first, last = {}, 1, 0

local function wake_some()
  local stop = math.min(first + WAKES_AT_ONCE - 1, last)
  for i = first, stop do
    skynet.wakeup(due[i] + KEY_OFFSET)
  end
  if stop < last then
    first = stop + 1
    skynet.fork(wake_some) -- a fork runs once the wake-ups are done
  else
    first, last = 1, 0
  end
end

local function wake(token)
  last = last + 1
  due[last] = token
  if last == 1 then
    skynet.fork(wake_some)
  end
end

local SKYNET_SOURCE = debug.getinfo(skynet.wait, "S").source

local function reused(co)
  local bottom = 1
  while debug.getinfo(co, bottom + 1, "") do
    bottom = bottom + 1
  end
  return debug.getinfo(co, bottom, "S").source == SKYNET_SOURCE
end

local function spawn(fn)
  watch_loop()
  skynet.fork(fn)
end

pgev.scheduler { suspend = suspend, wake = wake, spawn = spawn, reused = reused }

---- The module ----

local function log(level, message)
  skynet.error(("pgev: %s: %s"):format(level, message))
end

pgev.on_error(function(_, traceback)
  log("error", traceback)
end)

-- A module that requires "pgev" itself makes its pools there, and may never wait for their calls.
local new_pool = pgev.pool
pgev.pool = function(config)
  watch_loop()
  return new_pool(config)
end

---@class pgev.skynet: pgev
local pg = {}

---pg.pool, with skynet's log as the default.
---@param config pgev.Config|string|nil
---@return pgev.Pool
function pg.pool(config)
  errors.check(type(config) ~= "string" and config or nil, "table?", "pg.pool's argument")
  local with_log = {} ---@type table<string, any>
  for key, value in pairs(type(config) == "table" and config or { url = config }) do
    with_log[key] = value
  end
  with_log.log = with_log.log or log
  return pgev.pool(with_log)
end

errors.expose(pg)
for name, value in pairs(pgev) do
  pg[name] = pg[name] or value
end

return resident.keep("pgev.skynet", pg)
