-- What the Lua half knows of a pool, a view, a connection or one level of a transaction.
local core = require "pgev.core"
local errors = require "pgev.errors"
local options = require "pgev.options"

---@class pgev.Scope
---@field handle userdata
---@field depth integer Of transactions.
---@field leased boolean
---@field mode string The pool's: async, blocking or immediate.
---@field suspends boolean
---@field parent pgev.Scope?
---@field taken_from userdata? Of a lease.
---@field settings pgev.Settings? A lease's own.
---@field root pgev.Scope The outermost lease.
---@field pending integer Its futures that have not settled.
---@field settled userdata? A signal, fired when none is left.
---@field failed pgev.Future[]? Its futures that failed while nobody was looking.
---@field managed boolean? Its body's end decides its outcome.
---@field after_commit function[]?
---@field conflict pgev.Error? A serialization failure or a deadlock, at any level inside it.
---@field failure pgev.Error? Its first error, in the words of the call that met it.
---@field cursors integer? How many it has declared.

local scopes = setmetatable({}, { __mode = "k" })

local scope = { by_handle = scopes }

---@param handle userdata
---@param depth integer
---@param parent pgev.Scope? The pool's or the lease's that it was taken from.
---@param settings pgev.Settings?
---@return pgev.Scope
function scope.new(handle, depth, parent, settings)
  local new = { handle = handle, depth = depth, pending = 0, leased = parent ~= nil }
  new.taken_from, new.settings = parent and parent.handle, settings
  new.mode = parent and parent.mode or core.mode(handle)
  if parent and parent.leased then
    new.parent, new.root, new.suspends = parent, parent.root, parent.suspends
  else
    new.root, new.suspends = new, core.can_suspend() and new.mode == "async"
  end
  scopes[handle] = new
  return new
end

---@param handle userdata
---@return pgev.Scope
function scope.of(handle)
  return scopes[handle]
end

---The scope that the caller's calls on handle run in. Raises if they are forbidden.
---@param handle userdata
---@return pgev.Scope
function scope.current(handle)
  handle = core.route(handle)
  return scopes[handle] or scope.new(handle, 0) -- most views never need one
end

---The settings that lie over the pool's for a call on handle, or nil if there are none.
---@param handle userdata
---@return pgev.Settings?
function scope.settings(handle)
  local self = scopes[handle]
  if not (self and self.taken_from) then
    return core.settings(handle)
  end
  local merged = options.merge_settings(scope.settings(self.taken_from), self.settings)
  return merged and next(merged) and merged
end

---The engine knows a failure only as one of the statements that a call was made of.
---@param self pgev.Scope
---@param err pgev.Error
function scope.reword_failure(self, err)
  local first = core.first_error(self.handle)
  if first and first.code == err.code and not self.failure then
    self.failure = errors.new(err.code, err.message, err)
  end
end

---The metatable of a to-be-closed table, which gives up its `lease` unless that was taken out. So a
---failure or a raise ends a lease that never reached its caller.
scope.Guard = {
  __close = function(guard)
    if guard.lease then
      core.release(guard.lease)
    end
  end,
}

---Waits until its futures have settled. One of those would be waiting for itself, so it does not.
---@param self pgev.Scope
function scope.await_futures(self)
  while self.pending > 0 and core.delegates[core.identity()] ~= self.handle do
    self.settled = self.settled or core.signal()
    core.await(self.settled)
  end
end

return scope
