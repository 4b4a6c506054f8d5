-- Gives a handler that has waited its service context back, in Shield's own host.
--
-- Shield resumes a handler with no context. There shield.call lets the callee's thread resume the caller, which
-- corrupts the Lua state, and shield.sleep never ends. Every suspended query is such a wait. A timer's callback does
-- have the context, so these functions wait for the scheduler's next tick, and are called from there.
local context = {}

---What the scheduler offers, once the service has asked for a pool.
---@class pgev.shield.Ticks
---@field await fun(): boolean Yields until a tick resumes the caller. False, at once, if there is no timer.
---@field expect_resume fun(ms: number): table Keeps the ticks quick from ms on, until that is closed.

local ticks ---@type pgev.shield.Ticks?
local host = {} -- Shield's own functions
local own_handle

local WAITING = { "call", "call_timeout", "spawn", "sleep" }
local IMMEDIATE = { "fork", "timer", "timer_once", "register", "unregister" }
local NO_METHOD = "pgev.resume"

local function has_context()
  local handle = host.self()
  own_handle = own_handle or handle
  return handle ~= nil
end

-- Only the host may run a handler to its end, or its reply is never sent.
local function leave_tick(ok, ...)
  if has_context() then
    host.sleep(0)
  end
  if not ok then
    error(..., 0)
  end
  return ...
end

local function call_in_context(name, ...)
  if not ticks or not coroutine.isyieldable() or has_context() then
    return host[name](...)
  elseif not ticks.await() then
    error(("shield.%s cannot work after a wait unless the service has asked for its pool before that wait")
      :format(name), 3)
  end
  return leave_tick(pcall(host[name], ...))
end

local function wait_in_context(name, ...)
  local ms = name == "sleep" and tonumber((...)) or 0
  local _ <close> = ticks and coroutine.isyieldable() and ticks.expect_resume(ms)
  return call_in_context(name, ...)
end

-- Shield answers the caller of a handler that raises, unless a sleep resumed it last. So a call does, which Shield
-- itself fails, since there is no such method.
local function report_raise(ok, ...)
  if ok then
    return ...
  elseif ticks and not has_context() and ticks.await() and has_context() then
    host.call(own_handle, NO_METHOD)
  end
  error(..., 0)
end

local function guard_handlers(new_handler)
  return function(handler, arguments)
    return new_handler(function(...)
      return report_raise(pcall(handler, ...))
    end, arguments)
  end
end

local function replace(shield, names, through)
  for _, name in ipairs(names) do
    host[name] = shield[name]
    shield[name] = host[name] and function(...)
      return through(name, ...)
    end
  end
end

---Replaces those of Shield's functions that need the context. It comes before the service's script, which may keep
---them in locals. Until context.use they only pass each call on.
---@param shield table
function context.install(shield)
  if host.self or not (shield.self and shield.sleep and shield.timer) then
    return
  end
  host.self = shield.self
  function shield.self()
    return host.self() or ticks and own_handle or nil
  end
  replace(shield, WAITING, wait_in_context)
  replace(shield, IMMEDIATE, call_in_context)
  local new_handler = rawget(_G, "__shield_run_handler")
  rawset(_G, "__shield_run_handler", new_handler and guard_handlers(new_handler))
end

---@param shield table
---@param offered pgev.shield.Ticks
---@return table functions The `shield` table's, as the host made them.
function context.use(shield, offered)
  ticks = offered
  return setmetatable({}, {
    __index = function(_, name)
      return host[name] or shield[name]
    end,
  })
end

---Remembers the service's handle, if it can be had now.
function context.note()
  if host.self and not own_handle then
    has_context()
  end
end

return context
