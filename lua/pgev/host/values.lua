-- How pgev's own values travel between services. src/host/values.c carries the plain ones.
local pg = require "pgev"

local M = {}

local function fields_of(value)
  local fields = {}
  for key, field in next, value do
    fields[key] = field
  end
  return fields
end

local function null()
  return pg.null
end

local function unwrap(json)
  return json.value
end

local function make_error(fields)
  return pg.error(fields.code, fields.message, fields)
end

local KINDS = {
  null = { apart = pg.kind, together = null },
  number = { apart = tostring, together = pg.number },
  array = { apart = fields_of, together = pg.array },
  object = { apart = fields_of, together = pg.object },
  json = { apart = unwrap, together = pg.json },
  error = { apart = fields_of, together = make_error },
}

---Raises for what cannot be sent. Any other table is sent as its fields, with no metatable.
---@param value any a table with a metatable, or no table at all
---@return string? kind
---@return any contents
function M.take_apart(value)
  local kind = pg.is_error(value) and "error" or pg.kind(value)
  if kind then
    return kind, KINDS[kind].apart(value)
  end
  local meta = getmetatable(value)
  local name = type(meta) == "table" and rawget(meta, "__name") or type(value)
  if type(value) ~= "table" or tostring(name):find("^pgev%.") and name ~= "pgev.orm.row" then
    error(("a %s cannot be sent to another service"):format(name), 0)
  end
end

---@param kind string
---@param contents any
---@return any
function M.put_together(kind, contents)
  return KINDS[kind].together(contents)
end

return M
