-- Futures: what users call on them, and the ways to combine them.
local core = require "pgev.core"
local errors = require "pgev.errors"
local run = require "pgev.future.run"
local state = require "pgev.future.state"

---@class pgev.Future: pgev.FutureState
local Future = {}

local future = {}

local settle = state.settle

---Runs fn in a coroutine, at once, and gives the future of its result.
---@param fn function
---@return pgev.Future
function future.async(fn, ...)
  errors.check(fn, "function", "pg.async's argument")
  return run.start(state.new(), fn, ...)
end

---A future that has succeeded with these values.
---@return pgev.Future
function future.done(...)
  local f = state.new()
  settle(f, true, state.keep(...))
  return f
end

---A future that has failed.
---@param err any
---@return pgev.Future
function future.fail(err)
  local f = state.new()
  settle(f, false, err)
  return f
end

local function with_index(err, index)
  local placed = errors.is_error(err) and errors.new(err.code, err.message, err)
    or errors.caused_by("db_query_failed", "a future failed", err)
  placed.index = index
  return placed
end

local function gather(all, members)
  local firsts = { n = #members }
  for i = 1, #members do
    local member = members[i]
    if not member.ok then
      return settle(all, false, with_index(member.value, i))
    end
    firsts[i] = member.value
  end
  settle(all, true, firsts)
end

-- Calls mostly end in the order made, so one reaction to the last that is pending serves for all.
local function await_members(all)
  local members = all.sources
  for i = all.unsettled, 1, -1 do
    if members[i].ok == nil then
      all.unsettled = i
      return state.react(all, members[i], await_members)
    end
  end
  gather(all, members)
end

---Waits for all, and gives their first values and `n`, or the error of the first in the list that failed.
---@param list any[] Futures; any other value stands for itself.
---@return pgev.Future
function future.all(list)
  errors.check_list(list, "pg.all's argument")
  local members, shared = table.move(list, 1, #list, 1, {}), nil
  for i = 1, #members do
    local member = state.is_future(members[i]) and members[i] or future.done(members[i])
    members[i], shared = member, (i == 1 or shared == member.scope) and member.scope or nil
    state.want(member)
  end
  local all = state.new(shared, "harmless")
  all.sources, all.unsettled = members, #members
  await_members(all)
  return all
end

local function check_self(self)
  if not state.is_future(self) then
    core.misuse "call this method with a colon, as in f:await()"
  end
end

---A future of what on_value(...) or on_error(err) gives. Each runs in a coroutine, so it may query.
---@param on_value function?
---@param on_error function?
---@return pgev.Future
function Future:and_then(on_value, on_error)
  check_self(self)
  errors.check(on_value, "function?", "and_then's first argument")
  errors.check(on_error, "function?", "the error handler")
  local following = state.new(self.scope, "harmless")
  following.sources = { self }
  state.follow(following, self, function()
    local handler = self.ok and on_value or not self.ok and on_error
    if handler then
      following.cut = nil
      run.start(following, handler, state.values(self))
    else
      state.copy_outcome(following, self)
    end
  end)
  return following
end

---@param on_error function
---@return pgev.Future
function Future:catch(on_error)
  check_self(self)
  errors.check(on_error, "function", "catch's argument")
  return self:and_then(nil, on_error)
end

local function await(self, limit)
  if getmetatable(self) ~= state.metatable or limit ~= nil then
    check_self(self)
    core.misuse "await takes no timeout: give timeout_ms to the call, or cancel the future"
  end
  state.wait_for(self)
  if not self.ok then
    state.observe(self)
  elseif not self.values then
    return true, self.value
  end
  return self.ok, state.values(self)
end

---Waits, and gives `true, ...` or `false, err`.
---@type fun(self: pgev.Future): boolean, ...
Future.await = core.awaiter(await)

---@return boolean
function Future:is_ready()
  check_self(self)
  return self.ok ~= nil
end

---@return boolean
function Future:is_failed()
  check_self(self)
  if self.ok == false then
    state.observe(self)
  end
  return self.ok == false
end

-- Gives the future and the pending ones that only it waits for, as a list and as a set.
local function with_dependencies(first)
  local doomed, seen, wanting = { first }, { [first] = true }, {}
  for _, f in ipairs(doomed) do
    for _, source in ipairs(f.sources or {}) do
      wanting[source] = (wanting[source] or state.count_waiting(source)) - 1
      if source.ok == nil and wanting[source] == 0 and not seen[source] then
        doomed[#doomed + 1], seen[source] = source, true
      end
    end
  end
  return doomed, seen
end

---Fails it with `cancelled`, and stops the work that only it was waiting for, on the server too.
---@return boolean cancelled False if it had already settled.
function Future:cancel()
  if self:is_ready() then
    return false
  end
  local doomed, seen = with_dependencies(self)
  local at_risk = false
  for _, f in ipairs(doomed) do
    for _, source in ipairs(f.sources or {}) do
      at_risk = at_risk or not seen[source]
      if source.followers and not f.thread then -- else it awaits
        source.followers = source.followers - 1
      end
    end
    at_risk = run.interrupt(f) or at_risk
  end
  local failure = errors.new("cancelled", "the future was cancelled", { maybe_applied = at_risk })
  for _, f in ipairs(doomed) do
    state.observe(f)
    settle(f, false, failure)
  end
  return true
end

state.metatable.__index = Future

return future
