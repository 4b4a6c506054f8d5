-- The methods that only a pool and its views have.
local calls = require "pgev.calls"
local changes = require "pgev.changes"
local config = require "pgev.config"
local core = require "pgev.core"
local listen = require "pgev.listen"
local metrics = require "pgev.metrics"
local scope = require "pgev.scope"
local transaction = require "pgev.transaction"

---@class pgev.ViewOptions
---@field settings? pgev.Settings Merged by name with those of an outer view, and of each call.
---@field tag? any
---@field timeout_ms? number
---@field group_commit? boolean
---@field order_key? string|integer
---@field [string] pgev.NoSuchOption

---@class pgev.StatementReport
---@field sql string
---@field class string
---@field reason string
---@field calls integer
---@field merged integer
---@field reruns integer
---@field errors integer
---@field total_ms number
---@field why_not_merged string? For a read.

---@class pgev.Pool: pgev.Calls
local Pool = {
  ---Gives a view of the same pool, whose calls have these options by default.
  ---@type fun(self, options: pgev.ViewOptions): pgev.Pool
  with = core.with,
  connection = transaction.connection,
  listen = listen.subscribe,
  changes = changes.open,
  ---Gives the statement's class and the reason for it, and does not run it.
  ---@type fun(self, sql: pgev.SQL, options: pgev.CallOptions?): boolean, string|pgev.Error, string?
  classify = core.classify,
  ---What the pool has seen of each cached statement.
  ---@type fun(self): pgev.StatementReport[]
  statements = core.statements,
  ---Forgets what is known of every statement, and has the server plan each anew.
  ---@type fun(self): true
  flush_statements = core.flush_statements,
}

---Makes one round trip to the server.
---@param options pgev.CallOptions?
---@return boolean ok
---@return pgev.Error?
function Pool:ping(options)
  local ok, err = core.execute(self, "SELECT 1", nil, options)
  if not ok then
    return false, err
  end
  return true
end

---@return table<string, integer>
function Pool:stats()
  return (core.stats(self))
end

local function forget(db, ...)
  listen.close_all(db)
  metrics.remove(db)
  return ...
end

---Refuses new calls, and waits for accepted calls and open transactions. Fails if it dropped any.
---@param timeout_ms number? By default 30000; math.huge is no limit.
---@return boolean ok
---@return pgev.Error?
function Pool:close(timeout_ms)
  return forget(self, core.close(self, timeout_ms))
end

calls.furnish(core.Pool, "pgev.pool", Pool)

local View = {}
for name, method in pairs(Pool) do
  View[name] = method
end

function View:changes(...)
  if core.settings(self) then
    core.misuse("changes is forbidden on a view with settings: row security does not apply to a change stream, "
      .. "so it would give every tenant's rows")
  end
  return changes.open(core.pool_of(self), ...)
end

calls.furnish(core.View, "pgev.view", View)

-- A view owns nothing, and its pool is not its to close.
function core.View.__close() end

function core.View.__tostring(view)
  return ("pgev.view of %q"):format(core.name(view))
end

function core.Pool.__close(db)
  if core.abort(db) then
    forget(db)
  end
end

function core.Pool.__tostring(db)
  return ("pgev.pool %q"):format(core.name(db))
end

local pool = {}

---Checks the config. It connects when first used.
---@param given pgev.Config|string|nil A config, a URL, or nothing for libpq's defaults.
---@return pgev.Pool
function pool.new(given)
  local text, hooks = given, {}
  if type(given) ~= "userdata" or getmetatable(given) then
    text, hooks = config.read(given --[[@as any]])
  end
  local db = core.pool(text, hooks) -- or borrows the pool that pgev_lua_push_pool gave
  hooks.db = db
  scope.new(db, 0)
  metrics.add(db)
  return db
end

return pool
