-- pgmoon's conventions for values: escapes, serializers and deserializers.
local core = require "pgev.pgmoon.core"

local values = {}

values.NULL = { "NULL" }

local ARRAY_OIDS = { boolean = 1000, number = 1231, string = 1009, cdata = 1231 }
local INT8_OID, NUMERIC_OID = 20, 1700

---@type table|false|nil
local array_metatable

---That of `PostgresArray`, where pgmoon's helper modules are installed.
---@return table?
function values.array_metatable()
  if array_metatable == nil then
    local found, arrays = pcall(require, "pgmoon.arrays")
    array_metatable = found and arrays.PostgresArray.__base
  end
  return array_metatable or nil
end

-- Unlike tostring, it keeps every digit. Gives nil for what is no number or 64-bit integer.
local function number_text(number)
  if type(number) ~= "number" then
    return type(number) == "cdata" and tostring(number):match "^(%-?%d+)U?LL$" or nil
  elseif number ~= number or math.abs(number) == math.huge then
    return number ~= number and "NaN" or number > 0 and "Infinity" or "-Infinity"
  elseif number % 1 == 0 and math.abs(number) < 2 ^ 64 then
    return ("%.0f"):format(number)
  end
  for digits = 15, 16 do
    local text = ("%." .. digits .. "g"):format(number)
    if tonumber(text) == number then
      return text
    end
  end
  return ("%.17g"):format(number)
end

-- ---- Escapes ----

---@param value any
---@param null any
---@return string
function values.literal(value, null)
  if type(value) == "string" then
    return "'" .. value:gsub("'", "''") .. "'"
  elseif type(value) == "boolean" then
    return value and "TRUE" or "FALSE"
  elseif rawequal(value, null) then
    return "NULL"
  end
  local text = number_text(value) or error("don't know how to escape value: " .. tostring(value), 3)
  if text:find "[NI]" then
    return ("'%s'::float8"):format(text)
  end
  return text:find "^%-" and " " .. text or text -- after another minus, it would start a comment
end

---@param bytes string
---@return string
function values.hex(bytes)
  return (bytes:gsub(".", function(byte) return ("%02x"):format(byte:byte()) end))
end

---@param text string
---@return string
function values.bytes(text)
  return (text:sub(3):gsub("..", function(hex) return string.char(tonumber(hex, 16)) end))
end

-- ---- Text ----

local serialize

local function scalar_text(value)
  if type(value) == "boolean" then
    return value and "t" or "f"
  end
  return type(value) == "string" and value or number_text(value)
end

local function is_array(value)
  return type(value) == "table" and getmetatable(value) == values.array_metatable()
end

-- As the server writes it. text_of gives an element's text, or nil and the reason.
local function array_text(array, null, text_of)
  local parts = {}
  for i, item in ipairs(array) do
    local text, fault
    if rawequal(item, null) then
      text = "NULL"
    elseif is_array(item) then
      text, fault = array_text(item, null, text_of)
    else
      text, fault = text_of(item)
      if text and (text == "" or text:upper() == "NULL" or text:find '[%s{},"\\]') then
        text = '"' .. text:gsub('["\\]', "\\%0") .. '"'
      end
    end
    if not text then
      return nil, fault
    end
    parts[i] = text
  end
  return "{" .. table.concat(parts, ",") .. "}"
end

-- ---- Parameters ----

-- PostgresArray's own serializer would round numbers to 14 digits, and lose backslashes.
local function serialize_array(array, pg)
  local text, fault = array_text(array, pg.NULL, function(item)
    local oid, item_text = serialize(item, pg)
    return oid and item_text, item_text
  end)
  for _, item in ipairs(array) do
    if not rawequal(item, pg.NULL) then
      return text and (ARRAY_OIDS[type(item)] or 0), text or fault
    end
  end
  return 0, text
end

-- Gives an OID and the text, or nil and the reason.
function serialize(value, pg)
  if type(value) ~= "table" then
    local text = scalar_text(value)
    if not text then
      return nil, "failed to serialize type: " .. type(value)
    end
    return 0, text
  end
  local metatable = getmetatable(value)
  if not (metatable and metatable.pgmoon_serialize) then
    return nil, "table does not implement pgmoon_serialize, can't serialize"
  end
  local oid, text = (is_array(value) and serialize_array or metatable.pgmoon_serialize)(value, pg)
  if oid and (type(oid) ~= "number" or type(text) ~= "string") then
    return nil, "pgmoon_serialize must return an OID and a string"
  end
  return oid, text or "failed to serialize type: table"
end

-- To pgmoon every number is numeric: 7 / $1 is no integer division, and an int4 may be compared with 4.5 or 2^40.
-- Where it makes no difference, an integer type lets an index be used.
local function cast_for(number, statement)
  if statement.divides or number % 1 ~= 0 or math.abs(number) >= 2 ^ 63 then
    return NUMERIC_OID
  end
  return math.abs(number) >= 2 ^ 31 and INT8_OID
end

---Leaves only nil, booleans, numbers and strings in params.
---@param pg table
---@param params table
---@param statement pgev.pgmoon.Statement
---@return table<integer, integer>? oids of those that must be cast
---@return string? fault
function values.prepare(pg, params, statement)
  local oids
  for i = 1, statement.parameters do
    local value, kind, oid = params[i], type(params[i]), nil
    if rawequal(value, pg.NULL) then
      params[i] = nil
    elseif kind == "number" then
      oid = cast_for(value, statement)
    elseif kind ~= "string" and kind ~= "boolean" and kind ~= "nil" then
      oid, params[i] = serialize(value, pg)
      if not oid then
        return nil, ("pgmoon: param %d: %s"):format(i, params[i])
      elseif kind == "cdata" then
        oid = cast_for(tonumber(value), statement)
      end
    end
    if oid and oid ~= 0 then
      oids = oids or {}
      oids[i] = oid
    end
  end
  return oids
end

-- ---- Deserializers ----

---@type table<string, fun(pg: table, text: string, name: string): any>
values.deserializers = {
  string = function(_, text) return text end,
  number = function(_, text) return core.decimal(text) end,
  boolean = function(_, text) return text == "t" end,
  bytea = function(_, text) return values.bytes(text) end,
  json = function(_, text) return core.json(text) end,
  hstore = function(_, text) return require("pgmoon.hstore").decode_hstore(text) end,
}

local function cell_text(value, type_name)
  return type_name:find "^_?bytea$" and "\\x" .. values.hex(value) or scalar_text(value)
end

local function deserialize(pg, value, type_name, name)
  local convert = pg.type_deserializers[name]
  if type(value) ~= "table" then
    value = cell_text(value, type_name)
  elseif not convert and name:find "^array_" then
    for i, item in ipairs(value) do
      if not rawequal(item, pg.NULL) then
        value[i] = deserialize(pg, item, type_name, type(item) == "table" and name or name:sub(#"array_" + 1))
      end
    end
    return value
  else
    value = array_text(value, pg.NULL, function(item) return cell_text(item, type_name) end)
  end
  if not convert then
    return value
  end
  local info = debug.getinfo(convert, "u") -- pgmoon's manual shows a function of the text alone
  if info.nparams == 1 and not info.isvararg then
    return convert(value)
  end
  return convert(pg, value, name)
end

---Runs the object's deserializers over rows that were read with their types left raw.
---@param pg table
---@param rows table[]
---@param column_types table<string, string>
---@param names table<string, string> the deserializer for each type
function values.deserialize(pg, rows, column_types, names)
  for column, type_name in pairs(column_types) do
    for _, row in ipairs(names[type_name] and rows or {}) do
      if row[column] ~= nil and not rawequal(row[column], pg.NULL) then
        row[column] = deserialize(pg, row[column], type_name, names[type_name])
      end
    end
  end
end

return values
