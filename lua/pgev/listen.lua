-- Subscriptions: hands a channel's messages to a handler, or to whoever waits.
local core = require "pgev.core"
local errors = require "pgev.errors"
local task = require "pgev.task"

---@class pgev.ListenOptions
---@field on_lost? fun() The connection has dropped.
---@field on_gap? fun(reason: "reconnect"|"backlog"|"memory") Listening again; messages may have been missed.
---@field max_backlog? integer
---@field timeout_ms? number For the LISTEN itself.
---@field [string] pgev.NoSuchOption

---@class pgev.Subscription
---@field channel string
---@field package db userdata
---@field package source userdata
---@field package handled boolean
---@field package rest_at number
local Subscription = {}
Subscription.__index = Subscription
Subscription.__name = "pgev.subscription"

local listen = {}

local OPTIONS = { on_lost = "function", on_gap = "function", max_backlog = "number", timeout_ms = "number" }
local SLICE_MS = core.slice_ms

---@type table<pgev.Subscription, true>
local open = {}

local function handle_messages(self, handler)
  local source, channel, this = self.source, self.channel, coroutine.running()
  while core.await_message(source, 0) do
    local rest_at = core.now() + SLICE_MS
    repeat
      local payload, pid = core.take(source)
      if pid then
        errors.call_logged(self.db, "a notification's handler", handler, payload, channel, pid)
        core.release_owned(this)
      end
    until not payload or core.now() > rest_at
  end
  self:close()
end

local function tell(self, options, resumed, reason)
  if not resumed then
    if options.on_lost then
      task.launch(errors.call_logged, self.db, "on_lost", options.on_lost)
    end
  elseif options.on_gap then
    task.launch(errors.call_logged, self.db, "on_gap", options.on_gap, reason)
  else
    errors.log(self.db, "warn", ("notifications on %q may have been missed (a gap: %s)"):format(self.channel, reason))
  end
end

-- Closes a subscription that a raise keeps from reaching its caller.
local Opening = {
  __close = function(opening)
    if opening[1] and opening[1].source then
      opening[1]:close()
    end
  end,
}

---Subscribes to a channel, and returns once the server is listening.
---@param db userdata
---@param channel string
---@param handler fun(payload: string, channel: string, pid: integer)?
---@param options pgev.ListenOptions?
---@return boolean ok
---@return pgev.Subscription|pgev.Error
function listen.subscribe(db, channel, handler, options)
  errors.check(handler, "function?", "in listen(channel, handler, options), the handler, if not nil,")
  errors.check_options(options, OPTIONS)
  options = options or {}
  local callbacks = { on_lost = options.on_lost, on_gap = options.on_gap }
  local self = { db = core.pool_of(db), channel = channel, handled = handler ~= nil, rest_at = 0, source = nil }
  setmetatable(self, Subscription)
  local opening <close> = setmetatable({ self }, Opening)
  local ok, source = core.listen(db, channel, function(resumed, reason)
    tell(self, callbacks, resumed, reason)
  end, errors.check_count(options.max_backlog, "option 'max_backlog'"), options.timeout_ms)
  if not ok then
    return false, source
  end
  self.source = source
  open[self] = true
  if handler then
    task.launch(handle_messages, self, handler)
  end
  opening[1] = nil
  return true, self
end

---Closes a pool's subscriptions.
---@param db userdata
function listen.close_all(db)
  for subscription in pairs(open) do
    if subscription.db == db then
      subscription:close()
    end
  end
end

---The next message of a subscription with no handler. With a timeout of 0 it only looks.
---@param timeout_ms number?
---@return boolean ok
---@return any payload # Or the error.
---@return string? channel
---@return integer? pid
function Subscription:wait(timeout_ms)
  if self.handled then
    core.misuse "wait is forbidden on a subscription that has a handler"
  elseif timeout_ms ~= nil and not (type(timeout_ms) == "number" and timeout_ms >= 0) then
    core.misuse "wait's timeout must be a number of milliseconds, 0 or more"
  end
  local now = core.now()
  local deadline = now + (timeout_ms or math.huge)
  local payload, pid ---@type any, integer?
  if now < self.rest_at then -- after that it waits even for a message that is ready, so that the loop turns
    payload, pid = core.take(self.source)
  end
  while not payload do
    local ok, err = core.await_message(self.source, math.max(deadline - now, 0.001))
    if not ok then
      return false, err
    end
    now = core.now()
    self.rest_at = now + SLICE_MS
    payload, pid = core.take(self.source)
  end
  if not pid then
    local gap = errors.new("gap", "notifications may have been missed: " .. payload, { reason = payload })
    return false, gap
  end
  return true, payload, self.channel, pid
end

---Stops listening, and drops what has not been handled. It can be repeated.
---@return true
function Subscription:close()
  open[self] = nil
  core.unlisten(self.source)
  return true
end

Subscription.__close = Subscription.close

return listen
