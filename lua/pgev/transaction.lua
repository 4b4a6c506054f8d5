-- Transactions, savepoints and leased connections: the control flow around the engine's rules.
local core = require "pgev.core"
local errors = require "pgev.errors"
local futures = require "pgev.future.state"
local scope = require "pgev.scope"

local transaction = {}

---@class pgev.TransactionOptions
---@field isolation? "read committed"|"repeatable read"|"serializable"
---@field read_only? boolean
---@field deferrable? boolean
---@field timeout_ms? number The default of its statements.
---@field idle_ms? number It is rolled back after this long with no call.
---@field attempts? integer How often the body may run, on a serialization failure or a deadlock.
---@field order_key? string|integer It takes effect in order with the calls that have this key.
---@field tag? any For on_query; its statements inherit it.
---@field settings? pgev.Settings In force until it ends.
---@field [string] pgev.NoSuchOption

---@class pgev.ConnectionOptions
---@field timeout_ms? number The default of its statements.
---@field tag? any For on_query; its statements inherit it.
---@field settings? pgev.Settings In force until it is given back.
---@field [string] pgev.NoSuchOption

local ISOLATIONS = { ["read committed"] = 1, ["repeatable read"] = 2, serializable = 3 }
local FIRST_BACKOFF_MS, LONGEST_BACKOFF_MS = 5, 500

local function read_options(options, outer)
  local order_key = core.order_key(outer.handle)
  if options == nil then
    return order_key and { order_key = order_key }
  end
  local checked = core.check_options(options, outer.depth > 0 and "savepoint" or "transaction")
  checked.order_key = checked.order_key or order_key
  checked.attempts = errors.check_count(options.attempts, "option 'attempts'")
  if options.isolation then
    checked.isolation = ISOLATIONS[options.isolation:lower():gsub("_", " ")]
      or core.misuse "option 'isolation' must be \"read committed\", \"repeatable read\" or \"serializable\""
  end
  return checked
end

-- The outer level's futures finish first: they could not run until this one had ended.
local function begin(outer, options)
  if outer.leased then
    scope.await_futures(outer)
  end
  local ok, tx = core.begin(outer.handle, options)
  if ok then
    scope.new(tx, outer.depth + 1, outer, options and options.settings)
  end
  return ok, tx
end

local function rolled_back(cause, traceback)
  return errors.caused_by("transaction_rolled_back", "the transaction was rolled back", cause, traceback)
end

local function is_conflict(err)
  return err.sqlstate == "40001" or err.sqlstate == "40P01"
end

-- Why the level cannot commit, once its futures have settled.
local function failure_of(level)
  scope.await_futures(level)
  local unseen, cause = futures.take_unseen_failure(level)
  return level.failure or core.first_error(level.handle) or unseen and rolled_back(cause) or nil
end

local function hand_on(level)
  local callbacks, outer = level.after_commit, level.parent
  level.after_commit = nil
  if level.depth > 1 then
    outer.after_commit = outer.after_commit or {}
    table.move(callbacks, 1, #callbacks, #outer.after_commit + 1, outer.after_commit)
  else
    for _, callback in ipairs(callbacks) do
      errors.call_logged(level.handle, "an after_commit function", callback)
    end
  end
end

local function finish(level, err)
  if err then
    core.rollback(level.handle)
  else
    err = select(2, core.commit(level.handle))
  end
  if err and is_conflict(err) then
    local outer = level
    while outer and outer.depth > 0 do
      outer.conflict, outer = err, outer.parent
    end
  elseif not err and level.after_commit then
    hand_on(level)
  end
  return err
end

---- The callback form ----

local function conclude(level, retries, returned, ...)
  local first, second = ...
  local err = failure_of(level)
  if err and not core.first_error(level.handle) and not returned then
    err = nil -- the body's own raise says more than a future that it never reached
  end
  if not returned then
    err = err or rolled_back(first, second)
    err.traceback = err.traceback or second
  elseif not err and (first == false or first == nil and second ~= nil) then
    err = rolled_back(second)
  end
  err = finish(level, err or retries and level.conflict or nil)
  if err then
    return level.conflict ~= nil, false, err
  end
  return false, true, ...
end

-- Gives whether it met a conflict, then the results.
local function attempt(outer, fn, options, retries)
  local ok, tx <close> = begin(outer, options)
  if not ok then
    return false, false, tx
  end
  local level = scope.of(tx)
  level.managed = true
  return conclude(level, retries, errors.try(fn, tx))
end

local function back_off(outer, tries)
  local jitter = core.now() * 1e3 % 1 -- math.random would disturb a game's seeded sequence
  core.pause(outer.handle, math.min(FIRST_BACKOFF_MS * 2 ^ (tries - 1), LONGEST_BACKOFF_MS) * (0.5 + jitter))
end

local function persist(outer, fn, options, tries, conflicted, ...)
  local attempts = options and options.attempts or 1
  if not conflicted or tries >= attempts then
    return ...
  end
  back_off(outer, tries)
  return persist(outer, fn, options, tries + 1, attempt(outer, fn, options, tries + 1 < attempts))
end

-- Between two attempts no transaction holds the key's turn, and a later call would overtake this one.
local function persist_in_turn(outer, fn, options)
  local ok, turn <close> = core.take_turn(outer.handle, options)
  if not ok then
    return false, turn
  end
  options.in_turn = true
  return persist(outer, fn, options, 1, attempt(outer, fn, options, true))
end

---Runs fn(tx) in a transaction, or in a savepoint if called on one.
---@param handle pgev.Self
---@param fn fun(tx: pgev.Transaction): ...
---@param options pgev.TransactionOptions?
---@return boolean ok
---@return any ... What fn returned, or the error.
function transaction.run(handle, fn, options)
  local outer = scope.current(handle)
  errors.check(fn, "function", "a transaction's body")
  options = read_options(options, outer)
  local retries = options and (options.attempts or 1) > 1
  if options and retries and options.order_key and not outer.leased then
    return persist_in_turn(outer, fn, options)
  end
  return persist(outer, fn, options, 1, attempt(outer, fn, options, retries))
end

---- The explicit form ----

---Begins a transaction or a savepoint. Closing it rolls back.
---@param handle pgev.Self
---@param options pgev.TransactionOptions?
---@return boolean ok
---@return pgev.Transaction|pgev.Error
function transaction.begin(handle, options)
  local outer = scope.current(handle)
  options = read_options(options, outer)
  if options and options.attempts then
    core.misuse "option 'attempts' needs a body to run again: use transaction"
  end
  local ok, tx = begin(outer, options)
  if ok then
    core.end_with_job(tx)
  end
  return ok, tx
end

local function explicit_level(tx, what)
  core.route(tx)
  local level = scope.of(tx)
  if level.managed and core.is_open(tx) then
    core.misuse(("tx:%s is forbidden in a body: return to commit, or `false, why` to roll back"):format(what))
  end
  return level
end

---@param tx pgev.Self
---@return boolean ok
---@return pgev.Error?
function transaction.commit(tx)
  local level = explicit_level(tx, "commit")
  local err = finish(level, failure_of(level))
  if err then
    return false, err
  end
  return true
end

---@param tx pgev.Self
---@return boolean ok
---@return pgev.Error?
function transaction.rollback(tx)
  failure_of(explicit_level(tx, "rollback"))
  if core.is_open(tx) then
    core.rollback(tx) -- whatever it says, nothing will be committed
    return true
  end
  return core.rollback(tx)
end

---Runs fn after the outermost commit, unless this level is rolled back.
---@param tx pgev.Self
---@param fn function
function transaction.after_commit(tx, fn)
  local level = scope.current(tx)
  errors.check(fn, "function", "after_commit's argument")
  if not core.is_open(level.handle) then
    core.misuse "after_commit is too late: the transaction has ended"
  end
  level.after_commit = level.after_commit or {}
  table.insert(level.after_commit, fn)
end

---- Connections ----

local function give_back(conn, ...)
  local first, second = ...
  scope.await_futures(scope.of(conn))
  local ok, err = core.commit(conn)
  if not first and second ~= nil then
    return false, second
  elseif not ok then
    err.maybe_applied = true -- each statement outside a transaction has committed by itself
    return false, err
  end
  return true, ...
end

---Runs fn(conn) with one connection to itself, which is reset afterwards. A raise passes through.
---@param db userdata
---@param fn fun(conn: pgev.Connection): ...
---@param options pgev.ConnectionOptions?
---@return boolean ok
---@return any ... What fn returned, or the error.
function transaction.connection(db, fn, options)
  errors.check(fn, "function", "connection's argument")
  local outer, checked = scope.current(db), core.check_options(options, "connection")
  local ok, conn <close> = core.acquire(db, checked)
  if not ok then
    return false, conn
  end
  scope.new(conn, 0, outer, checked.settings)
  return give_back(conn, fn(conn))
end

return transaction
