-- A result set describes some of a table's rows. It never changes: `search` gives a new one.
local pg = require "pgev"
local Link = require "pgev.orm.link"
local compile = require "pgev.orm.condition"
local documents = require "pgev.documents"
local errors = require "pgev.errors"
local options = require "pgev.options"
local prefetch = require "pgev.orm.prefetch"
local row = require "pgev.orm.row"
local sql = require "pgev.orm.sql"
local tables = require "pgev.orm.tables"
local composed = require("pgev.values").composed

---@alias pgev.orm.Order string|pgev.Fragment|(string|pgev.Fragment)[]

---It also takes the options of a call that are not about its rows.
---@class pgev.orm.Attrs
---@field columns? string|string[]
---@field order_by? pgev.orm.Order as in "gold desc nulls last, nickname"
---@field rows? integer
---@field offset? integer
---@field page? integer from 1; needs rows
---@field prefetch? pgev.orm.Prefetch
---@field for_update? boolean|"skip locked"|"nowait" to read, it needs a transaction
---@field timeout_ms? number for each statement
---@field tag? any
---@field settings? pgev.Settings
---@field pipeline? boolean
---@field group_commit? boolean
---@field order_key? string|integer
---@field [string] pgev.NoSuchOption

---@class pgev.orm.ResultSet
---@field package source pgev.orm.Source
---@field package link pgev.orm.Link
---@field package attrs table checked, with order_by as SQL and prefetch as a tree
---@field package where? string
---@field package params any[]
---@field package blank? boolean whether one of its searches had nothing in it
---@field package emptied? boolean whether one of its conditions was an empty table
---@field package find_sql? string
---@field all fun(self): boolean, pgev.orm.Row[]|pgev.Error
---@field first fun(self): boolean, pgev.orm.Row|pgev.Error|nil
---@field single fun(self): boolean, pgev.orm.Row|pgev.Error|nil
---@field find fun(self, ...: any): boolean, pgev.orm.Row|pgev.Error|nil
---@field count fun(self): boolean, integer|pgev.Error
---@field create fun(self, values: table): boolean, pgev.orm.Row|pgev.Error
---@field create_many fun(self, rows: table[], options?: pgev.InsertOptions): boolean, pgev.Inserted|pgev.Error
---@field update fun(self, values: table): boolean, { affected: integer }|pgev.Error
---@field update_all fun(self, values: table): boolean, { affected: integer }|pgev.Error
---@field delete fun(self): boolean, { affected: integer }|pgev.Error
---@field delete_all fun(self): boolean, { affected: integer }|pgev.Error
---@field all_async fun(self): pgev.Future
---@field first_async fun(self): pgev.Future
---@field single_async fun(self): pgev.Future
---@field find_async fun(self, ...: any): pgev.Future
---@field count_async fun(self): pgev.Future
---@field create_async fun(self, values: table): pgev.Future
---@field create_many_async fun(self, rows: table[], options?: pgev.InsertOptions): pgev.Future
---@field update_async fun(self, values: table): pgev.Future
---@field update_all_async fun(self, values: table): pgev.Future
---@field delete_async fun(self): pgev.Future
---@field delete_all_async fun(self): pgev.Future
local ResultSet = { __name = "pgev.orm.resultset" }
ResultSet.__index = ResultSet

local function whole_number(name, least)
  return function(value)
    local number = math.type(value) and math.tointeger(value)
    if not number or number < least then
      pg.misuse(("%s must be a whole number, %d or more"):format(name, least))
    end
    return number
  end
end

local LOCK, LOCKS = " FOR UPDATE", { ["skip locked"] = " SKIP LOCKED", nowait = " NOWAIT" }

local ATTRS = {
  rows = whole_number("rows", 0),
  offset = whole_number("offset", 0),
  page = whole_number("page", 1),
  order_by = sql.order,
  columns = function(value)
    return sql.columns(value, "columns")
  end,
  prefetch = function(value, rs)
    return prefetch.merge(rs.source, rs.attrs.prefetch, value)
  end,
  for_update = function(value)
    if type(value) == "boolean" then
      return value and LOCK
    end
    local manner = type(value) == "string" and LOCKS[value:lower():gsub("_", " ")]
    return LOCK .. (manner or pg.misuse 'for_update must be a boolean, "skip locked" or "nowait"')
  end,
}

-- The driver's own options are attributes too, and go with each statement.
local KNOWN = tables.copy(options.names["result set"], tables.copy(ATTRS))

local function checked(rs)
  return getmetatable(rs) == ResultSet and rs or pg.misuse("call a result set's methods with a colon, as in rs:all()")
end

local function derive(rs)
  local new = tables.copy(checked(rs))
  new.attrs, new.params, new.find_sql = tables.copy(rs.attrs), tables.copy(rs.params), nil
  return setmetatable(new, ResultSet)
end

local function both(left, right)
  return left and right and left .. " AND " .. right or left or right
end

---Narrows the set. Conditions and prefetches add up; other attributes replace earlier ones.
---@param condition? table|pgev.Fragment
---@param attrs? pgev.orm.Attrs
---@return pgev.orm.ResultSet
function ResultSet:search(condition, attrs)
  local rs = derive(self)
  local where = compile(condition == nil and {} or condition, rs.params)
  rs.where, rs.blank = both(self.where, where), self.blank or not (where or attrs)
  rs.emptied = self.emptied or condition ~= nil and not where
  local passed
  for name, value in pairs(tables.check_map(attrs or {}, "the attributes", KNOWN)) do
    if ATTRS[name] then
      rs.attrs[name] = ATTRS[name](value, self)
    else
      passed = passed or {}
      passed[name] = value
    end
  end
  rs.link = passed and self.link:with(passed) or self.link
  return rs
end

---Gives the same set, with its statements and those of its rows sent through tx.
---@param tx pgev.orm.Executor
---@return pgev.orm.ResultSet
function ResultSet:using(tx)
  local rs = derive(self)
  rs.link = self.link:to(tx)
  return rs
end

---Makes a row that is not in the database until its `insert`.
---@param values table
---@return pgev.orm.Row
function ResultSet:new_result(values)
  local new = tables.copy(tables.check_map(values, "a row of " .. checked(self).source.name))
  return setmetatable(documents.pass_on(values, new), self.link:class(self.source, false))
end

local function where_clause(where)
  return where and " WHERE " .. where or ""
end

local function from(rs, where)
  return " FROM " .. rs.source.table .. where_clause(where)
end

-- Gives LIMIT and OFFSET, for at most cap rows, or "" for all rows.
local function window(rs, params, cap)
  local rows, offset, page = rs.attrs.rows, rs.attrs.offset or 0, rs.attrs.page
  if page and not rows then
    pg.misuse("page needs rows, the size of a page")
  elseif page then
    local fits = rows == 0 or page - 1 <= (math.maxinteger - offset) // rows
    offset = fits and offset + (page - 1) * rows or math.maxinteger
  end
  local text = cap and " LIMIT " .. math.min(cap, rows or cap) or ""
  if rows and not cap then
    text, params[#params + 1] = " LIMIT ?", composed(rows)
  end
  if offset > 0 then
    text, params[#params + 1] = text .. " OFFSET ?", composed(offset)
  end
  return text
end

-- The primary key breaks ties in a window, or pages could overlap.
local function ordered_rows(rs, params, cap)
  local terms = { sql.order_terms(rs.attrs.order_by, params) }
  local limits = window(rs, params, cap)
  terms[#terms + 1] = limits ~= "" and rs.source.key_list or nil
  return from(rs, rs.where) .. (terms[1] and " ORDER BY " .. table.concat(terms, ", ") or "") .. limits
end

-- A prefetch needs the columns that it joins on, whether or not they were asked for.
local function select_list(rs)
  if not rs.attrs.columns then
    return "*"
  end
  local wanted = {}
  local function want(columns)
    for _, column in ipairs(columns) do
      wanted[column] = true
    end
  end
  want(rs.attrs.columns)
  for name in pairs(rs.attrs.prefetch) do
    want(rs.source.relations[name].own)
  end
  return sql.names(tables.keys(wanted, "columns"))
end

local function select_sql(rs, tail)
  if rs.attrs.for_update and not rs.link:in_transaction() then
    pg.misuse("for_update locks nothing outside a transaction; add :using(tx)")
  end
  return "SELECT " .. select_list(rs) .. tail .. (rs.attrs.for_update or "")
end

-- With one, the job gives a row or nil instead of a list, and fails on a second row.
local function plan_select(rs, text, params, one)
  return function()
    local ok, rows = rs.link:fetch(rs.source, text, params)
    if not ok then
      return false, rows
    elseif one and rows[2] then
      return false, pg.error("db_query_failed", "more than one row of " .. rs.source.name .. " matches")
    end
    ok, rows = prefetch.complete(rs.link, rs.source, rows, rs.attrs.prefetch)
    if ok and one then
      return true, rows[1]
    end
    return ok, rows
  end, rs.link.executor
end

local function plan_rows(cap)
  return function(rs)
    local params = tables.copy(rs.params)
    return plan_select(rs, select_sql(rs, ordered_rows(rs, params, cap)), params, cap ~= nil)
  end
end

local plans = { all = plan_rows(nil), first = plan_rows(1), single = plan_rows(2) }

-- The key comes as arguments, as a list, or by name. Its values are never read as operators.
local function bind_key(source, params, ...)
  local key = source.key or pg.misuse(source.name .. " needs a primary_key")
  local given = select("#", ...) == 1 and tables.is_container(...) and ... or { ... }
  local surplus = -#key
  for _ in next, given do
    surplus = surplus + 1
  end
  for i = 1, #key do
    local value = rawget(given, given[1] == nil and key[i] or i)
    if value == nil or value == pg.null or surplus > 0 then
      local advice = "for other columns use search(...):single()"
      pg.misuse(("find takes a value for each of %s, never nil; %s"):format(source.key_list, advice))
    end
    params[#params + 1] = value
  end
  return params
end

function plans.find(rs, ...)
  local count = select("#", ...)
  local last = count > 1 and select(count, ...)
  local after_key = last and (count > #(rs.source.key or {}) or tables.is_container((...)))
  if after_key and tables.is_container(last) and KNOWN[next(last)] then
    return plans.find(rs:search(nil, last), table.unpack({ ... }, 1, count - 1))
  end
  local params = bind_key(rs.source, tables.copy(rs.params), ...)
  rs.find_sql = rs.find_sql or select_sql(rs, from(rs, both(rs.where, rs.source.key_test)))
  return plan_select(rs, rs.find_sql, params, true)
end

function plans.count(rs)
  local params = tables.copy(rs.params)
  local rows = from(rs, rs.where) .. window(rs, params)
  -- With this type and this name, the pool's `decode` does not apply.
  local text = 'SELECT count(*)::text AS "pgev.count" FROM (SELECT 1' .. rows .. ") AS counted"
  return function()
    local ok, result = rs.link.executor:query_one(text, params, rs.link.options)
    return ok, ok and tonumber(result["pgev.count"]) or result
  end, rs.link.executor
end

function plans.create(rs, values)
  return row.plan_insert(rs:new_result(values), rs.link.executor)
end

function plans.create_many(rs, rows, given)
  given = rs.link:options_with(given, "insert")
  local wants_names = given.names
  given.names = true
  local link = given.settings and rs.link:with { settings = given.settings } or rs.link -- for the returned rows
  return function()
    local ok, result = link.executor:insert(rs.source.path, rows, given)
    if ok and result.names then
      link:inspect(rs.source, result.rows, result.names)
      prefetch.complete(link, rs.source, result.rows, {})
      result.names = wants_names and result.names or nil
    end
    return ok, result
  end, rs.link.executor
end

-- UPDATE and DELETE have no LIMIT, SKIP LOCKED or NOWAIT, so for those the rows are picked first.
-- Locking them checks the condition again, against a writer that got there sooner.
local function plan_write(rs, head, head_params)
  local text, params
  local lock = rs.attrs.for_update or LOCK
  if lock == LOCK and window(rs, {}) == "" then
    text = head .. where_clause(rs.where)
    params = table.move(rs.params, 1, #rs.params, #head_params + 1, head_params)
  else
    local key = rs.source.key_list or pg.misuse(rs.source.name .. " needs a primary_key")
    params = tables.copy(rs.params)
    text = ('WITH "pgev.picked" AS (SELECT %s%s%s) '):format(key, ordered_rows(rs, params), lock)
      .. ('%s WHERE (%s) IN (TABLE "pgev.picked")'):format(head, key)
    table.move(head_params, 1, #head_params, #params + 1, params)
  end
  return function()
    return rs.link.executor:execute(text, params, rs.link.options)
  end, rs.link.executor
end

function plans.update_all(rs, values)
  local set, params = sql.assignments(values)
  return plan_write(rs, ("UPDATE %s %s"):format(rs.source.table, set), params)
end

function plans.delete_all(rs)
  return plan_write(rs, "DELETE FROM " .. rs.source.table, {})
end

for name, unguarded in pairs { update = plans.update_all, delete = plans.delete_all } do
  plans[name] = function(rs, ...)
    if rs.blank or rs.emptied or not rs.where then
      local message = "%s after a search with no condition, or an empty one: is a value nil? If not, use %s_all"
      pg.misuse(message:format(name, name))
    end
    return unguarded(rs, ...)
  end
end

-- `{ uid = nil }` is `{}`, and these would give whichever row came first.
for _, name in ipairs { "first", "single", "find" } do
  local unguarded = plans[name] --[[@as function]]
  plans[name] = function(rs, ...)
    if rs.emptied then
      pg.misuse(name .. " after a search with an empty condition: is a value nil? For no condition, pass nil")
    end
    return unguarded(rs, ...)
  end
end

Link.add_methods(ResultSet, plans, checked)
errors.expose(ResultSet)

local resultset = {}

---@param source pgev.orm.Source
---@param link pgev.orm.Link
---@return pgev.orm.ResultSet
function resultset.new(source, link)
  return setmetatable({ source = source, link = link, attrs = { prefetch = {} }, params = {} }, ResultSet)
end

return resultset
