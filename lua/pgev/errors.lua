-- Error objects, and the checks that raise on misuse.
local core = require "pgev.core"

---@alias pgev.ErrorCode
---| "timeout"
---| "connection_failed"
---| "connection_lost"
---| "pool_exhausted"
---| "transaction_aborted"
---| "constraint_violation"
---| "syntax_error"
---| "auth_failed"
---| "transaction_rolled_back"
---| "transaction_closed"
---| "cancelled"
---| "closed"
---| "gap"
---| "invalid_parameter"
---| "decode_failed"
---| "result_too_large"
---| "db_query_failed"

---@class pgev.Error
---@field code pgev.ErrorCode|string pg.error takes any other too.
---@field message string
---@field retryable boolean
---@field maybe_applied boolean False only when nothing can have been committed.
---@field index integer? The statement, row or future that failed.
---@field cause any What a body or a producer raised or returned; the first error of a failed transaction.
---@field traceback string? Of the raise that caused it.
---@field sql string? The start of the failed statement, with its strings left out.
---@field where string? The file and line of the call.
---@field sqlstate string?
---@field detail string?
---@field hint string?
---@field context string?
---@field position integer?
---@field schema string?
---@field table string?
---@field column string?
---@field constraint string?

local errors = {}

local LONGEST_JSON = 500

local Error = core.Error
Error.__name = "pgev.error"

function Error.__tostring(err)
  local text = ("%s: %s"):format(err.code, err.message)
  text = err.sqlstate and ("%s (SQLSTATE %s)"):format(text, err.sqlstate) or text
  text = err.sql and ("%s, in: %s"):format(text, err.sql) or text
  text = err.where and ("%s (%s)"):format(text, err.where) or text
  text = err.hint and text .. ". Hint: " .. err.hint or text
  return err.traceback and text .. "\n" .. err.traceback or text
end

function Error.__concat(left, right)
  return tostring(left) .. tostring(right)
end

-- Lets `local ok, tx <close> = db:begin()` fail.
function Error.__close() end

---@param value any
---@return boolean
function errors.is_error(value)
  return rawequal(getmetatable(value), Error)
end

---Makes an error like the driver's own.
---@param code string
---@param message string
---@param fields table? More fields, which may replace `retryable` and `maybe_applied`.
---@return pgev.Error
function errors.new(code, message, fields)
  errors.check(code, "string", "an error's code")
  errors.check(message, "string", "an error's message")
  local err = { retryable = core.retryable[code] or false, maybe_applied = false }
  for key, value in pairs(fields or {}) do
    err[key] = value
  end
  err.code, err.message = code, message
  return setmetatable(err, Error)
end

---Text for anything that was raised, even if its __tostring raises too.
---@param value any
---@return string
function errors.describe(value)
  if type(value) == "table" and not getmetatable(value) then
    local code, message = value.code, value.message
    if type(message) == "string" then
      return type(code) == "string" and code .. ": " .. message or message
    end
    local json = core.json_encode(value)
    if json and #json <= LONGEST_JSON then
      return json
    end
  end
  local ok, text = pcall(tostring, value)
  return ok and text or "a " .. type(value)
end

---@param code string
---@param what string
---@param cause any
---@param traceback string? If the cause was raised.
---@return pgev.Error
function errors.caused_by(code, what, cause, traceback)
  local message = cause == nil and what or what .. ": " .. errors.describe(cause):gsub("\nstack traceback:.*", "")
  -- An error that was raised again keeps the place where it began.
  traceback = errors.is_error(cause) and cause.traceback or traceback
  return errors.new(code, message, { cause = cause, traceback = traceback })
end

-- By coroutine: where its latest raise under errors.try came from.
local tracebacks = setmetatable({}, { __mode = "k" })

local function note_traceback(raised)
  tracebacks[coroutine.running()] = core.traceback(nil, 2)
  return raised
end

local function add_traceback(ok, ...)
  if ok then
    return true, ...
  elseif rawequal(..., "interrupted!") then -- Ctrl-C, which must end the script
    error(..., 0)
  end
  local co = coroutine.running()
  local traceback = tracebacks[co]
  tracebacks[co] = nil
  return false, (...), traceback
end

---pcall, but a raise gives `false, raised, traceback`.
---@param fn function
---@return boolean ok
---@return any ...
function errors.try(fn, ...)
  return add_traceback(xpcall(fn, note_traceback, ...))
end

---The text of a raise, with its traceback.
---@param raised any
---@param traceback string?
---@return string
function errors.describe_raise(raised, traceback)
  local text = errors.describe(raised)
  return traceback and not (errors.is_error(raised) and raised.traceback) and text .. "\n" .. traceback or text
end

---Raises unless value has that type. A type that ends in ? allows nil.
---@param value any
---@param expected string
---@param what string
function errors.check(value, expected, what)
  local actual = type(value)
  if actual ~= expected and not (expected == actual .. "?" or value == nil and expected:sub(-1) == "?") then
    core.misuse(("%s must be a %s, not %s"):format(what, expected:match "%a+", actual))
  end
end

---Raises unless options is nil, or a table with only the keys of types, and those types.
---@param options table?
---@param types table<string, string>
function errors.check_options(options, types)
  errors.check(options, "table?", "options")
  for key, value in pairs(options or {}) do
    if math.type(key) then
      core.misuse "a list was given in the place of the options"
    elseif not types[key] then
      local known = {}
      for name in pairs(types) do
        known[#known + 1] = name
      end
      table.sort(known)
      core.misuse(("unknown option '%s': there are %s"):format(tostring(key), table.concat(known, ", ")))
    end
    errors.check(value, types[key], ("option '%s'"):format(key))
  end
end

---Raises unless value is nil or a whole number from 1.
---@param value any
---@param what string
---@return integer?
function errors.check_count(value, what)
  local count = type(value) == "number" and math.tointeger(value)
  if value ~= nil and not (count and count >= 1) then
    core.misuse(what .. " must be a whole number, 1 or more")
  end
  return count or nil
end

---Raises unless value is a table with the keys 1 to n and no others.
---@param value any
---@param what string
function errors.check_list(value, what)
  errors.check(value, "table", what)
  local length, count = #value, 0
  for key in pairs(value) do
    count = math.type(key) == "integer" and key >= 1 and key <= length and count + 1 or math.mininteger
  end
  if count ~= length then
    core.misuse(what .. " must be a list with no holes")
  end
end

---Lets a table's functions name their caller's line on misuse, even after a tail call.
---@param functions table
function errors.expose(functions)
  for name, value in pairs(functions) do
    functions[name] = core.entry(value)
  end
end

---Writes to the log of a pool, or of a lease's pool; with neither, to stderr.
---@param handle userdata?
---@param level "warn"|"error"
---@param message string
function errors.log(handle, level, message)
  if not (handle and core.log(handle, level, message)) then
    core.write_stderr(("pgev: %s: %s\n"):format(level == "warn" and "warning" or level, message))
  end
end

---Calls fn, and only logs what it raises.
---@param handle userdata?
---@param what string
---@param fn function
function errors.call_logged(handle, what, fn, ...)
  local ok, raised, traceback = errors.try(fn, ...)
  if not ok then
    errors.log(handle, "error", what .. " raised: " .. errors.describe_raise(raised, traceback))
  end
end

return errors
