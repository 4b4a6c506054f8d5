-- db:insert: reads its arguments, and makes its statements act as one call.
local chunk = require "pgev.insert.chunk"
local core = require "pgev.core"
local errors = require "pgev.errors"
local options = require "pgev.options"
local scope = require "pgev.scope"
local statement = require "pgev.insert.statement"
local transaction = require "pgev.transaction"
local values = require "pgev.values"

---@class pgev.InsertOptions
---@field columns? string[] Those to write, where an absent key is NULL.
---@field overriding? boolean Writes identity columns that are GENERATED ALWAYS.
---@field on_conflict? string|string[]|pgev.Fragment|boolean Alone, it skips the rows that conflict.
---@field update? boolean|string[]|table<string, pgev.Fragment> With on_conflict: `true` is all other written columns.
---@field where? pgev.Fragment With update.
---@field returning? string|string[] "*", a column or a list.
---@field names? boolean
---@field timeout_ms? number For each chunk of rows.
---@field tag? any
---@field settings? pgev.Settings
---@field pipeline? boolean
---@field group_commit? boolean
---@field order_key? string|integer
---@field [string] pgev.NoSuchOption

---@class pgev.Inserted: pgev.Affected
---@field rows table[]? With `returning`.
---@field names string[]? Their columns, with `names`.

---One call of db:insert.
---@class pgev.insert.Job
---@field plan pgev.insert.Plan
---@field rows table[]
---@field restored integer How many of them documents.restore has had.
---@field exact boolean Whether each row must have the columns' keys, and no others.
---@field given pgev.InsertOptions
---@field call_options table
---@field refers_to_itself boolean? Whether the table has a foreign key to itself, once that is known.
---@field is_split boolean? Whether the rows have taken more than one statement.

local insert = {}

local MOST_COLUMNS = 1600 -- the server's limit
-- Up to this many, one statement that is parsed afresh costs less than a transaction.
local FEW_VALUES = 128
local ROW_UPDATED_TWICE, FOREIGN_KEY_VIOLATION, IN_FAILED_TRANSACTION = "21000", "23503", "25P02"

local function refuse(handle, job, index, problem)
  local err = errors.new("invalid_parameter", ("row %d %s"):format(index, problem), { index = index })
  core.fail(handle, err.code, err.message)
  core.report(handle, job.call_options, "INSERT INTO " .. job.plan.target, 0, 0, err)
  return false, err
end

-- In order, so that equal rows make the same statement. take_rows refuses what is left out here.
local function keys_of(row)
  local keys = {}
  for key in next, type(row) == "table" and row or {} do
    keys[#keys + 1] = type(key) == "string" and key or nil
  end
  table.sort(keys)
  return keys
end

local function new_outcome(job)
  return { affected = 0, rows = job.given.returning and values.array {} }
end

local function send_all(handle, job, first_part, grouping)
  local ok, result = chunk.send(handle, job, first_part, grouping, new_outcome(job))
  local first = first_part.count + 1
  while ok and first <= #job.rows do
    local part <close>, index, problem = chunk.take(job, first)
    if not part then
      return refuse(handle, job, index, problem)
    end
    ok, result = chunk.send(handle, job, part, grouping, result --[[@as pgev.Inserted]])
    first = first + part.count
  end
  if not ok and job.refers_to_itself and job.is_split and result.sqlstate == FOREIGN_KEY_VIOLATION then
    result.message = result.message .. " (the rows were split over several statements: put each row after those "
      .. "that it refers to, or make the constraint DEFERRABLE INITIALLY DEFERRED)"
  end
  return ok, result
end

-- Runs send(tx) in a transaction or a savepoint.
local function atomically(handle, job, send)
  local failure
  local ok, result = transaction.run(handle, function(tx)
    local sent, result = send(tx)
    failure = not sent and result or nil -- which says more than the transaction's own copy
    return sent and result, failure
  end, options.pick(job.given, scope.current(handle).depth > 0 and "savepoint" or "transaction"))
  return ok, failure or result
end

-- The server updates no row twice in one statement, and only it knows which keys are equal. When it
-- refuses, each row gets a statement of its own.
local function send_with_repeats(handle, job, part, grouping)
  local refusal
  if not job.plan.updates or #job.rows == 1 then
    return send_all(handle, job, part, grouping)
  elseif job.given.pipeline ~= false then -- such a call is never run again
    local function send(on)
      return send_all(on, job, part, grouping)
    end
    local ok, result
    if scope.current(handle).depth > 0 then
      ok, result = atomically(handle, job, send)
    else
      ok, result = send(handle)
    end
    if ok or result.sqlstate ~= ROW_UPDATED_TWICE then
      return ok, result
    end
    refusal = result
  end
  local ok, result = send_all(handle, job, part, "rows") -- outside a transaction they are few, and so one batch
  -- A transaction that the caller's own BEGIN opened has no savepoint, and so is lost.
  return ok, not ok and result.sqlstate == IN_FAILED_TRANSACTION and refusal or result
end

-- Rows may refer to later rows of their own statement, so on such a table they stay together.
local SURVEY = [[
SELECT pg_catalog.current_setting('jit') AS "pgev.jit", EXISTS (
  SELECT FROM pg_catalog.pg_constraint
  WHERE conrelid = $1::pg_catalog.regclass AND NOT condeferred
    AND confrelid IN (conrelid, pg_catalog.pg_partition_root(conrelid)))::pg_catalog.text AS "pgev.refers"]]

-- JIT would compile each row's subqueries, for minutes, and no cancel stops it.
local function send_without_jit(tx, job, part, is_small, restores)
  local ok, results = core.batch(tx, { { SURVEY, { values.composed(job.plan.target) } }, { "SET LOCAL jit = off" } },
    job.call_options)
  if not ok then
    results.index = nil
    return false, results
  end
  local found = results[1].rows[1]
  job.refers_to_itself = found["pgev.refers"] == "true"
  local sent, result = send_with_repeats(tx, job, part, (is_small or job.refers_to_itself) and "whole" or "blocks")
  if sent and restores and found["pgev.jit"] == "on" then
    local restored, err = core.execute(tx, "SET LOCAL jit = on", nil, job.call_options)
    return restored, restored and result or err
  end
  return sent, result
end

local function send_job(level, job, part)
  local width = #job.plan.columns
  local is_small = part.count == #job.rows and (part.count == 1 or width > 0 and part.count * width <= FEW_VALUES)
  -- Without a subquery, a few rows cost the planner far too little for JIT to start.
  local is_plain = is_small and not (job.plan.has_subquery or statement.rows_have_subquery(job.plan, part))
  local function send(handle)
    if is_plain then
      return send_with_repeats(handle, job, part, "whole")
    end
    return send_without_jit(handle, job, part, is_small, level.depth > 0)
  end
  -- Several statements must act as one call: a future's are not overtaken by those made after it,
  -- nor an order_key's, and a pool that is closing waits for them all.
  local is_future = core.delegates[core.identity()] ~= nil
  local may_repeat = job.plan.updates and part.count > 1
  if is_plain and not (may_repeat and (job.given.order_key or is_future and level.leased))
    or level.depth > 0 and not is_future then
    return send(level.handle)
  end
  return atomically(level.handle, job, send)
end

---Inserts rows, which are tables keyed by column: all of them, or none.
---@param handle pgev.Self
---@param target pgev.TableName
---@param rows table[]
---@param given pgev.InsertOptions?
---@return boolean ok
---@return pgev.Inserted|pgev.Error
function insert.rows(handle, target, rows, given)
  local level = scope.current(handle)
  given = options.check(given, "insert")
  given.order_key = given.order_key or core.order_key(handle)
  rows = core.copy_list(rows) -- the caller may empty its own meanwhile
    or core.misuse "insert's rows must be a list with no holes, as in { { uid = 1 }, { uid = 2 } }"
  local plan = statement.plan(target, given.columns or keys_of(rows[1]), given)
  if #plan.columns > MOST_COLUMNS then
    core.misuse "a table has at most 1600 columns"
  end
  local job = { plan = plan, rows = rows, restored = 0, exact = not given.columns, given = given }
  job.call_options = options.pick(given, "call")
  if #rows == 0 then
    local ok, err = core.batch(handle, {}, job.call_options)
    return ok, ok and new_outcome(job) or err
  end
  local part <close>, index, problem = chunk.take(job, 1)
  if not part then
    return refuse(level.handle, job, index, problem)
  end
  local ok, result = send_job(level, job, part)
  if not ok then
    core.fail(level.handle, result.code, result.message, result) -- a savepoint must not hide it
    scope.reword_failure(level, result --[[@as pgev.Error]])
  end
  return ok, result
end

return insert
