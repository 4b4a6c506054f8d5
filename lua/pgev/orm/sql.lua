-- The pieces of SQL that hold lists of names.
local pg = require "pgev"
local core = require "pgev.core"
local documents = require "pgev.documents"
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
---@param row? table the one that is being changed
---@return string, any[]
function sql.assignments(values, row)
  local columns, params = tables.keys(values, "the values to update"), {}
  if #columns == 0 then
    pg.misuse("update needs a column to set; a nil is no value, so write pg.null for NULL")
  end
  for i, column in ipairs(columns) do
    local value = documents.as_read(values, column, values[column])
    params[i] = row and documents.as_read(row, column, value) or value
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

---Parses an `order_by`, and writes it afresh: none of its text is passed on, but for fragments.
---@param value any
---@return pgev.Fragment|string|nil terms nil for an empty list
function sql.order(value)
  local terms, fragments = {}, {}
  local is_one = type(value) == "string" or core.is_fragment(value)
  for _, item in ipairs(is_one and { value } or tables.check_list(value, "order_by")) do
    if core.is_fragment(item) then
      terms[#terms + 1], fragments[#fragments + 1] = "?", item
    else
      errors.check(item, "string", "each term of order_by, if not a pg.sql,")
      read_order(item, terms)
    end
  end
  local text = terms[1] and table.concat(terms, ", ")
  return fragments[1] and pg.sql(text, fragments) or text
end

---Gives the text for what sql.order gave, and adds to params if it needs to.
---@param order pgev.Fragment|string|nil
---@param params any[]
---@return string?
function sql.order_terms(order, params)
  if not core.is_fragment(order) then
    return order --[[@as string?]]
  end
  params[#params + 1] = order
  return "?"
end

return sql
