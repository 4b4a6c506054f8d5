-- Fetches rows with their related rows: one statement for each relation, however many parents.
local pg = require "pgev"
local sql = require "pgev.orm.sql"
local tables = require "pgev.orm.tables"
local composed = require("pgev.values").composed

---@alias pgev.orm.Prefetch string|table a relation, a list of them, or `{ relation = nested }`
---@alias pgev.orm.Tree table<string, pgev.orm.Tree>

local prefetch = {}

local PARENT = "pgev.parent"
-- A cached plan expects ten keys, and with thousands it can take quadratic time.
local FEW_KEYS = 200
-- Link:rest does nothing between multiples of this, and a call for each row would show.
local REST_STEP = 1024

---Gives a new tree, with the relations of both tree and spec.
---@param source pgev.orm.Source
---@param tree pgev.orm.Tree?
---@param spec pgev.orm.Prefetch
---@param depth? integer
---@return pgev.orm.Tree
function prefetch.merge(source, tree, spec, depth)
  depth = tables.deeper(depth or 0, "prefetch")
  spec = type(spec) == "string" and { [spec] = {} } or spec
  if not tables.is_container(spec) then
    pg.misuse("prefetch must be a relation's name, a list of them, or { name = nested }")
  end
  tree = tables.copy(tree or {})
  for name, nested in pairs(spec --[[@as table]]) do
    if math.type(name) then
      tree = prefetch.merge(source, tree, nested, depth)
    else
      local relation = source.relations[name]
        or pg.misuse(("%s has no relation '%s' to prefetch"):format(source.name, name))
      tree[name] = prefetch.merge(relation.target, tree[name], nested, depth)
    end
  end
  return tree
end

-- A table key that is the same for rows whose columns are; nil if one of them is NULL.
local function identity(row, columns)
  local first = rawget(row, columns[1])
  if #columns == 1 and first == first then
    return first
  end
  local text = ""
  for _, column in ipairs(columns) do
    local value = rawget(row, column)
    if value == nil then
      return nil
    end
    text = text .. (type(value) == "table" and "%p," or "%q,"):format(value)
  end
  return text
end

-- Gives one row for each distinct key, and for every row the index of its key among those.
local function distinct(link, rows, columns)
  local samples, slots, seen = {}, {}, {}
  for i, row in ipairs(rows) do
    link:rest(i)
    local id = identity(row, columns)
    if id ~= nil and not seen[id] then
      samples[#samples + 1] = row
      seen[id] = #samples
    end
    slots[i] = seen[id] or 0
  end
  return samples, slots
end

-- Gives the SQL that lists a column's values, the SQL to compare them with, and the values.
local function key_column(link, source, own, theirs, samples)
  local values, has_container = {}, false
  for i, row in ipairs(samples) do
    link:rest(i)
    values[i] = row[own]
    has_container = has_container or tables.is_container(values[i])
  end
  if has_container then
    -- PostgreSQL has no arrays of arrays.
    local json = pg.json_encode(values) -- if it fails, so will the statement, with the reason
    local list = json and composed(json) or values
    return "jsonb_array_elements(?::jsonb)", ("to_jsonb(%s)"):format(pg.ident(theirs)), list
  end
  -- The empty array is never used: it gives the parameter the column's type, whatever that is.
  local typed = ("ARRAY(SELECT %s FROM %s WHERE FALSE)"):format(pg.ident(own), source.table)
  return ("unnest(COALESCE(?, %s))"):format(typed), pg.ident(theirs), composed(values)
end

-- The server pairs rows with keys, and names each key by its index, since its `=` is not Lua's:
-- think of citext, or char(n).
local JOIN = 'SELECT related.*, "pgev.parent"::text FROM %s AS related'
  .. ' JOIN (SELECT unnest(?::int[]) AS "pgev.parent", %s) AS parent ON %s%s'

local function statement(link, source, relation, samples)
  local lists, tests, indexes = {}, {}, {}
  for i = 1, #samples do
    indexes[i] = i
  end
  local params = { composed("{" .. table.concat(indexes, ",") .. "}") }
  for i, own in ipairs(relation.own) do
    local list, column, values = key_column(link, source, own, relation.theirs[i], samples)
    lists[i] = ('%s AS "pgev.key%d"'):format(list, i)
    tests[i] = ('%s = "pgev.key%d"'):format(column, i)
    params[i + 1] = values
  end
  -- By parent first, or to save the sort the planner might try every key on every row.
  local terms = sql.order_terms(relation.order, params)
  local order = terms and ' ORDER BY parent."pgev.parent", ' .. terms or ""
  return JOIN:format(relation.target.table, table.concat(lists, ", "), table.concat(tests, " AND "), order), params
end

local function fold(link, parents, slots, name, many, related)
  local lists = {}
  for i, row in ipairs(related) do
    link:rest(i)
    local slot = tonumber(row[PARENT]) --[[@as integer]]
    local list = lists[slot] or {}
    row[PARENT], list[#list + 1], lists[slot] = nil, row, list
  end
  for i, parent in ipairs(parents) do
    link:rest(i)
    local list = lists[slots[i]]
    if many then
      parent[name] = list or pg.array({})
    else
      parent[name] = list and list[1]
    end
  end
end

---Makes rows of what Link:fetch gave, and adds the relations in tree.
---@param link pgev.orm.Link
---@param source pgev.orm.Source
---@param rows table[]
---@param tree pgev.orm.Tree
---@return boolean ok, any rows_or_error
function prefetch.complete(link, source, rows, tree)
  local class = link:class(source, true)
  for i = 1, #rows do
    setmetatable(rows[i], class)
    if i % REST_STEP == 0 then
      link:rest(i)
    end
  end
  for name, nested in next, tree do
    local relation, ok, related = source.relations[name], true, {}
    local samples, slots = distinct(link, rows, relation.own)
    if #samples > 0 then
      local text, params = statement(link, source, relation, samples)
      ok, related = link:fetch(relation.target, text, params, #samples > FEW_KEYS)
    end
    if ok then
      fold(link, rows, slots, name, relation.many, related)
      ok, related = prefetch.complete(link, relation.target, related, nested)
    end
    if not ok then
      return false, related
    end
  end
  return true, rows
end

return prefetch
