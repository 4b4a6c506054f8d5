-- Runs a future's function in a coroutine, so that it is the same code as a plain call.
local core = require "pgev.core"
local errors = require "pgev.errors"
local scope = require "pgev.scope"
local state = require "pgev.future.state"
local task = require "pgev.task"

local run = {}

local keep, settle = state.keep, state.settle

-- Nothing but a lack of memory can kill a future's coroutine.
task.owner_died = state.starve
task.after_run = state.log_forgotten

---- From results to an outcome. Each takes what errors.try gave. ----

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

-- A value that the function chose to raise stays as it is. Lua's own messages become errors.
local function with_traceback(raised, traceback)
  if errors.is_error(raised) then
    raised.traceback = raised.traceback or traceback
  elseif task.has_position(raised) then
    local err = errors.caused_by("db_query_failed", "a future's function raised", raised, traceback)
    err.maybe_applied = true
    return err
  end
  return raised
end

local function resolve(f, returned, ...)
  local first, second = ...
  if not returned then
    settle(f, false, with_traceback(first, second))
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

core.set_futures(state.metatable, resolve_method, state.starve)

---- Coroutines ----

local function body(f, finish, fn, ...)
  finish(f, errors.try(fn, ...))
end

local function launch(how, f, ...)
  local co = coroutine.create(body)
  f.thread, f.sources = co, nil
  if f.scope and f.scope.leased then
    core.delegates[co] = f.scope.handle
  end
  local ok, err = how(co, f, f, ...)
  if not ok then
    settle(f, false, err)
  end
end

local function start(how, f, ...)
  if not pcall(launch, how, f, ...) then
    state.starve(f)
  end
  return f
end

---Starts fn(...) as f's function.
---@param f pgev.Future
---@param fn function
---@return pgev.Future
function run.start(f, fn, ...)
  return start(task.start, f, resolve, fn, ...)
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
  if f.ok == false then
    local raised = errors.is_error(f.value) and f.value.cause or f.value
    if core.is_misuse(raised) then
      state.observe(f)
      core.misuse(raised)
    end
  end
  return f
end

---As the function of `db:async(run.own_job, job, ...)`, calls job(...), which waits for pgev before
---it runs any of the user's code. So it can begin at once under any scheduler, and keep its place.
---@param job function
function run.own_job(job, ...)
  return job(...)
end

---pg.async under the pool's `async` mode. On a transaction, fn may use it, and COMMIT waits for fn.
---@param handle pgev.Self
---@param fn function
---@return pgev.Future
function run.async_on(handle, fn, ...)
  errors.check(fn, "function", "async's argument")
  local f = new_on(handle)
  local at_once = fn == run.own_job or f.scope.mode == "immediate"
  return raise_misuse(start(at_once and task.start_now or task.start, f, resolve, fn, ...))
end

---Makes the `_async` twin of a method.
---@param method function
---@param single boolean Whether the method makes only one call.
---@return fun(handle: any, ...): pgev.Future
function run.twin(method, single)
  local cut = single and "harmless" or "atomic"
  local function twin(handle, ...)
    return raise_misuse(start(task.start_now, new_on(handle, cut), resolve_method, method, handle, ...))
  end
  return single and core.twin(twin, method, scope.by_handle) or twin
end

---Stops f's function, and tells whether something of it may have been committed.
---@param f pgev.FutureState
---@return boolean
function run.interrupt(f)
  local co, cut = f.thread, f.cut
  if f.call then
    return core.drop_call(f.call)
  elseif not co then
    return cut ~= "harmless"
  elseif f.scope and not cut then -- half of a function must not commit
    core.fail(f.scope.handle, "cancelled", "one of its futures was cancelled midway")
  end
  if coroutine.status(co) ~= "suspended" then -- it is cancelling itself
    core.doom(co)
    return true
  elseif task.waits_for_runtime(co) then
    core.doom(co)
    core.release_owned(co)
    return true
  end
  core.abandoned_at_risk()
  coroutine.close(co)
  return core.abandoned_at_risk() or cut ~= "harmless"
end

return run
