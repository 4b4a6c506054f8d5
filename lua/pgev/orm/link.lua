-- Where result sets and rows send their statements, and what makes a plain table a row.
local pg = require "pgev"

---@alias pgev.orm.Executor pgev.Pool|pgev.Transaction|pgev.Connection
---@alias pgev.orm.Job fun(executor: pgev.orm.Executor): boolean, any

---A row's metatable. A row's own fields are its columns and relations, and nothing else.
---@class pgev.orm.RowClass
---@field source pgev.orm.Source
---@field link pgev.orm.Link
---@field stored boolean

---@class pgev.orm.Link
---@field executor pgev.orm.Executor
---@field pool pgev.Pool the schema's
---@field committed? boolean
---@field package classes table<boolean, table<pgev.orm.Source, pgev.orm.RowClass>>
local Link = {}
Link.__index = Link

local ROW = "pgev.orm.row"
local CACHED, REPLANNED = { names = true }, { names = true, prepare = false }

---@param executor pgev.orm.Executor
---@param pool? pgev.Pool
---@return pgev.orm.Link
function Link.new(executor, pool)
  if not ((type(executor) == "table" or type(executor) == "userdata") and executor.query) then
    pg.misuse("expected a pool, a transaction or a connection, got " .. tostring(executor))
  end
  local classes = { [true] = {}, [false] = {} }
  return setmetatable({ executor = executor, pool = pool or executor, classes = classes }, Link)
end

---Gives a link to another executor. Its rows pass to the pool once their transaction commits.
---@param executor pgev.orm.Executor
---@return pgev.orm.Link
function Link:to(executor)
  if executor == self.executor then
    return self
  end
  local link = Link.new(executor, self.pool)
  -- At level 0 it is another pool's transaction, whose rows are not in this pool's database.
  if link:in_transaction() and self.pool:transaction_level() > 0 then
    executor:after_commit(function()
      link.committed = true
    end)
  end
  return link
end

---@return boolean
function Link:in_transaction()
  return self.executor.after_commit ~= nil
end

---@return pgev.orm.Link
function Link:for_rows()
  return self.committed and Link.new(self.pool) or self
end

---@param source pgev.orm.Source
---@param stored boolean
---@return pgev.orm.RowClass
function Link:class(source, stored)
  local classes = self.classes[stored]
  classes[source] = classes[source]
    or { __name = ROW, __index = source.row_methods, source = source, link = self, stored = stored }
  return classes[source]
end

---@param value any
---@return pgev.orm.RowClass? class nil if value is not a row
function Link.class_of(value)
  local class = getmetatable(value)
  return type(class) == "table" and class.__name == ROW and class or nil
end

---Runs a statement that gives rows of source, as plain tables, and their column names.
---@param executor pgev.orm.Executor
---@param source pgev.orm.Source
---@param text string
---@param params any[]
---@param replan? boolean whether to plan it afresh, for these parameters
---@return boolean ok, any rows_or_error, string[]? names
function Link.fetch(executor, source, text, params, replan)
  local ok, rows, names = executor:query(text, params, replan and REPLANNED or CACHED)
  for _, name in ipairs(names or {}) do
    if source.relations[name] then
      pg.misuse(("the relation %s.%s has a column's name; rename it"):format(source.name, name))
    end
    -- Or a NULL, being an absent key, would read as the method of that name.
    source.row_methods[name] = nil
  end
  return ok, rows, names
end

---Adds a method and its `_async` twin for each plan. A plan checks its arguments, copies those
---that are needed after the first wait, and gives the job that does the rest and its executor.
---@param class table
---@param plans table<string, fun(...): pgev.orm.Job, pgev.orm.Executor>
---@param checked fun(self: any): table gives self, or raises
function Link.add_methods(class, plans, checked)
  for name, plan in pairs(plans) do
    class[name] = function(self, ...)
      local job, executor = plan(checked(self), ...)
      return job(executor)
    end
    class[name .. "_async"] = function(self, ...)
      local job, executor = plan(checked(self), ...)
      return executor:async(job, executor)
    end
  end
end

return Link
