-- Marks that say how a table is to be written, the user's own conversions, and quoting.
local core = require "pgev.core"
local errors = require "pgev.errors"

local values = {}

---A number that no Lua number holds.
---@class pgev.Number
---@field value string Its digits.

local Array, Object, Number, Json = core.Array, core.Object, core.Number, core.Json
local kinds = { [Array] = "array", [Object] = "object", [Number] = "number", [Json] = "json" }

function Number.__tostring(number)
  return number.value
end

function Number.__eq(a, b)
  return getmetatable(a) == getmetatable(b) and a.value == b.value
end

Number.__concat = core.Error.__concat

local function marked(t, mark, what)
  errors.check(t, "table?", what)
  local own = getmetatable(t)
  if own == nil or own == Array or own == Object then
    return setmetatable(t or {}, mark)
  end
  local copy = {}
  for key, value in pairs(t) do
    copy[key] = value
  end
  return setmetatable(copy, mark)
end

---Marks a table as an array, even when it is empty. One with a metatable of its own is copied.
---@param t table?
---@return table
function values.array(t)
  return marked(t, Array, "pg.array's argument")
end

---Marks a table as a JSON object, which may have integer keys.
---@param t table?
---@return table
function values.object(t)
  return marked(t, Object, "pg.object's argument")
end

---Has any value, a string or nil too, written as JSON.
---@param value any
---@return { value: any }
function values.json(value)
  return setmetatable({ value = value }, Json)
end

---Marks a parameter that pgev made for its own SQL, so that the pool's `encode` is not asked about it.
---@param value string|integer|table A list's items are the user's, and `encode` still has those.
---@return table
function values.composed(value)
  return setmetatable({ value = type(value) == "table" and value or tostring(value) }, core.Composed)
end

---@param text string A number as JSON writes it.
---@return pgev.Number
function values.number(text)
  errors.check(text, "string", "pg.number's argument")
  if not (text:find "^[-%d][-+.%deE]*$" and core.json_decode(text)) then
    core.misuse "pg.number needs the digits of a number, as JSON writes them"
  end
  return setmetatable({ value = text }, Number)
end

---Which of pgev's special values this is, if any.
---@param value any
---@return "null"|"number"|"array"|"object"|"json"|nil
function values.kind(value)
  return rawequal(value, core.null) and "null" or kinds[getmetatable(value)]
end

---Wraps a function of the `decode` option, so that it never raises.
---@param decode fun(text: string): any
---@return fun(text: string, column: string): boolean, any
function values.decoder(decode)
  return function(text, column)
    local ok, value, traceback = errors.try(decode, text)
    if not ok then
      local raise = errors.describe_raise(value, traceback)
      return false, ('column "%s": its decode function raised: %s'):format(column, raise)
    end
    return true, value
  end
end

---Likewise for the `encode` option.
---@param encode fun(value: any): string
---@return fun(value: any): boolean, string
function values.encoder(encode)
  return function(value)
    local ok, text, traceback = errors.try(encode, value)
    if not ok then
      return false, "its encode function raised: " .. errors.describe_raise(text, traceback)
    elseif type(text) ~= "string" then
      return false, "its encode function must return a string, not " .. type(text)
    elseif text:find("\0", 1, true) then
      return false, "its encode function returned a NUL byte"
    end
    return true, text
  end
end

local LONGEST_NAME = 63

---Raises unless name can be an identifier. The server would cut a long one short, and so might find
---another object.
---@param name any
function values.check_name(name)
  errors.check(name, "string", "an identifier")
  if #name == 0 or #name > LONGEST_NAME or name:find "\0" then
    core.misuse "an identifier must have 1 to 63 bytes, and no NUL"
  end
end

---Quotes an identifier. Several are joined with dots.
---@param ... string
---@return string
function values.ident(...)
  local names = { ... }
  for i = 1, math.max(select("#", ...), 1) do
    values.check_name(names[i])
    names[i] = '"' .. names[i]:gsub('"', '""') .. '"'
  end
  return table.concat(names, ".")
end

---@alias pgev.TableName string|[string, string] A table's name, or its schema and name.

---Quotes a table's name.
---@param target pgev.TableName
---@return string
function values.table_name(target)
  if type(target) ~= "table" then
    return values.ident(target)
  elseif #target ~= 2 then
    core.misuse "a table must be given as a name or as { schema, name }"
  end
  return values.ident(target[1], target[2])
end

return values
