-- Runs a future's function in a coroutine, so that it is the same code as a plain call.
local core = require "pgev.core"
local errors = require "pgev.errors"
local scope = require "pgev.scope"
local state = require "pgev.future.state"
local task = require "pgev.task"

local run = {}

local keep, settle = state.keep, state.settle
local resume, tasks = coroutine.resume, core.tasks

-- Nothing but a lack of memory can kill a future's coroutine.
task.owner_died = state.starve
task.after_run = state.log_forgotten

---- From results to an outcome. Each takes what pcall gave. ----

local function fulfil(f, ...)
  local inner = ...
  if not state.is_future(inner) then
    settle(f, true, keep(...))
  elseif inner == f then
    settle(f, false, errors.new("db_query_failed", "a future cannot be its own result"))
  elseif f.ok == nil then
    f.thread, f.sources, f.cut = nil, { inner }, nil
    state.follow(f, inner, state.copy_outcome)
  end
end

local function resolve(f, returned, ...)
  local first, second = ...
  if not returned then
    settle(f, false, first)
  elseif not first and second ~= nil then
    settle(f, false, second)
  elseif first == true and select("#", ...) > 1 then
    fulfil(f, select(2, ...))
  else
    fulfil(f, ...)
  end
end

-- For one of the driver's methods, whose first result is always its `ok`.
local function resolve_method(f, returned, ok, ...)
  if returned and select("#", ...) == 1 then
    settle(f, ok, ...)
  elseif returned then
    settle(f, ok, keep(...))
  else
    settle(f, false, ok)
  end
end

---- Coroutines ----

local function assign(co, f)
  f.thread = co
  if f.scope and f.scope.leased then
    core.delegates[co] = f.scope.handle
  end
end

local function body(f, finish, fn, ...)
  finish(f, pcall(fn, ...))
end

local function launch(f, finish, fn, ...)
  local co = coroutine.create(body)
  assign(co, f)
  f.sources = nil
  local ok, err = task.start(co, f, f, finish, fn, ...)
  if not ok then
    settle(f, false, err)
  end
end

-- A method that makes one call runs none of the user's code, so its coroutine can serve again.
local MOST_IDLE = 2048
local idle, idle_count = {}, 0

local function work()
  local co = coroutine.running()
  while true do
    body(coroutine.yield())
    local f = tasks[co]
    if idle_count == MOST_IDLE or f.doomed then
      return
    elseif f.scope.leased then
      core.delegates[co] = nil
    end
    tasks[co], idle[idle_count + 1] = true, co
    idle_count = idle_count + 1
  end
end

local function launch_on_worker(f, ...)
  local co = idle[idle_count]
  if co then
    idle[idle_count], idle_count = nil, idle_count - 1
  else
    co = coroutine.create(work)
    assert(resume(co))
  end
  assign(co, f)
  tasks[co] = f
  local ok, err = resume(co, f, ...)
  if not ok then
    settle(f, false, err)
  end
end

local function start(how, f, ...)
  if not pcall(how, f, ...) then
    state.starve(f)
  end
  return f
end

---Starts fn(...) as f's function.
---@param f pgev.Future
---@param fn function
---@return pgev.Future
function run.start(f, fn, ...)
  return start(launch, f, resolve, fn, ...)
end

---- On a pool or a lease ----

local function new_on(handle, cut)
  local current = scope.current(handle)
  if current.mode == "blocking" then
    core.misuse 'not an async connection: set the pool\'s async to true or "immediate"'
  end
  return state.new(current, cut)
end

-- In the future's coroutine a misuse had no caller's line to name.
local function raise_misuse(f)
  if f.ok == false and core.is_misuse(f.value) then
    state.observe(f)
    core.misuse(f.value)
  end
  return f
end

---pg.async under the pool's `async` mode. On a transaction, fn may use it, and COMMIT waits for fn.
---@param handle userdata
---@param fn function
---@return pgev.Future
function run.async_on(handle, fn, ...)
  errors.check(fn, "function", "async's argument")
  return raise_misuse(run.start(new_on(handle), fn, ...))
end

---Makes the `_async` twin of a method.
---@param method function
---@param single boolean Whether the method makes only one call.
---@return fun(handle: any, ...): pgev.Future
function run.twin(method, single)
  local how, cut = single and launch_on_worker or launch, single and "harmless" or "atomic"
  return function(handle, ...)
    return raise_misuse(start(how, new_on(handle, cut), resolve_method, method, handle, ...))
  end
end

---Stops f's function, and tells whether something of it may have been committed.
---@param f pgev.FutureState
---@return boolean
function run.interrupt(f)
  local co = f.thread
  if not co then
    return f.cut ~= "harmless"
  elseif f.scope and not f.cut then -- half of a function must not commit
    core.fail(f.scope.handle, "cancelled", "one of its futures was cancelled midway")
  end
  if coroutine.status(co) ~= "suspended" then -- it is cancelling itself
    f.doomed = true
    core.doom(co)
    return true
  end
  core.abandoned_at_risk()
  coroutine.close(co)
  return core.abandoned_at_risk() or f.cut ~= "harmless"
end

return run
