-- Copies one chunk of db:insert's rows, divides it into statements, and sends those in one call.
local core = require "pgev.core"
local documents = require "pgev.documents"
local options = require "pgev.options"
local statement = require "pgev.insert.statement"

local chunk = {}

---The values of some rows; see src/lua/api/chunks.c.
---@class pgev.insert.Chunk
---@field bind fun(self, sql: string, skipped: integer, count: integer): pgev.Fragment, boolean

---@class pgev.insert.Part
---@field chunk pgev.insert.Chunk
---@field first integer The number of its first row.
---@field count integer
---@field has_fragments boolean

---"blocks" is the fastest: a few prepared statements, of 64, 8 and 1 rows, take any number of rows.
---@alias pgev.insert.Grouping "whole"|"blocks"|"rows"

local BLOCK_ROWS, BLOCK_STEP, BLOCK_VALUES = 64, 8, 4096

local Part = {
  __close = function(part)
    local _ <close> = part.chunk
  end,
}

---Copies the rows of the chunk that starts at first. Gives nil, a row's number and a problem if it cannot.
---@param job pgev.insert.Job
---@param first integer
---@return pgev.insert.Part?
---@return integer?
---@return string?
function chunk.take(job, first)
  local last = math.min(#job.rows, first + core.CHUNK_VALUES // math.max(#job.plan.columns, 1))
  documents.restore(job.rows, job.restored + 1, last)
  job.restored = math.max(job.restored, last)
  local taken, count, found = core.take_rows(job.rows, first, job.plan.columns, job.exact)
  if not taken then
    return nil, count, found
  end
  local part = setmetatable({ chunk = taken, first = first, count = count, has_fragments = found }, Part)
  return part
end

-- How many of the rows that are left go in the next statement.
local function next_size(part, width, grouping, left)
  if grouping == "whole" and width > 0 then
    return left
  end
  -- Blocks that hold fragments could all differ in their text.
  local size = grouping == "blocks" and width > 0 and not part.has_fragments and BLOCK_ROWS or 1
  while size > 1 and (size > left or size * width > BLOCK_VALUES) do
    size = size // BLOCK_STEP
  end
  return size
end

-- Rewords an error so that it speaks of the caller's rows, not of these statements.
local function blame(err, job, part, grouping)
  local columns, skipped, number = job.plan.columns, 0, err.index or 1
  local parameter, path = err.message:match "^parameter (%d+)(.*)"
  err.index = nil
  if err.code ~= "invalid_parameter" or not parameter then
    return err
  end
  for _ = 2, number do
    skipped = skipped + next_size(part, #columns, grouping, part.count - skipped)
  end
  local size, cell = next_size(part, #columns, grouping, part.count - skipped), tonumber(parameter) - 1
  local _, has_fragments = statement.for_rows(job.plan, part.chunk, skipped, size)
  if not has_fragments and cell < size * #columns then
    err.index = part.first + skipped + cell // #columns
    err.message = ('row %d, column "%s"%s'):format(err.index, columns[cell % #columns + 1], path)
  elseif has_fragments and size == 1 then
    err.index = part.first + skipped
    err.message = ("row %d: %s"):format(err.index, err.message)
  end
  return err
end

-- Gives what a batch would. One statement goes as a query, which may share a group commit.
local function run(handle, queries, returns, call_options)
  if queries[2] then
    return core.batch(handle, queries, call_options)
  end
  local ok, result, names = (returns and core.query or core.execute)(handle, queries[1], nil, call_options)
  return ok, ok and { returns and { rows = result, names = names, affected = #result } or result } or result
end

---Inserts the part's rows, and adds to the outcome.
---@param handle userdata
---@param job pgev.insert.Job
---@param part pgev.insert.Part
---@param grouping pgev.insert.Grouping
---@param outcome pgev.Inserted
---@return boolean ok
---@return pgev.Inserted|pgev.Error
function chunk.send(handle, job, part, grouping, outcome)
  local queries, skipped, call_options = {}, 0, job.call_options
  if grouping == "whole" and statement.rows_have_subquery(job.plan, part) then
    grouping = "rows" -- a subquery does not see the rows of its own statement
  end
  while skipped < part.count do
    local size = next_size(part, #job.plan.columns, grouping, part.count - skipped)
    queries[#queries + 1] = statement.for_rows(job.plan, part.chunk, skipped, size)
    skipped = skipped + size
  end
  job.is_split = job.is_split or queries[2] ~= nil or part.count < #job.rows
  if grouping == "whole" and part.count > 1 then -- its text is unlikely to come again
    call_options = options.pick(call_options, "call")
    call_options.prepare = false
  end
  local ok, results = run(handle, queries, outcome.rows ~= nil, call_options)
  if not ok then
    return false, blame(results, job, part, grouping)
  end
  for _, result in ipairs(results) do
    if result.err then -- the batch has committed, but these rows cannot be read
      return false, blame(result.err, job, part, grouping)
    end
    outcome.affected = outcome.affected + result.affected
    if outcome.rows then
      table.move(result.rows, 1, #result.rows, #outcome.rows + 1, outcome.rows)
      outcome.names = result.names
    end
  end
  return true, outcome
end

return chunk
