-- Futures. Each one's function runs in a coroutine, so it is the same code as a plain call.
local core = require "pgev.core"
local errors = require "pgev.errors"
local scope = require "pgev.scope"
local task = require "pgev.task"

---@class pgev.Future
---@field package ok boolean? Nil while pending.
---@field package values table
---@field package scope pgev.Scope?
---@field package thread thread? Runs its function.
---@field package sources pgev.Future[]? What it waits for.
---@field package reactions table? A queue, for when it settles.
---@field package wanted integer How many wait for it.
---@field package signal userdata?
---@field package observed boolean?
---@field package alarm table? Logs its failure when collected.
---@field package atomic boolean? Cutting its function off leaves nothing half done.
---@field package harmless boolean? Only the call in flight can have had an effect.
local Future = {}
Future.__index = Future
Future.__name = "pgev.future"

local future = {}

local pack, unpack = table.pack, table.unpack

local function is_future(value)
  return rawequal(getmetatable(value), Future)
end

---@return pgev.Future
local function new(in_scope)
  -- The fields that are nil still get their room, so that settling need not make it.
  local f = { scope = in_scope, wanted = 0, ok = nil, values = nil, thread = nil, signal = nil, observed = nil }
  if in_scope and in_scope.leased then
    in_scope.pending = in_scope.pending + 1
  end
  return setmetatable(f, Future)
end

---- Failures that nobody looks at ----

local Alarm = {
  __gc = function(alarm)
    if alarm.armed then
      errors.log(alarm.handle, "warn", "a future failed, and nobody looked: " .. errors.describe(alarm.err))
    end
  end,
}

local function arm(f, err)
  local in_scope = f.scope
  f.alarm = setmetatable({ armed = true, err = err, handle = in_scope and in_scope.handle }, Alarm)
  if in_scope and in_scope.leased then
    in_scope.failed = in_scope.failed or {}
    table.insert(in_scope.failed, f)
  end
end

local function observe(f)
  f.observed = true
  if f.alarm then
    f.alarm.armed, f.alarm = false, nil
  end
end

---Whether one of a lease's futures has failed unseen, and with what. Now they count as seen.
---@param in_scope pgev.Scope
---@return boolean, any
function future.take_unseen_failure(in_scope)
  local first
  for _, f in ipairs(in_scope.failed or {}) do
    first = first or f.alarm and f
    observe(f)
  end
  return first ~= nil, first and first.values[1]
end

---- Settling ----

-- Running out of memory must fail a future, not leave it pending.
local NO_MEMORY = pack(errors.new("db_query_failed", "out of memory", { maybe_applied = true }))

-- Past this depth reactions stay queued, so that no chain can overflow the stack.
local DEEPEST = 8
local depth = 0
local queue = { next = false, last = false }

-- Appends the reactions from first to last to a queue of them.
local function append(list, first, last)
  (list.last or list).next, list.last = first, last
end

local settle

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
    local reaction = queue.next
    if not pcall(run_first, reaction) then
      settle(reaction.target, false, NO_MEMORY)
    end
  end
  depth = outer
end

-- Even a call may need memory, so all calls come before the change, and can be repeated.
function settle(f, ok, values)
  if f.ok == nil then
    local in_scope = f.scope and f.scope.leased and f.scope
    if f.signal then
      core.fire(f.signal)
    end
    if in_scope and in_scope.pending == 1 and in_scope.settled then
      core.fire(in_scope.settled)
    end
    if not ok and not f.observed then
      arm(f, values[1])
    end
    if f.reactions then
      append(queue, f.reactions.next, f.reactions.last)
    end
    f.ok, f.values, f.thread, f.sources, f.reactions = ok, values, nil, nil, nil
    if in_scope then
      in_scope.pending = in_scope.pending - 1
    end
  end
  if queue.next and depth < DEEPEST then
    drain()
  end
end

-- Calls run(target, source) once source has settled, unless target has by then.
local function follow(target, source, run)
  observe(source)
  local reaction = { target = target, source = source, run = run, next = false }
  if source.ok == nil then
    source.reactions = source.reactions or { next = false, last = false }
    source.wanted = source.wanted + 1
    append(source.reactions, reaction, reaction)
  else
    append(queue, reaction, reaction)
    if depth < DEEPEST then
      drain()
    end
  end
end

local function copy_outcome(target, source)
  settle(target, source.ok, source.values)
end

local function fulfil(f, ...)
  local inner = ...
  if not is_future(inner) then
    settle(f, true, pack(...))
  elseif inner == f then
    settle(f, false, pack(errors.new("db_query_failed", "a future cannot be its own result")))
  elseif f.ok == nil then
    f.thread, f.sources, f.harmless = nil, { inner }, false
    follow(f, inner, copy_outcome)
  end
end

-- Takes what pcall gave for any function.
local function resolve(f, returned, ...)
  local first, second = ...
  if not returned then
    settle(f, false, pack(first))
  elseif not first and second ~= nil then
    settle(f, false, pack(second))
  elseif first == true and select("#", ...) > 1 then
    fulfil(f, select(2, ...))
  else
    fulfil(f, ...)
  end
end

-- The same for one of the driver's calls, whose first result is always its `ok`.
local function resolve_call(f, returned, ok, ...)
  if returned then
    settle(f, ok, pack(...))
  else
    settle(f, false, pack(ok))
  end
end

---- Running a function ----

local function body(f, finish, fn, ...)
  finish(f, pcall(fn, ...))
end

-- Nothing else can kill a future's coroutine.
function task.owner_died(f)
  depth = 0
  settle(f, false, NO_MEMORY)
end

local function launch(f, finish, fn, ...)
  local co = coroutine.create(body)
  f.thread, f.sources = co, nil
  if f.scope and f.scope.leased then
    core.delegates[co] = f.scope.handle
  end
  local ok, err = task.start(co, f, f, finish, fn, ...)
  if not ok then
    settle(f, false, pack(err))
  end
end

local function start(f, ...)
  if not pcall(launch, f, ...) then
    settle(f, false, NO_MEMORY)
  end
  return f
end

---Runs fn in a coroutine, at once, and gives the future of its result.
---@param fn function
---@return pgev.Future
function future.async(fn, ...)
  errors.check(fn, "function", "pg.async's argument")
  return start(new(), resolve, fn, ...)
end

local function start_on(handle, harmless, finish, fn, ...)
  local f = new(scope.current(handle))
  f.harmless, f.atomic = harmless, finish == resolve_call
  start(f, finish, fn, ...)
  if f.ok == false and core.is_misuse(f.values[1]) then -- which had no caller's line to name
    observe(f)
    core.misuse(f.values[1])
  end
  return f
end

local function check_mode(handle)
  if core.mode(handle) == "blocking" then
    core.misuse 'not an async connection: set the pool\'s async to true or "immediate"'
  end
end

---pg.async under the pool's `async` mode. On a transaction, fn may use it, and COMMIT waits for fn.
---@param handle userdata
---@param fn function
---@return pgev.Future
function future.async_on(handle, fn, ...)
  check_mode(handle)
  errors.check(fn, "function", "async's argument")
  return start_on(handle, false, resolve, fn, ...)
end

---Makes the `_async` twin of a method.
---@param method function
---@param single boolean Whether the method makes only one call.
---@return fun(handle: any, ...): pgev.Future
function future.twin(method, single)
  return function(handle, ...)
    check_mode(handle)
    return start_on(handle, single, resolve_call, method, handle, ...)
  end
end

---A future that has succeeded with these values.
---@return pgev.Future
function future.done(...)
  local f = new()
  settle(f, true, pack(...))
  return f
end

---A future that has failed.
---@param err any
---@return pgev.Future
function future.fail(err)
  local f = new()
  settle(f, false, pack(err))
  return f
end

---- Combining ----

local function with_index(err, index)
  local placed = errors.is_error(err) and errors.new(err.code, err.message, err)
    or errors.caused_by("db_query_failed", "a future failed", err)
  placed.index = index
  return placed
end

local function gather(all, members)
  local firsts = {}
  for i, member in ipairs(members) do
    if not member.ok then
      return settle(all, false, pack(with_index(member.values[1], i)))
    end
    firsts[i] = member.values[1]
  end
  settle(all, true, pack(firsts))
end

---Waits for all, and gives their first values, or the error of the first in the list that failed.
---@param list any[] Futures; any other value stands for itself.
---@return pgev.Future
function future.all(list)
  errors.check_list(list, "pg.all's argument")
  local members, left, shared = {}, #list, nil
  for i = 1, left do
    members[i] = is_future(list[i]) and list[i] or future.done(list[i])
    shared = (i == 1 or shared == members[i].scope) and members[i].scope or nil
  end
  local all = new(shared)
  all.sources, all.harmless = members, true
  local function count()
    left = left - 1
    if left == 0 then
      gather(all, members)
    end
  end
  for _, member in ipairs(members) do
    follow(all, member, count)
  end
  if #members == 0 then
    gather(all, members)
  end
  return all
end

---A future of what on_value(...) or on_error(err) gives. Each runs in a coroutine, so it may query.
---@param on_value function?
---@param on_error function?
---@return pgev.Future
function Future:and_then(on_value, on_error)
  errors.check(on_value, "function?", "and_then's first argument")
  errors.check(on_error, "function?", "the error handler")
  local following = new(self.scope)
  following.sources, following.harmless = { self }, true
  follow(following, self, function(target, source)
    local handler = source.ok and on_value or not source.ok and on_error
    if handler then
      target.harmless = false
      start(target, resolve, handler, unpack(source.values, 1, source.values.n))
    else
      copy_outcome(target, source)
    end
  end)
  return following
end

---@param on_error function
---@return pgev.Future
function Future:catch(on_error)
  errors.check(on_error, "function", "catch's argument")
  return self:and_then(nil, on_error)
end

---- Looking ----

local Waiting = {
  __close = function(waiting)
    local f, waiter = waiting[1], waiting[2]
    f.wanted = f.wanted - 1
    if waiter then
      waiter.sources = nil
    end
  end,
}

-- If the caller is a future's function, cancelling that future reaches this one too.
local function wait_for(f)
  local waiter = core.tasks[coroutine.running()]
  waiter = waiter ~= true and waiter
  local _ <close> = setmetatable({ f, waiter }, Waiting)
  f.wanted, f.signal = f.wanted + 1, f.signal or core.signal()
  if waiter then
    waiter.sources = { f }
  end
  core.await(f.signal)
end

---Waits, and gives `true, ...` or `false, err`.
---@return boolean ok
---@return any ...
function Future:await()
  if not is_future(self) then
    core.misuse "call this method with a colon, as in f:await()"
  end
  if queue.next then
    drain()
  end
  if self.ok == nil then
    if self.scope and self.scope.leased and self.scope.suspends and not core.can_suspend() then
      core.misuse "this future's transaction was begun by suspending, and await cannot yield here"
    end
    wait_for(self)
  end
  observe(self)
  return self.ok, unpack(self.values, 1, self.values.n)
end

---@return boolean
function Future:is_ready()
  return self.ok ~= nil
end

---@return boolean
function Future:is_failed()
  if self.ok == false then
    observe(self)
  end
  return self.ok == false
end

---- Cancelling ----

-- Stops its function, and tells whether something of it may have been committed.
local function interrupt(f)
  local co = f.thread
  if not co then
    return not f.harmless
  elseif f.scope and not f.atomic then -- half of a function must not commit
    core.fail(f.scope.handle, "cancelled", "one of its futures was cancelled midway")
  end
  if coroutine.status(co) ~= "suspended" then -- it is cancelling itself
    core.doom(co)
    return true
  end
  core.abandoned_at_risk()
  coroutine.close(co)
  return core.abandoned_at_risk() or not f.harmless
end

---Fails it with `cancelled`, and stops the work that only it was waiting for, on the server too.
---@return boolean cancelled False if it had already settled.
function Future:cancel()
  if self.ok ~= nil then
    return false
  end
  local doomed, seen, unwanted, at_risk = { self }, { [self] = true }, {}, false
  for _, f in ipairs(doomed) do
    for _, source in ipairs(f.sources or {}) do
      unwanted[source] = (unwanted[source] or 0) + 1
      if source.ok == nil and source.wanted == unwanted[source] and not seen[source] then
        doomed[#doomed + 1], seen[source] = source, true
      end
    end
  end
  for _, f in ipairs(doomed) do
    for _, source in ipairs(f.sources or {}) do
      at_risk = at_risk or not seen[source]
      source.wanted = source.wanted - (f.thread and 0 or 1) -- an await undoes its own
    end
    at_risk = interrupt(f) or at_risk
  end
  local failure = pack(errors.new("cancelled", "the future was cancelled", { maybe_applied = at_risk }))
  for _, f in ipairs(doomed) do
    observe(f)
    settle(f, false, failure)
  end
  return true
end

return future
