-- The methods of rows. A row changes only once the server has accepted the whole of a change.
local pg = require "pgev"
local Link = require "pgev.orm.link"
local documents = require "pgev.documents"
local sql = require "pgev.orm.sql"
local tables = require "pgev.orm.tables"
local composed = require("pgev.values").composed

---@class pgev.orm.Row
---@field [string] any
---@field insert fun(self, tx?: pgev.orm.Executor): boolean, pgev.orm.Row|pgev.Error
---@field update fun(self, values: table, tx?: pgev.orm.Executor): boolean, pgev.orm.Row|pgev.Error
---@field delete fun(self, tx?: pgev.orm.Executor): boolean, { affected: integer }|pgev.Error
---@field insert_async fun(self, tx?: pgev.orm.Executor): pgev.Future
---@field update_async fun(self, values: table, tx?: pgev.orm.Executor): pgev.Future
---@field delete_async fun(self, tx?: pgev.orm.Executor): pgev.Future
local Row = {}

local plans = {}

local function checked(row)
  return Link.class_of(row) and row or pg.misuse("call a row's methods with a colon, as in row:delete()")
end

---@return pgev.orm.Source, pgev.orm.Link
local function locate(row, method, stored, executor)
  local class = getmetatable(row)
  if class.stored ~= stored then
    local state = stored and "is not in the database; insert it" or "is in the database already"
    pg.misuse(("cannot %s a row that %s"):format(method, state))
  end
  return class.source, executor ~= nil and class.link:to(executor) or class.link:for_rows()
end

local function key_value(row, column)
  local value = rawget(row, column)
  if value == nil then
    pg.misuse(("the row has no value for its key '%s'; add it to `columns`"):format(column))
  end
  return documents.as_read(row, column, value)
end

local function where_key(row, source, params)
  for _, column in ipairs(source.key or pg.misuse(source.name .. " needs a primary_key")) do
    params[#params + 1] = key_value(row, column)
  end
  return " WHERE " .. source.key_test
end

-- Whether a rule or a trigger may do something though a statement on the table reaches no row.
-- In tgtype, 1 is FOR EACH ROW, 2 is BEFORE and 64 is INSTEAD OF.
local INTERCEPTED = [[
WITH RECURSIVE tree(oid) AS (
  SELECT ?::regclass::oid UNION SELECT inhrelid FROM pg_catalog.pg_inherits, tree WHERE inhparent = tree.oid)
SELECT FROM pg_catalog.pg_class c JOIN tree USING (oid)
WHERE relhasrules OR relkind = 'f' OR EXISTS (
  SELECT FROM pg_catalog.pg_trigger WHERE tgrelid = c.oid AND tgtype & ?::int <> 0 AND tgtype & 67 <> 1)]]
local TRIGGER_EVENTS = { deleted = 8, updated = 16 }

-- The statement has succeeded, so whatever a trigger did in the row's place stands.
local function no_row(link, source, verb)
  local intercepted = true
  if TRIGGER_EVENTS[verb] then
    local params = { composed(source.table), composed(TRIGGER_EVENTS[verb]) }
    local ok, found = link.executor:execute(INTERCEPTED, params, link.options)
    intercepted = not ok or found.affected > 0
  end
  local message = ("no row of %s was %s"):format(source.name, verb)
    .. (intercepted and ", but a trigger or a rule may have acted in its place" or "")
  return false, pg.error("db_query_failed", message, { maybe_applied = intercepted })
end

-- Runs an INSERT or UPDATE of one row, and gives what store_back needs.
local function write(link, source, text, params, verb)
  local ok, rows, names = link:fetch(source, text .. " RETURNING *", params)
  if not ok then
    return false, rows
  elseif #rows == 0 then
    return no_row(link, source, verb)
  end
  return true, { values = rows[1], names = names }
end

local function store_back(row, written)
  for _, name in ipairs(written.names) do
    row[name] = written.values[name]
  end
  documents.pass_on(written.values, row)
end

local function copy_key(from, from_columns, into, into_columns)
  for i, column in ipairs(from_columns) do
    local value = from[column]
    into[into_columns[i]] = value == nil and pg.null or documents.as_read(from, column, value)
  end
end

-- An insert works on a tree of drafts, which are copies of the row and of those nested in it.
local draft_row

local function draft_owner(draft, name, relation, owner, seen, depth)
  local class = Link.class_of(owner)
  if class and class.stored and class.source == relation.target then
    for i, column in ipairs(relation.theirs) do
      draft.values[relation.own[i]] = tables.snapshot(key_value(owner, column))
    end
    draft.related[name] = owner
  else
    draft.owners[name] = draft_row(relation.target, owner, seen, depth)
  end
end

function draft_row(source, given, seen, depth)
  depth = tables.deeper(depth, "related rows")
  local class = Link.class_of(given)
  if class and (class.stored or class.source ~= source or seen[given]) then
    pg.misuse(("a nested row must be a new row of %s, given once"):format(source.name))
  end
  local draft = { source = source, row = class and given or {} }
  draft.values, draft.owners, draft.children, draft.related = {}, {}, {}, {}
  seen[draft.row] = true
  for _, name in ipairs(tables.keys(given, "a row of " .. source.name)) do
    local relation = source.relations[name]
    if not relation then
      pg.ident(name) -- raises now, rather than halfway
      draft.values[name] = tables.snapshot(documents.as_read(given, name, given[name]))
    elseif relation.many then
      draft.children[name] = {}
      for i, child in ipairs(tables.check_list(given[name], name)) do
        draft.children[name][i] = draft_row(relation.target, child, seen, depth)
      end
    else
      draft_owner(draft, name, relation, given[name], seen, depth)
    end
  end
  return draft
end

local function insert_values(link, source, values)
  local columns, params = tables.keys(values, "a row"), {}
  for i, column in ipairs(columns) do
    params[i] = values[column]
  end
  local text = #columns == 0 and "DEFAULT VALUES"
    or ("(%s) VALUES (%s)"):format(sql.names(columns), sql.placeholders(#columns))
  return write(link, source, ("INSERT INTO %s %s"):format(source.table, text), params, "inserted")
end

-- Inserts the row's owners, the row and its children, in that order.
local function insert_draft(link, draft)
  local relations = draft.source.relations
  for name, owner in pairs(draft.owners) do
    local ok, err = insert_draft(link, owner)
    if not ok then
      return false, err
    end
    copy_key(owner.written.values, relations[name].theirs, draft.values, relations[name].own)
  end
  local ok, written = insert_values(link, draft.source, draft.values)
  if not ok then
    return false, written
  end
  draft.written = written
  for name, children in pairs(draft.children) do
    for _, child in ipairs(children) do
      copy_key(written.values, relations[name].own, child.values, relations[name].theirs)
      local inserted, err = insert_draft(link, child)
      if not inserted then
        return false, err
      end
    end
  end
  return true
end

local function store_draft(draft, link)
  local row = tables.copy(draft.related, draft.row)
  store_back(row, draft.written)
  for name, owner in pairs(draft.owners) do
    row[name] = store_draft(owner, link)
  end
  for name, children in pairs(draft.children) do
    row[name] = pg.array({})
    for i, child in ipairs(children) do
      row[name][i] = store_draft(child, link)
    end
  end
  return setmetatable(row, link:class(draft.source, true))
end

function plans.insert(row, tx)
  local source, link = locate(row, "insert", false, tx)
  local draft = draft_row(source, row, {}, 0)
  return function()
    local ok, err
    if next(draft.owners) or next(draft.children) then
      ok, err = link:atomically(function(inner)
        return insert_draft(inner, draft)
      end)
    else
      ok, err = insert_draft(link, draft)
    end
    return ok, ok and store_draft(draft, link) or err
  end, link.executor
end

function plans.update(row, values, tx)
  local source, link = locate(row, "update", true, tx)
  local set, params = sql.assignments(values, row)
  local text = ("UPDATE %s %s%s"):format(source.table, set, where_key(row, source, params))
  return function()
    local ok, written = write(link, source, text, params, "updated")
    if not ok then
      return false, written
    end
    store_back(row, written)
    return true, row
  end, link.executor
end

function plans.delete(row, tx)
  local source, link = locate(row, "delete", true, tx)
  local params = {}
  local text = "DELETE FROM " .. source.table .. where_key(row, source, params)
  return function()
    local ok, result = link.executor:execute(text, params, link.options)
    if ok and result.affected == 0 then
      return no_row(link, source, "deleted")
    end
    return ok, result
  end, link.executor
end

Link.add_methods(Row, plans, checked)

---Gives a deep copy of the columns and related rows, as plain tables.
---@return table
function Row:to_table()
  return tables.plain(checked(self))
end

return { methods = Row, plan_insert = plans.insert }
