-- A future's state: settling it, telling those who wait, and logging a failure that nobody sees.
local core = require "pgev.core"
local errors = require "pgev.errors"

---@class pgev.FutureState
---@field ok boolean? Nil while pending.
---@field value any The first value, or the error.
---@field values table? All of the values, unless there is exactly one.
---@field scope pgev.Scope?
---@field thread thread? Runs its function.
---@field call userdata? Its one call, in place of a thread. It is its signal too.
---@field cut "harmless"|"atomic"|nil Cutting it off can affect only the call in flight; or leaves nothing half done.
---@field sources pgev.FutureState[]? What it waits for.
---@field reactions table? A queue, for when it settles.
---@field followers integer? How many futures wait for it.
---@field unsettled integer? For pg.all: no later one of its sources is pending.
---@field signal userdata?
---@field seen boolean?
---@field alarm table? Logs its failure when collected.

local state = {}

local Future = { __name = "pgev.future" }
state.metatable = Future

-- Running out of memory must fail a future, not leave it pending.
local NO_MEMORY = errors.new("db_query_failed", "out of memory", { maybe_applied = true })

-- Signals serve again, so that a future leaves little for the collector.
local MOST_SPARES = 2048
local spare_signals, spare_count = {}, 0

local tasks = core.tasks

---@param value any
---@return boolean
function state.is_future(value)
  return rawequal(getmetatable(value), Future)
end

---@param scope pgev.Scope?
---@param cut "harmless"|"atomic"|nil
---@return pgev.Future
function state.new(scope, cut)
  -- The fields that are nil still get their room.
  local f = { scope = scope, cut = cut, followers = nil, ok = nil, value = nil, thread = nil, signal = nil, seen = nil }
  if scope and scope.leased then
    scope.pending = scope.pending + 1
  end
  return setmetatable(f, Future)
end

---Turns values into the `value` and `values` of a future.
---@return any, table?
function state.keep(...)
  return (...), select("#", ...) ~= 1 and table.pack(...) or nil
end

---@param f pgev.FutureState
---@return any ...
function state.values(f)
  if f.values then
    return table.unpack(f.values, 1, f.values.n)
  end
  return f.value
end

---- Failures that nobody looks at ----

local armed = 0

---Logs those that nobody can look at any more, without waiting for the collector's own pace.
function state.log_forgotten()
  if armed > 0 then
    collectgarbage()
  end
end

local Alarm = {
  __gc = function(alarm)
    if alarm.armed then
      alarm.armed, armed = false, armed - 1
      errors.log(alarm.handle, "warn", "a future failed, and nobody looked: " .. errors.describe(alarm.err))
    end
  end,
}

local function arm(f, err)
  local scope = f.scope
  f.alarm = setmetatable({ armed = true, err = err, handle = scope and scope.handle }, Alarm)
  armed = armed + 1
  if scope and scope.leased then
    scope.failed = scope.failed or {}
    table.insert(scope.failed, f)
  end
end

---@param f pgev.FutureState
function state.observe(f)
  f.seen = true
  if f.alarm then
    armed = armed - (f.alarm.armed and 1 or 0)
    f.alarm.armed, f.alarm = false, nil
  end
end

---Whether one of a lease's futures has failed unseen, and with what. Now they count as seen.
---@param scope pgev.Scope
---@return boolean, any
function state.take_unseen_failure(scope)
  if not scope.failed then
    return false
  end
  local first
  for _, f in ipairs(scope.failed) do
    first = first or f.alarm and f
    state.observe(f)
  end
  return first ~= nil, first and first.value
end

---- Settling ----

-- Past this depth reactions stay queued, so that no chain can overflow the stack.
local DEEPEST = 8
local depth = 0
---@type table
local queue = { next = false, last = false }

-- Appends the reactions from first to last to a queue of them.
local function append(list, first, last)
  (list.last or list).next, list.last = first, last
end

local function run_first(reaction)
  queue.next = reaction.next
  queue.last = queue.next and queue.last
  if reaction.target.ok == nil then
    reaction.run(reaction.target, reaction.source)
  end
end

local function drain()
  local outer = depth
  depth = outer + 1
  while queue.next do
    local reaction = queue.next ---@type any
    if not pcall(run_first, reaction) then
      state.settle(reaction.target, false, NO_MEMORY)
    end
  end
  depth = outer
end

---Does nothing to one that has settled.
---@param f pgev.FutureState
---@param ok boolean
---@param value any
---@param values table?
function state.settle(f, ok, value, values)
  if f.ok == nil then
    -- Even a call may need memory, so all calls come before the change, and can be repeated.
    local scope, signal = f.scope and f.scope.leased and f.scope, f.signal
    if f.call then
      core.fire(f.call)
      f.call = nil
    elseif signal then
      core.fire(signal)
      f.signal = nil
      if spare_count < MOST_SPARES then
        spare_signals[spare_count + 1] = signal
        spare_count = spare_count + 1
      end
    end
    if scope and scope.pending == 1 and scope.settled then
      core.fire(scope.settled)
    end
    if not ok and not f.seen and not f.followers then
      arm(f, value)
    end
    if values then
      f.values = values
    end
    if f.reactions then
      append(queue, f.reactions.next, f.reactions.last)
    end
    f.ok, f.value, f.thread, f.reactions, f.sources = ok, value, nil, nil, nil
    if scope then
      scope.pending = scope.pending - 1
    end
  end
  if queue.next and depth < DEEPEST then
    drain()
  end
end

---For a future whose own bookkeeping raised.
---@param f pgev.FutureState
function state.starve(f)
  depth, f.values = 0, f.ok ~= nil and f.values or nil
  state.settle(f, false, NO_MEMORY)
end

---Another future now depends on it, and so looks at its failure.
---@param source pgev.FutureState
function state.want(source)
  if source.ok == nil then
    source.followers = (source.followers or 0) + 1
  else
    state.observe(source)
  end
end

---Calls run(target, source) once source has settled, unless target has by then.
---@param target pgev.FutureState
---@param source pgev.FutureState
---@param run fun(target: pgev.FutureState, source: pgev.FutureState)
function state.react(target, source, run)
  local reaction = { target = target, source = source, run = run, next = false }
  if source.ok == nil then
    source.reactions = source.reactions or { next = false, last = false }
    append(source.reactions, reaction, reaction)
  else
    append(queue, reaction, reaction)
    if depth < DEEPEST then
      drain()
    end
  end
end

---Both of those.
---@param target pgev.FutureState
---@param source pgev.FutureState
---@param run fun(target: pgev.FutureState, source: pgev.FutureState)
function state.follow(target, source, run)
  state.want(source)
  state.react(target, source, run)
end

---@param target pgev.FutureState
---@param source pgev.FutureState
function state.copy_outcome(target, source)
  state.settle(target, source.ok == true, source.value, source.values)
end

---- Waiting ----

---Returns once it has settled. If the caller is a future's function, cancelling that reaches f too.
---@param f pgev.FutureState
function state.wait_for(f)
  if queue.next then
    drain()
  end
  if f.ok ~= nil then
    return
  end
  local scope = f.scope
  if scope and scope.leased and scope.suspends and not core.can_suspend() then
    core.misuse "this future's transaction was begun by suspending, and await cannot yield here"
  end
  local signal = f.call or f.signal
  if not signal then
    if spare_count > 0 then
      signal, spare_count = spare_signals[spare_count], spare_count - 1
    end
    signal = signal or core.signal()
    f.signal = signal
  end
  local waiter = tasks[core.identity()]
  if waiter and waiter ~= true then
    waiter.sources = { f }
    core.await(signal)
    waiter.sources = nil
  else
    core.await(signal)
  end
end

---How many futures and coroutines wait for it.
---@param f pgev.FutureState
---@return integer
function state.count_waiting(f)
  local signal = f.call or f.signal
  return (f.followers or 0) + (signal and core.count_waiters(signal) or 0)
end

return state
