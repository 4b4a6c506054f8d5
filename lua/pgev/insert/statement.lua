-- The SQL of db:insert. Each column travels as one array, so the text is the same for any number of rows.
local core = require "pgev.core"
local errors = require "pgev.errors"
local fragment = require "pgev.fragment"
local values = require "pgev.values"

local statement = {}

---Some rows' values, by column; see src/lua/api/columns.c.
---@class pgev.insert.Chunk
---@field has_lists fun(self, column: integer): boolean
---@field bind fun(self, column: integer, sql: string, spread: boolean): pgev.Fragment

---One call of db:insert.
---@class pgev.insert.Job
---@field target string As SQL.
---@field columns string[]
---@field text string Its placeholders are for the rows, and for `where`.
---@field where pgev.Fragment?
---@field rows table[]
---@field exact boolean Whether each row must have the columns' keys, and no others.
---@field call_options table
---@field types table<string, { type: string, shape: "array"|"nested"|"scalar" }>? Once they are read.
---@field outcome pgev.Inserted

---Gives the row, counted within its chunk, and the column that a parameter, or an element of one, holds.
---@alias pgev.Locate fun(parameter: integer, path: string): integer?, integer?, string?

-- Checks a column's name, or a list of them, and gives a new list.
local function names_in(value, option)
  local names = type(value) == "string" and { value } or value
  errors.check_list(names, ("option '%s'"):format(option))
  if #names == 0 then
    core.misuse(("option '%s' must name at least one column"):format(option))
  end
  return table.move(names, 1, #names, 1, {})
end

local function quoted(names, form)
  local parts = {}
  for i, name in ipairs(names) do
    local ident = values.ident(name)
    parts[i] = form and form:format(ident, ident) or ident
  end
  return table.concat(parts, ", ")
end

local function without(names, unwanted)
  local left, skipped = {}, {}
  for _, name in ipairs(unwanted) do
    skipped[name] = true
  end
  for _, name in ipairs(names) do
    left[#left + 1] = not skipped[name] and name or nil
  end
  return left
end

-- Gives the clause, and the fragment for its placeholder if it has one.
local function on_conflict(columns, given)
  if given.update and not given.on_conflict then
    core.misuse "option 'update' needs on_conflict, the columns of a unique key"
  elseif given.where ~= nil and not (given.update and core.is_fragment(given.where)) then
    core.misuse "option 'where' must be a pg.sql fragment, and needs update"
  elseif not given.on_conflict then
    return ""
  end
  local key = names_in(given.on_conflict, "on_conflict")
  local updated = given.update == true and without(columns, key) or given.update and names_in(given.update, "update")
  if not updated or #updated == 0 then
    return (" ON CONFLICT (%s) DO NOTHING"):format(quoted(key))
  end
  local unwritten = #columns > 0 and without(updated, columns)[1]
  if unwritten then -- the server would set it to its default
    core.misuse(("option 'update' names '%s', which is not among the columns that are written"):format(unwritten))
  end
  local clause = (" ON CONFLICT (%s) DO UPDATE SET %s"):format(quoted(key), quoted(updated, "%s = excluded.%s"))
  return given.where and clause .. " WHERE ?" or clause, given.where
end

---Checks the names and the options, and writes all but the rows.
---@param target pgev.TableName
---@param columns string[]
---@param given pgev.InsertOptions
---@return pgev.insert.Job
function statement.plan(target, columns, given)
  local job = { columns = given.columns and names_in(columns, "columns") or columns }
  job.target = values.table_name(target)
  local conflict, where = on_conflict(job.columns, given)
  local returning = given.returning == "*" and "*" or given.returning and quoted(names_in(given.returning, "returning"))
  job.text = ("INSERT INTO %s%s ?%s%s"):format(job.target, columns[1] and " (" .. quoted(columns) .. ")" or "",
    conflict, returning and " RETURNING " .. returning or "")
  job.where = where
  return job
end

---A VALUES list, which needs no types: for a few rows, and for rows that hold fragments.
---@param job pgev.insert.Job
---@param first integer
---@param count integer
---@param has_fragments boolean
---@return pgev.Fragment
---@return pgev.Locate?
function statement.by_rows(job, first, count, has_fragments)
  local width, params = #job.columns, {}
  for row = 0, count - 1 do
    for column, name in ipairs(job.columns) do
      params[row * width + column] = rawget(job.rows[first + row], name)
    end
  end
  local list = "VALUES " .. ("(" .. ("?"):rep(width, ", ") .. ")"):rep(count, ", ")
  return core.sql(job.text, { core.sql(list, params), job.where }), not has_fragments and function(parameter, path)
    return parameter <= count * width and (parameter - 1) // width + 1 or nil, (parameter - 1) % width + 1, path
  end or nil
end

-- Everything is text, so that the pool's `decode` does not apply.
local TYPES = [[
SELECT attname::text AS name, pg_catalog.format_type(atttypid, -1) AS type,
  CASE WHEN typarray = 0 THEN 'array'
    WHEN typoutput IN ('json_out'::regproc, 'jsonb_out'::regproc, 'array_out'::regproc) THEN 'nested'
    ELSE 'scalar' END AS shape
FROM pg_catalog.pg_attribute JOIN pg_catalog.pg_type t ON t.oid = atttypid
WHERE attrelid = ?::regclass AND attnum > 0]]

-- For a column that does not exist, which the server then reports.
local UNKNOWN = { type = "text", shape = "nested" }

---Reads the columns' types afresh, since another session may have changed one.
---@param handle userdata
---@param target string
---@param options table
---@return boolean ok
---@return any types_or_error
function statement.read_types(handle, target, options)
  local ok, rows = core.query(handle, TYPES, { target }, options)
  if not ok then
    return false, rows
  end
  local types = {}
  for _, row in ipairs(rows) do
    types[row.name] = row
  end
  return true, types
end

-- One of a few sizes, so that there are few statements. Parameters that are left out are NULL.
local function padded(count, width)
  local size = 8
  while size < count do
    size = size * 8
  end
  return math.min(size, math.max(count, core.CHUNK_VALUES // width + 1))
end

---A SELECT of unnest(array) for each column.
---@param job pgev.insert.Job
---@param chunk pgev.insert.Chunk
---@param count integer
---@return pgev.Fragment
---@return pgev.Locate
---@return boolean once Whether its text is unlikely to come again.
function statement.by_columns(job, chunk, count)
  local lists, sizes, once, limit = {}, {}, false, nil
  for i, name in ipairs(job.columns) do
    local column = job.types[name] or UNKNOWN
    local cast = "?::" .. column.type
    if column.shape == "array" then
      -- PostgreSQL has no arrays of arrays, so each is a parameter, and they are gathered as text.
      sizes[i], limit = padded(count, #job.columns), core.sql("LIMIT ?", { count })
      local items = (cast .. "::text"):rep(sizes[i], ", ")
      lists[i] = chunk:bind(i, ("unnest(ARRAY[%s])::%s"):format(items, column.type), true)
    elseif column.shape == "scalar" and chunk:has_lists(i) then
      -- In an array, a list would be read as one more dimension.
      sizes[i], once = count, true
      lists[i] = chunk:bind(i, ("unnest(ARRAY[%s])"):format(cast:rep(count, ", ")), true)
    else
      lists[i] = chunk:bind(i, ("unnest(%s[])"):format(cast), false)
    end
  end
  local source = lists[1] and core.sql(limit and "SELECT ? ?" or "SELECT ?", { fragment.join(lists, ", "), limit })
    or core.sql("SELECT FROM generate_series(1, ?::int)", { count })
  local function locate(parameter, path)
    for column = 1, #lists do
      if sizes[column] and parameter <= sizes[column] then
        return parameter, column, path
      elseif parameter == 1 then
        local row, rest = path:match "^%[(%d+)%](.*)"
        return tonumber(row), column, rest
      end
      parameter = parameter - (sizes[column] or 1)
    end
  end
  return core.sql(job.text, { source, job.where }), locate, once
end

---Rewords an error so that it speaks of the caller's rows, not of this SQL.
---@param err pgev.Error
---@param job pgev.insert.Job
---@param first integer The chunk's first row.
---@param locate pgev.Locate?
---@return pgev.Error
function statement.blame(err, job, first, locate)
  local parameter, path = err.message:match "^parameter (%d+)(.*)"
  if err.code == "invalid_parameter" and parameter and locate then
    local row, column, rest = locate(tonumber(parameter) --[[@as integer]], path)
    if row and column then
      err.index = first + row - 1
      err.message = ('row %d, column "%s"%s'):format(err.index, job.columns[column], rest)
    end
  end
  return err
end

return statement
