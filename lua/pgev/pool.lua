-- The methods that only a pool has.
local calls = require "pgev.calls"
local changes = require "pgev.changes"
local config = require "pgev.config"
local core = require "pgev.core"
local listen = require "pgev.listen"
local metrics = require "pgev.metrics"
local scope = require "pgev.scope"
local transaction = require "pgev.transaction"

---@class pgev.Pool: pgev.Calls
local Pool = {
  connection = transaction.connection,
  listen = listen.subscribe,
  changes = changes.open,
  ---Gives the statement's class and the reason for it, and does not run it.
  ---@type fun(self, sql: string, options: pgev.CallOptions?): boolean, string|pgev.Error, string?
  classify = core.classify,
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
