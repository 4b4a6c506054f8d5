-- Checks and copies the tables that callers pass in.
local pg = require "pgev"
local core = require "pgev.core"
local documents = require "pgev.documents"
local errors = require "pgev.errors"

local tables = {}

local MAX_NESTING = 100

tables.ROW = "pgev.orm.row"

-- A row's __index holds only its methods.
local function is_proxy(value)
  local class = getmetatable(value)
  return class and core.is_proxy(value) and not (type(class) == "table" and class.__name == tables.ROW)
end

local function refuse_proxy(value, what)
  if is_proxy(value) then
    pg.misuse(what .. " keeps its contents behind a metatable: copy it into a plain table")
  end
end

---Whether value is a map or a list, rather than one value such as pg.null or a pg.json.
---@param value any
---@return boolean
function tables.is_container(value)
  return type(value) == "table" and (pg.kind(value) or "array") == "array" and not is_proxy(value)
end

---Gives value if it is a sequence. A nil in the middle would otherwise cut it short unnoticed.
---@param value any
---@param what string
---@return any[]
function tables.check_list(value, what)
  refuse_proxy(value, what)
  errors.check_list(value, what)
  return value
end

---Gives a map's keys in order, so that equal maps make the same statement.
---@param value any
---@param what string
---@return string[]
function tables.keys(value, what)
  if not tables.is_container(value) then
    refuse_proxy(value, what)
    pg.misuse(("%s must be a table keyed by name"):format(what))
  end
  local keys = {}
  for key in next, value do
    if type(key) ~= "string" then
      pg.misuse(("%s must be keyed by name, but has the key %s"):format(what, key))
    end
    keys[#keys + 1] = key
  end
  table.sort(keys)
  return keys
end

---Gives value if it is a map whose keys are all allowed.
---@param value any
---@param what string
---@param allowed? table<string, any>
---@return table
function tables.check_map(value, what, allowed)
  for _, key in ipairs(tables.keys(value, what)) do
    if allowed and not allowed[key] then
      local known = table.concat(tables.keys(allowed, what), ", ")
      pg.misuse(("unknown key '%s' in %s; the keys are %s"):format(key, what, known))
    end
  end
  return value
end

---Counts one more level of nesting, which stops a table that contains itself.
---@param depth integer
---@param what string
---@return integer
function tables.deeper(depth, what)
  if depth >= MAX_NESTING then
    pg.misuse(("%s must not be nested more than %d deep"):format(what, MAX_NESTING))
  end
  return depth + 1
end

---Copies one level.
---@param from table
---@param into? table
---@return table
function tables.copy(from, into)
  into = into or {}
  for key, value in next, from do
    into[key] = value
  end
  return into
end

---A parameter that no later change to value affects. A fragment holds the driver's own copy.
---@param value any
---@return any
function tables.snapshot(value)
  return type(value) == "table" and pg.sql("?", { value }) or value
end

local function plain(value, copies)
  local kind = pg.kind(value)
  if kind == "json" then
    return pg.json(plain(value.value, copies))
  elseif type(value) ~= "table" or kind == "number" or is_proxy(value) then
    return value
  elseif not copies[value] then
    local copy = documents.pass_on(value, kind == "array" and pg.array {} or kind == "object" and pg.object {} or {})
    copies[value] = copy
    for key, field in next, value do
      copy[key] = plain(field, copies)
    end
  end
  return copies[value]
end

---Copies every level, keeping the driver's marks and dropping other metatables.
---@param value table
---@return table
function tables.plain(value)
  return plain(value, {})
end

return tables
