-- The SQL of db:insert. Rows always travel as a VALUES list, so the server types each value by its column,
-- just as it does for an INSERT of one row.
local core = require "pgev.core"
local errors = require "pgev.errors"
local values = require "pgev.values"

local statement = {}

---All of a call's SQL but its rows.
---@class pgev.insert.Plan
---@field target string As SQL.
---@field columns string[]
---@field updates boolean Whether a conflict updates the stored row.
---@field has_subquery boolean? Among the fragments of the tail.
---@field package head string
---@field package tail string
---@field fragments pgev.Fragment[] For the placeholders of the tail.
---@field package texts table<integer, string> By the number of rows.

-- Checks a column's name, or a list of them, and gives a new list.
local function names_in(value, option)
  local names = type(value) == "string" and { value } or value
  errors.check_list(names, ("option '%s'"):format(option))
  if #names == 0 then
    core.misuse(("option '%s' must name at least one column"):format(option))
  end
  return table.move(names, 1, #names, 1, {})
end

local function quoted(names)
  local parts = {}
  for i, name in ipairs(names) do
    parts[i] = values.ident(name)
  end
  return table.concat(parts, ", ")
end

local function without(names, unwanted)
  local left, skipped = {}, {}
  for _, name in ipairs(unwanted) do
    skipped[name] = true
  end
  for _, name in ipairs(names) do
    left[#left + 1] = not skipped[name] and name or nil
  end
  return left
end

local function has_subquery(fragment)
  return tostring(fragment):lower():find "%f[%w_]select%f[^%w_]" ~= nil
end

local function bind(plan, fragment)
  plan.has_subquery = plan.has_subquery or has_subquery(fragment)
  plan.fragments[#plan.fragments + 1] = fragment
  return "?"
end

-- Gives what follows ON CONFLICT, and the key's columns if it names them.
local function conflict_target(plan, target)
  if target == true then
    return "", {}
  elseif type(target) == "string" or type(target) == "table" then
    local key = names_in(target, "on_conflict")
    return (" (%s)"):format(quoted(key)), key
  elseif not core.is_fragment(target) then
    core.misuse "option 'on_conflict' must be a column, a list of columns, a pg.sql fragment or true"
  elseif core.has_parameters(target) then -- it would work until the server moves to a generic plan
    core.misuse "option 'on_conflict' can hold no parameter: the server picks the index before it has their values"
  end
  return " " .. bind(plan, target), {}
end

-- Gives the columns that take the new row's value, and in order those that take a fragment's.
local function split_update(update)
  local copied, computed = {}, {}
  for key, value in pairs(update) do
    if type(key) ~= "string" then
      copied[key] = value
    elseif core.is_fragment(value) then
      computed[#computed + 1] = key
    else
      core.misuse(("option 'update' must give '%s' a pg.sql fragment"):format(key))
    end
  end
  table.sort(computed)
  return (next(copied) or not computed[1]) and names_in(copied, "update") or {}, computed
end

local function assignments(plan, update, key)
  local copied, computed = without(plan.columns, key), {}
  if update ~= true then
    copied, computed = split_update(update)
  end
  local unwritten = plan.columns[1] and without(copied, plan.columns)[1]
  if unwritten then -- the server would set it to its default
    core.misuse(("option 'update' names '%s', which is not among the columns that are written"):format(unwritten))
  end
  local parts = {}
  for i, name in ipairs(copied) do
    parts[i] = ("%s = excluded.%s"):format(values.ident(name), values.ident(name))
  end
  for _, name in ipairs(computed) do
    parts[#parts + 1] = ("%s = %s"):format(values.ident(name), bind(plan, update[name]))
  end
  return parts
end

local function on_conflict(plan, given)
  if given.update and (not given.on_conflict or given.on_conflict == true) then
    core.misuse "option 'update' needs on_conflict, the columns of a unique key or a fragment"
  elseif given.where ~= nil and not (given.update and core.is_fragment(given.where)) then
    core.misuse "option 'where' must be a pg.sql fragment, and needs update"
  elseif not given.on_conflict then
    return ""
  end
  local target, key = conflict_target(plan, given.on_conflict)
  local set = given.update and assignments(plan, given.update, key) or {}
  if given.update and given.returning and not set[1] and key[1] then
    -- Only a row that is updated is returned.
    set[1] = ("%s = %s.%s"):format(values.ident(key[1]), plan.target, values.ident(key[1]))
  end
  plan.updates = set[1] ~= nil
  if not plan.updates then
    return (" ON CONFLICT%s DO NOTHING"):format(target)
  end
  local where = given.where and " WHERE " .. bind(plan, given.where) or ""
  return (" ON CONFLICT%s DO UPDATE SET %s%s"):format(target, table.concat(set, ", "), where)
end

---Checks the names and the options, and writes all but the rows.
---@param target pgev.TableName
---@param columns string[]
---@param given pgev.InsertOptions
---@return pgev.insert.Plan
function statement.plan(target, columns, given)
  columns = given.columns and names_in(columns, "columns") or columns
  local plan = { columns = columns, target = values.table_name(target), updates = false, fragments = {}, texts = {} }
  local returning = given.returning == "*" and "*" or given.returning and quoted(names_in(given.returning, "returning"))
  local list = columns[1] and (" (%s)%s"):format(quoted(columns), given.overriding and " OVERRIDING SYSTEM VALUE" or "")
  plan.head = ("INSERT INTO %s%s "):format(plan.target, list or "")
  plan.tail = on_conflict(plan, given) .. (returning and " RETURNING " .. returning or "")
  return plan
end

local function values_list(width, count)
  return width == 0 and "DEFAULT VALUES" or "VALUES " .. ("(" .. ("?"):rep(width, ", ") .. ")"):rep(count, ", ")
end

---@param plan pgev.insert.Plan
---@param part pgev.insert.Part
---@return boolean
function statement.rows_have_subquery(plan, part)
  return part.has_fragments and has_subquery(part.chunk:bind(values_list(#plan.columns, part.count), 0, part.count))
end

---The statement for count rows of a chunk. With no columns, count is 1.
---@param plan pgev.insert.Plan
---@param chunk pgev.insert.Chunk
---@param skipped integer
---@param count integer
---@return pgev.Fragment
---@return boolean has_fragments Among those rows' values.
function statement.for_rows(plan, chunk, skipped, count)
  local text, nests = plan.texts[count], plan.fragments[1] ~= nil
  if not text then
    local list = values_list(#plan.columns, count)
    text = nests and list or plan.head .. list .. plan.tail -- SQL that does not nest is sent as it is
    plan.texts[count] = text
  end
  local query, has_fragments = chunk:bind(text, skipped, count)
  if nests then
    query = core.sql(plan.head .. "?" .. plan.tail, { query, table.unpack(plan.fragments) })
  end
  return query, has_fragments
end

return statement
