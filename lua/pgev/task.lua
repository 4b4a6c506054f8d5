-- Coroutines that the driver starts, the loop that resumes them, and where their raises go.
local core = require "pgev.core"
local errors = require "pgev.errors"

---@class pgev.task
---@field owner_died fun(owner: pgev.FutureState) The futures set these two.
---@field after_run fun()
local task = {}

local spawned = setmetatable({}, { __mode = "k" })
local error_handler
local runtime_spawn -- the scheduler's, if it has one
local running, stopped = false, false
local stepped = core.hosted -- someone else runs the loop, so no pg.run will come

-- A spawned task's raise, until pg.run raises it. If none does, it is logged at exit.
local unraised = setmetatable({}, {
  __gc = function(self)
    if self.traceback then
      errors.log(nil, "error", self.traceback)
    end
  end,
})

---Whether what was raised is a message with a file and a line, and so no value of the user's design.
---@param raised any
---@return boolean
function task.has_position(raised)
  return type(raised) == "string" and raised:find "^.-:%d+: " ~= nil
end

---@param co thread? Absent when a function of the user's raised outside any coroutine.
---@param eager boolean? It had not yet waited.
local function died(co, err, eager)
  local owner = core.tasks[co]
  if owner and owner ~= true then
    return task.owner_died(owner)
  end
  local traceback = errors.describe(err) .. (co and "\n" .. core.traceback(co) or "")
  if co then
    coroutine.close(co)
  end
  if error_handler then
    errors.call_logged(nil, "pg.on_error's function", error_handler, err, traceback)
  elseif spawned[co] and not unraised.traceback and (running or eager and not stepped) then
    unraised.err, unraised.traceback = err, traceback
    task.stop()
  else
    errors.log(nil, "error", traceback)
  end
end

core.set_died(died)

---- Starting and resuming ----

-- A runtime such as skynet ties each of its own waits to the coroutine that it last resumed. So
-- under it, one of its coroutines carries ours: it resumes ours, and passes those waits on.
local in_runtime_wait = setmetatable({}, { __mode = "k" })

local drive

local function resume_after_runtime(co, ...)
  in_runtime_wait[co] = nil
  if coroutine.status(co) ~= "suspended" then
    return true
  end
  return drive(co, coroutine.resume(co, ...))
end

-- Takes what a resume gave. Returns once co has ended, or waits for pgev.
function drive(co, ok, ...)
  if ok and coroutine.status(co) == "dead" then
    core.release_owned(co)
  elseif ok and runtime_spawn and not rawequal(..., core.PENDING) then
    in_runtime_wait[co] = true
    return resume_after_runtime(co, coroutine.yield(...))
  end
  return ok, (...)
end

-- Has the runtime resume co soon, unless co has been closed by then.
local function carry(spawn, co, ...)
  local arguments = table.pack(...)
  spawn(function()
    local ok, err = resume_after_runtime(co, table.unpack(arguments, 1, arguments.n))
    if not ok then
      died(co, err)
      core.release_owned(co)
    end
  end)
end

---Runs one of the driver's own coroutines until it first waits, which must be for pgev.
---@param co thread
---@param owner pgev.Future|true What core.tasks holds for it.
---@return boolean ok
---@return any err
function task.start_now(co, owner, ...)
  core.tasks[co] = owner
  return drive(co, coroutine.resume(co, ...))
end

---The same for the user's code, which may wait for the runtime. A scheduler's `spawn` starts it later.
---@param co thread
---@param owner pgev.Future|true
---@return boolean ok
---@return any err
function task.start(co, owner, ...)
  if not runtime_spawn then
    return task.start_now(co, owner, ...)
  end
  core.tasks[co] = owner
  carry(runtime_spawn, co, ...)
  return true
end

---Whether co is in one of the runtime's own waits, which closing it would leave dangling.
---@param co thread
---@return boolean
function task.waits_for_runtime(co)
  return in_runtime_wait[co] or false
end

local function start_reporting(co, ...)
  local ok, err = task.start(co, true, ...)
  if not ok then
    died(co, err, true)
    core.release_owned(co)
  end
  return co
end

---Starts a function that may run the user's code, such as a handler. It may not have begun on return.
---@param fn function
---@return thread
function task.launch(fn, ...)
  return start_reporting(coroutine.create(fn), ...)
end

---Starts fn in a coroutine, and returns that once fn waits or ends.
---@param fn function
---@return thread
function task.spawn(fn, ...)
  errors.check(fn, "function", "pg.spawn's argument")
  local co = coroutine.create(fn)
  spawned[co] = true
  return start_reporting(co, ...)
end

---- The loop ----

local run_ends = setmetatable({}, {
  __close = function()
    running = false
  end,
})

---Spawns fn, if given, then runs the loop until nothing is pending or pg.stop is called.
---@param fn function?
---@return any ... What fn returned, if it has.
function task.run(fn, ...)
  errors.check(fn, "function?", "pg.run's argument")
  core.check_own_loop "pg.run"
  if running then
    core.misuse "pg.run is forbidden inside pg.run: use pg.spawn"
  elseif runtime_spawn then
    core.misuse "pg.run is forbidden here: the runtime runs the loop, so use pg.spawn"
  end
  local _ <close> = run_ends
  running, stopped = true, unraised.traceback ~= nil
  local results = { n = 0 }
  if fn and not stopped then
    task.spawn(function(...)
      results = table.pack(fn(...))
    end, ...)
  end
  if not stopped then
    core.run()
  end
  if unraised.traceback then
    local err = unraised.err
    local stack = unraised.traceback:match "stack traceback:.*"
    unraised.err, unraised.traceback = nil, nil
    if errors.is_error(err) then
      err.traceback = stack
    elseif stack and task.has_position(err) then
      err = err .. "\n" .. stack
    end
    error(err, 0)
  end
  task.after_run()
  return table.unpack(results, 1, results.n)
end

---Makes pg.run return. What is pending goes on at the next pg.run.
function task.stop()
  if running then
    stopped = true
    core.stop()
  end
end

---A descriptor that is readable whenever pg.step has work.
---@return integer
function task.fd()
  stepped = true
  return core.fd()
end

---Does the work that is ready, and never waits.
---@return boolean pending
function task.step()
  stepped = true
  return core.step()
end

---Sets what is told of a raise in a coroutine that the driver resumed. nil restores the default.
---@param fn fun(err: any, traceback: string)?
function task.on_error(fn)
  errors.check(fn, "function?", "pg.on_error's argument")
  error_handler = fn
end

---@class pgev.Scheduler
---@field suspend fun(token: any) Runs in the caller, and yields until the wake.
---@field wake fun(token: any) Runs once, from the loop.
---@field spawn? fun(fn: function) Runs fn soon, in a coroutine of the runtime's.
---@field reused? fun(co: thread): boolean Whether co's first function calls one job after another.

---Leaves the resuming of the runtime's coroutines to the runtime. nil restores the default.
---@param scheduler pgev.Scheduler?
function task.scheduler(scheduler)
  errors.check(scheduler, "table?", "pg.scheduler's argument")
  if scheduler then
    errors.check(scheduler.suspend, "function", "a scheduler's suspend")
    errors.check(scheduler.wake, "function", "a scheduler's wake")
    errors.check(scheduler.spawn, "function?", "a scheduler's spawn")
    errors.check(scheduler.reused, "function?", "a scheduler's reused")
  end
  core.set_reused(scheduler and scheduler.reused)
  local spawn = scheduler and scheduler.spawn
  runtime_spawn = spawn
  core.set_scheduler(scheduler and scheduler.suspend, scheduler and scheduler.wake, spawn and function(co)
    carry(spawn, co)
  end)
end

---- Generators ----

-- Closes a generator whose caller is closed while the two wait together.
local Relay = {
  __close = function(relay)
    if relay.generator then
      coroutine.close(relay.generator)
      core.parents[relay.generator] = nil
    end
  end,
}

local function pass_on(co, ok, ...)
  if ok and rawequal(..., core.PENDING) then
    do
      local relay <close> = setmetatable({ generator = co }, Relay)
      core.relay()
      relay.generator = nil
    end
    return pass_on(co, coroutine.resume(co))
  end
  if not ok and coroutine.status(co) == "dead" then
    coroutine.close(co)
  end
  core.parents[co] = nil
  if not ok then
    error(..., 0)
  end
  return ...
end

---coroutine.wrap for a generator that queries. Its calls count as its caller's.
---@param fn function
---@return function
function task.wrap(fn)
  errors.check(fn, "function", "pg.wrap's argument")
  core.use_wraps()
  local co = coroutine.create(fn)
  return function(...)
    if core.parents[co] then
      core.misuse "this generator is already running"
    end
    core.parents[co] = coroutine.running()
    return pass_on(co, coroutine.resume(co, ...))
  end
end

return task
