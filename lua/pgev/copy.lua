-- COPY: moves chunks between the user's functions or files and the engine.
local core = require "pgev.core"
local errors = require "pgev.errors"
local scope = require "pgev.scope"
local values = require "pgev.values"

local copy = {}

---@class pgev.CopyOptions
---@field timeout_ms? number For each wait on the server.
---@field tag? any For on_query.
---@field settings? pgev.Settings Only on a pool or a view.
---@field [string] pgev.NoSuchOption

local FILE_CHUNK_BYTES = 65536
local BOM = "\xEF\xBB\xBF"

-- on_query hears of a COPY once, when it has ended.
local function reported(lease, options, sql, transfer, ...)
  local began = core.now()
  local ok, result = transfer(lease, options, ...)
  core.report(lease, options, sql, core.now() - began, ok and result.affected or 0, not ok and result or nil)
  return ok, result
end

-- Runs transfer(lease, options, ...). On a pool it has a transaction to itself, so that nothing
-- commits unless all went well.
local function on_lease(handle, options, ...)
  local level = scope.current(handle)
  options = core.check_options(options, "copy")
  if level.leased then
    return reported(level.handle, options, ...)
  end
  local own = core.check_options(options, "transaction")
  own.shared, own.idle_ms, options.settings = true, 0, nil
  local began, lease <close> = core.begin(handle, own)
  if not began then
    return false, lease
  end
  local ok, result = reported(lease, options, ...)
  if not ok then
    return false, result
  end
  local committed, err = core.commit(lease)
  return committed, committed and result or err
end

local Running = { __close = core.abort_copy_if_interrupted }

local function give_up(lease, err)
  core.fail(lease, err.code, err.message)
  core.abort_copy(lease, err.message)
  return false, err
end

-- For a failure of the user's function.
local function abort(lease, cause, traceback)
  return give_up(lease, errors.caused_by("cancelled", "the COPY was aborted", cause, traceback))
end

-- Why the user's function has failed, if it has, from what errors.try gave. After a raise, also where.
local function cause_of(role, returned, value, why)
  if not returned then
    return value or ("the %s function raised %s"):format(role, value), why
  elseif not value and (value == false or why ~= nil) then
    return why or ("the %s function returned false"):format(role)
  end
end

-- Feeds put with what produce gives, until a bare nil.
local function pump(lease, options, produce, put)
  local _ <close> = setmetatable({ lease }, Running)
  while true do
    local returned, item, why = errors.try(produce)
    local cause, traceback = cause_of("input", returned, item, why)
    if cause then
      return abort(lease, cause, traceback)
    end
    local ok, err = put(item)
    if not ok then
      return give_up(lease, err)
    elseif item == nil then
      return core.copy_end(lease, options)
    end
  end
end

local function check_sql(sql)
  if not core.is_fragment(sql) then
    errors.check(sql, "string", "the SQL")
  end
end

local function check_stream(stream, what)
  if type(stream) ~= "function" and not (io and io.type(stream) == "file") then
    core.misuse(what .. " must be a function or an open file")
  end
end

---- Chunks in ----

local function file_reader(file)
  local first = true
  return function()
    local chunk, err = file:read(FILE_CHUNK_BYTES)
    if first and chunk and chunk:sub(1, #BOM) == BOM then
      chunk = chunk:sub(#BOM + 1)
    end
    first = false
    return chunk, err
  end
end

local function send_chunks(lease, options, sql, read)
  local ok, err = core.copy_from(lease, sql, options)
  if not ok then
    return false, err
  end
  return pump(lease, options, read, function(chunk)
    if chunk ~= nil and type(chunk) ~= "string" then
      return false, errors.new("invalid_parameter", "a COPY's chunks must be strings, not " .. type(chunk))
    end
    return core.copy_write(lease, chunk or "", options)
  end)
end

---Runs a COPY ... FROM STDIN.
---@param handle pgev.Self
---@param sql pgev.SQL
---@param reader file*|fun(): string?, any A bare nil ends the input.
---@param options pgev.CopyOptions?
---@return boolean ok
---@return pgev.Affected|pgev.Error
function copy.from(handle, sql, reader, options)
  check_sql(sql)
  check_stream(reader, "copy_from's reader")
  return on_lease(handle, options, sql, send_chunks, sql, type(reader) == "function" and reader or file_reader(reader))
end

---- Rows in ----

-- These two make a function that fills a buffer, and then gives true, or what ended the input.

local function list_filler(rows, buffer)
  local taken, key = 0, nil
  return function()
    taken, key = core.add_rows(buffer, rows, taken, key)
    if not taken then
      return nil, "the rows must be a list with no holes"
    end
    return key ~= nil or nil
  end
end

local function iterator_filler(iterate, buffer)
  local add_row = core.add_row
  return function()
    repeat
      local row, why = iterate()
      if not row then
        return row, why
      end
    until add_row(buffer, row)
    return true
  end
end

local function send_rows(lease, options, schema, name, columns, rows)
  local ok, err = core.copy_into(lease, schema, name, columns, options)
  if not ok then
    if err.sqlstate == "42P01" and not schema and name:find(".", 1, true) then
      err.message = err.message .. "; for a table in a schema, give { schema, name }"
    end
    return false, err
  end
  local buffer <close> = core.row_buffer()
  local fill = (type(rows) == "function" and iterator_filler or list_filler)(rows, buffer)
  return pump(lease, options, fill, function()
    return core.copy_rows(lease, buffer, options)
  end)
end

---Copies rows into a table. Each is a list of values, which are encoded as parameters are.
---@param handle pgev.Self
---@param target pgev.TableName
---@param columns string[]
---@param rows any[][]|fun(): any[]?, any
---@param options pgev.CopyOptions?
---@return boolean ok
---@return pgev.Affected|pgev.Error
function copy.rows(handle, target, columns, rows, options)
  local sql = ("COPY %s FROM STDIN"):format(values.table_name(target))
  local schema, name = nil, target
  if type(target) == "table" then
    schema, name = target[1], target[2]
  end
  errors.check_list(columns, "copy_rows's columns")
  columns = table.move(columns, 1, #columns, 1, {})
  for _, column in ipairs(columns) do
    values.check_name(column)
  end
  if type(rows) ~= "function" then
    errors.check(rows, "table", "copy_rows's rows, if not a function,")
  end
  return on_lease(handle, options, sql, send_rows, schema, name, columns, rows)
end

---- Chunks out ----

-- Gives the writer's `false, why` or `nil, why`. No chunk is the end.
local function deliver(writer, chunk)
  if type(writer) ~= "function" then
    return (chunk and writer.write or writer.flush)(writer, chunk)
  elseif chunk then
    return writer(chunk)
  end
end

local function receive_chunks(lease, options, sql, writer)
  local ok, result = core.copy_to(lease, sql, options)
  local _ <close> = ok and setmetatable({ lease }, Running)
  while ok and type(result) ~= "table" do
    ok, result = core.copy_read(lease, options)
    if not ok then
      break
    end
    local chunk = type(result) == "string" and result or nil
    local cause, traceback = cause_of("output", errors.try(deliver, writer, chunk))
    if cause then
      ok, result = abort(lease, cause, traceback)
      result.maybe_applied = scope.of(lease) ~= nil and scope.of(lease).depth == 0 -- it may have run to its end
    end
  end
  return ok, result
end

---Runs a COPY ... TO STDOUT. Each chunk holds whole rows.
---@param handle pgev.Self
---@param sql pgev.SQL
---@param writer file*|fun(chunk: string): any, any A raise, `false` or `nil, err` aborts the COPY.
---@param options pgev.CopyOptions?
---@return boolean ok
---@return pgev.Affected|pgev.Error
function copy.to(handle, sql, writer, options)
  check_sql(sql)
  check_stream(writer, "copy_to's writer")
  return on_lease(handle, options, sql, receive_chunks, sql, writer)
end

return copy
