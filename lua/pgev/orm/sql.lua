-- The pieces of SQL that hold lists of names.
local pg = require "pgev"
local errors = require "pgev.errors"
local tables = require "pgev.orm.tables"

local sql = {}

local DIRECTIONS = {}
for _, direction in ipairs { "", " asc", " desc" } do
  for _, nulls in ipairs { "", " nulls first", " nulls last" } do
    DIRECTIONS[direction .. nulls] = (direction .. nulls):upper()
  end
end

---Joins the quoted names, each followed by suffix.
---@param names string[]
---@param suffix? string
---@param separator? string
---@return string
function sql.names(names, suffix, separator)
  local parts = {}
  for i, name in ipairs(names) do
    parts[i] = pg.ident(name) .. (suffix or "")
  end
  return table.concat(parts, separator or ", ")
end

---Checks a name, or a list of names, and gives it as a new list.
---@param value any
---@param what string
---@return string[]
function sql.columns(value, what)
  local names = type(value) == "string" and { value } or tables.check_list(value, what)
  if sql.names(names) == "" then
    pg.misuse(("%s must name at least one column"):format(what))
  end
  return tables.copy(names)
end

---@param count integer
---@return string
function sql.placeholders(count)
  return ("?"):rep(count, ", ")
end

---Gives `SET "a" = ?, ...`, and the values for it.
---@param values any
---@return string, any[]
function sql.assignments(values)
  local columns, params = tables.keys(values, "the values to update"), {}
  if #columns == 0 then
    pg.misuse("update needs a column to set; a nil is no value, so write pg.null for NULL")
  end
  for i, column in ipairs(columns) do
    params[i] = values[column]
  end
  return "SET " .. sql.names(columns, " = ?"), params
end

-- Reads a bare or double-quoted name, and gives the position after it.
local function read_name(text, from)
  local name, after = text:match("^%s*([0-9A-Za-z_$\128-\255]+)()", from)
  if name then
    return name, after
  end
  local parts = {}
  after = text:match("^%s*()", from)
  while text:find('^"[^"]*"', after) do
    parts[#parts + 1], after = text:match('^"([^"]*)"()', after)
  end
  return parts[1] and table.concat(parts, '"'), after
end

local function read_order(text, terms)
  local from = 1
  repeat
    local name, after = read_name(text, from)
    local words, comma, rest = text:match("^([^,]*)(,?)()", after)
    local direction = DIRECTIONS[words:lower():gsub("%s+", " "):gsub(" $", "")]
    if not (name and direction) then
      local form = "column [asc|desc] [nulls first|last], ..."
      pg.misuse(("order_by %q is not of the form '%s'"):format(text, form))
    end
    terms[#terms + 1] = pg.ident(name) .. direction
    from = rest
  until comma == ""
end

---Parses an `order_by`, and writes it afresh: none of its text is passed on.
---@param value any
---@return string? terms nil for an empty list
function sql.order(value)
  local terms = {}
  local texts = type(value) == "string" and { value } or tables.check_list(value, "order_by")
  for _, text in ipairs(texts) do
    errors.check(text, "string", "each term of order_by")
    read_order(text, terms)
  end
  return terms[1] and table.concat(terms, ", ")
end

return sql
