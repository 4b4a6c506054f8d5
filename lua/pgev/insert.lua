-- db:insert: reads its arguments, and sends the rows a chunk at a time.
local core = require "pgev.core"
local errors = require "pgev.errors"
local options = require "pgev.options"
local scope = require "pgev.scope"
local statement = require "pgev.insert.statement"
local transaction = require "pgev.transaction"
local values = require "pgev.values"

---@class pgev.InsertOptions
---@field columns? string[] Those to write, where an absent key is NULL.
---@field on_conflict? string|string[] Alone, it skips the rows that conflict.
---@field update? boolean|string[] With on_conflict: `true` is all other written columns.
---@field where? pgev.Fragment With update.
---@field returning? string|string[] "*", a column or a list.
---@field names? boolean
---@field timeout_ms? number For each statement.
---@field tag? any
---@field pipeline? boolean
---@field group_commit? boolean
---@field order_key? string|integer

---@class pgev.Inserted: pgev.Affected
---@field rows table[]? With `returning`.
---@field names string[]? Their columns, with `names`.

local insert = {}

local MOST_COLUMNS = 1600 -- the server's limit
-- Up to this many, a VALUES list costs less than reading the types.
local FEW_VALUES = 128

local function refuse(handle, job, index, problem)
  local err = errors.new("invalid_parameter", ("row %d %s"):format(index, problem), { index = index })
  core.fail(handle, err.code, err.message)
  core.report(handle, job.call_options, "INSERT INTO " .. job.target, 0, 0, err)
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

-- Runs the statement of one chunk, and adds to the outcome.
local function send(handle, job, part)
  local query, call_options, locate = part.query, job.call_options, part.locate
  if not query then
    if not job.types then
      local ok, types = statement.read_types(handle, job.target, call_options)
      if not ok then
        return false, types
      end
      job.types = types
    end
    query, locate, part.once = statement.by_columns(job, part.chunk, part.count)
  end
  if part.once then
    call_options = options.pick(call_options, "call")
    call_options.prepare = false
  end
  local rows = job.outcome.rows
  local ok, result, names = (rows and core.query or core.execute)(handle, query, nil, call_options)
  if not ok then
    return false, statement.blame(result, job, part.first, locate)
  elseif rows then
    table.move(result, 1, #result, #rows + 1, rows)
    job.outcome.names = names
  end
  job.outcome.affected = job.outcome.affected + (rows and #result or result.affected)
  return true, job.outcome
end

local Part = {
  __close = function(part)
    local _ <close> = part.chunk
  end,
}

-- Copies the rows of the chunk that starts at first. Gives nil, a row's number and a problem if it cannot.
local function take(job, first)
  local chunk, count, found = core.take_rows(job.rows, first, job.columns, job.exact)
  if not chunk then
    return nil, count, found
  end
  local part = setmetatable({ chunk = chunk, first = first, count = count }, Part)
  if #job.columns > 0 and (found or #job.rows == 1 or #job.rows * #job.columns <= FEW_VALUES) then
    part.query, part.locate = statement.by_rows(job, first, count, found)
    part.once = count > 1
  end
  return part
end

local function send_all(handle, job, first_part)
  local ok, result = send(handle, job, first_part)
  local first = first_part.count + 1
  while ok and first <= #job.rows do
    local part <close>, index, problem = take(job, first)
    if not part then
      return refuse(handle, job, index, problem)
    end
    ok, result = send(handle, job, part)
    first = first + part.count
  end
  return ok, result
end

local function send_in_transaction(level, job, first_part, given)
  local failure
  local ok, err = transaction.run(level.handle, function(tx)
    local sent, result = send_all(tx, job, first_part)
    failure = not sent and result or nil -- which says more than the transaction's own copy
    return sent, result
  end, options.pick(given, level.depth > 0 and "savepoint" or "transaction"))
  if ok then
    return true, job.outcome
  end
  failure = failure or err
  core.fail(level.handle, failure.code, failure.message) -- a savepoint must not hide it
  return false, failure
end

---Inserts rows, which are tables keyed by column: all of them, or none.
---@param handle userdata
---@param target pgev.TableName
---@param rows table[]
---@param given pgev.InsertOptions?
---@return boolean ok
---@return pgev.Inserted|pgev.Error
function insert.rows(handle, target, rows, given)
  local level = scope.current(handle)
  given = options.check(given, "insert")
  rows = core.copy_list(rows) -- the caller may empty its own meanwhile
    or core.misuse "insert's rows must be a list with no holes, as in { { uid = 1 }, { uid = 2 } }"
  local count, job = #rows, statement.plan(target, given.columns or keys_of(rows[1]), given)
  if #job.columns > MOST_COLUMNS then
    core.misuse "a table has at most 1600 columns"
  end
  job.rows, job.exact = rows, not given.columns
  job.call_options = options.pick(given, "call")
  job.outcome = { affected = 0, rows = given.returning and values.array {} }
  if count == 0 then
    local ok, err = core.batch(handle, {}, job.call_options)
    return ok, ok and job.outcome or err
  end
  local part <close>, index, problem = take(job, 1)
  if not part then
    return refuse(level.handle, job, index, problem)
  end
  -- Several statements must act as one call: a future's are not overtaken by those made after it,
  -- and a pool that is closing waits for them all.
  local is_one_statement = part.query and part.count == count
  if not is_one_statement and (level.depth == 0 or core.delegates[core.identity()]) then
    return send_in_transaction(level, job, part, given)
  end
  return send_all(level.handle, job, part)
end

return insert
