-- Turns a condition table into SQL. Each function appends a copy of its values to params.
local pg = require "pgev"
local core = require "pgev.core"
local sql = require "pgev.orm.sql"
local tables = require "pgev.orm.tables"
local composed = require("pgev.values").composed

local function bind(params, value)
  params[#params + 1] = tables.snapshot(value)
  return core.is_fragment(value) and "(?)" or "?"
end

local function compare(operator, with_null)
  return function(column, value, params)
    if value ~= pg.null then
      return ("%s %s %s"):format(column, operator, bind(params, value))
    elseif not with_null then
      pg.misuse(("%s %s NULL is never true; use = or != with pg.null"):format(column, operator))
    end
    return column .. with_null
  end
end

local equal, at_least, at_most = compare("=", " IS NULL"), compare(">="), compare("<=")

local function between(column, bounds, params)
  if #tables.check_list(bounds, "the bounds of " .. column) ~= 2 then
    pg.misuse(("the bounds of %s must be { low, high }"):format(column))
  end
  local low = at_least(column, bounds[1], params)
  return ("(%s AND %s)"):format(low, at_most(column, bounds[2], params))
end

-- One array parameter holds a list of any length. PostgreSQL has no arrays of arrays, though.
local function among(column, list, params)
  if core.is_fragment(list) then
    return ("%s IN %s"):format(column, bind(params, list))
  end
  local values, has_null, has_container = {}, false, false
  for _, value in ipairs(tables.check_list(list, "the values of " .. column)) do
    if value == pg.null then
      has_null = true
    else
      values[#values + 1] = value
      has_container = has_container or tables.is_container(value) or core.is_fragment(value)
    end
  end
  local text
  if has_container then
    for _, value in ipairs(values) do
      bind(params, value)
    end
    text = ("%s IN (%s)"):format(column, sql.placeholders(#values))
  else
    text = ("%s = ANY(%s)"):format(column, bind(params, composed(pg.array(values))))
  end
  return has_null and ("(%s OR %s IS NULL)"):format(text, column) or text
end

local function negate(operator)
  return function(...)
    return ("NOT (%s)"):format(operator(...))
  end
end

local OPERATORS = {
  ["="] = equal,
  ["!="] = compare("<>", " IS NOT NULL"),
  ["<>"] = compare("<>", " IS NOT NULL"),
  ["<"] = compare("<"),
  ["<="] = at_most,
  [">"] = compare(">"),
  [">="] = at_least,
  ["like"] = compare("LIKE"),
  ["not like"] = compare("NOT LIKE"),
  ["ilike"] = compare("ILIKE"),
  ["not ilike"] = compare("NOT ILIKE"),
  ["in"] = among,
  ["not in"] = negate(among),
  ["between"] = between,
  ["not between"] = negate(between),
}

local function test_column(column, test, params)
  if not tables.is_container(test) then
    return equal(column, test, params)
  elseif type(next(test) or 1) ~= "string" then
    -- `{ [">"] = nil }` arrives here too, and matches nothing.
    return among(column, test, params)
  end
  local what, parts = "the operators of " .. column, {}
  for i, name in ipairs(tables.keys(test, what)) do
    local operator = OPERATORS[name:lower():gsub("^%-", ""):gsub("_", " ")]
    if not operator then
      local known = table.concat(tables.keys(OPERATORS, what), ", ")
      pg.misuse(("unknown operator %q for %s; use one of %s"):format(name, column, known))
    end
    parts[i] = operator(column, test[name], params)
  end
  return table.concat(parts, " AND ")
end

local GROUPS = { ["-or"] = " OR ", ["-and"] = " AND " }

local compile

-- An empty branch would be true of every row, and is most likely a nil that vanished.
local function branch(key, condition, params, depth)
  return compile(condition, params, tables.deeper(depth, "a condition"))
    or pg.misuse(("a condition under %s is empty; is one of its values nil?"):format(key))
end

-- `{ a = 1, b = 2 }` stands for `{ { a = 1 }, { b = 2 } }`.
local function as_list(key, conditions)
  if not (tables.is_container(conditions) and type(next(conditions)) == "string") then
    return conditions
  end
  local list = {}
  for i, column in ipairs(tables.keys(conditions, key)) do
    list[i] = { [column] = conditions[column] }
  end
  return list
end

-- Without its dash the word could be a column's name, so then only a list of conditions will do.
local function group_named(key, value)
  local name = key:lower()
  if GROUPS[name] then
    return name
  end
  local first = GROUPS["-" .. name] and tables.is_container(value) and value[1]
  return (tables.is_container(first) or core.is_fragment(first)) and "-" .. name
end

local function group(key, conditions, params, depth)
  local parts = {}
  conditions = as_list(key, conditions)
  for i, condition in ipairs(tables.check_list(conditions, key)) do
    parts[i] = branch(key, condition, params, depth)
  end
  if #parts == 0 and key == "-and" then
    pg.misuse("-and has no conditions; is one of them nil?")
  end
  return parts[1] and ("(%s)"):format(table.concat(parts, GROUPS[key])) or "FALSE"
end

---@param condition any
---@param params any[]
---@param depth? integer
---@return string? sql nil for an empty condition
function compile(condition, params, depth)
  if core.is_fragment(condition) then
    return bind(params, condition)
  end
  local parts = {}
  for i, key in ipairs(tables.keys(condition, "a condition")) do
    local joined = group_named(key, condition[key])
    if joined then
      parts[i] = group(joined, condition[key], params, depth or 0)
    elseif key == "-not" then
      parts[i] = ("NOT (%s)"):format(branch(key, condition[key], params, depth or 0))
    else
      parts[i] = test_column(pg.ident(key), condition[key], params)
    end
  end
  return parts[1] and table.concat(parts, " AND ")
end

return compile
