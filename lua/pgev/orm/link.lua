-- Where result sets and rows send their statements, and what makes a plain table a row.
local pg = require "pgev"
local documents = require "pgev.documents"
local options = require "pgev.options"
local run = require "pgev.future.run"
local tables = require "pgev.orm.tables"

---@alias pgev.orm.Executor pgev.Pool|pgev.Transaction|pgev.Connection
---@alias pgev.orm.Job fun(): boolean, any

---A row's metatable. A row's own fields are its columns and relations, and nothing else.
---@class pgev.orm.RowClass
---@field source pgev.orm.Source
---@field link pgev.orm.Link
---@field stored boolean

---@class pgev.orm.Link
---@field executor pgev.orm.Executor
---@field pool pgev.Pool the schema's
---@field options table those of the driver's that its result set was given
---@field package fetching table the same, for statements that give rows
---@field package outcome? { committed: boolean, settings: pgev.Settings? } of its transaction
---@field package classes table<boolean, table<pgev.orm.Source, pgev.orm.RowClass>>
local Link = {}
Link.__index = Link

local ROW = tables.ROW
local NO_OPTIONS, FETCHING = {}, { names = true }
-- The loop has a turn after each so many rows.
local SLICE = 4096

---@param executor pgev.orm.Executor
---@param pool? pgev.Pool
---@return pgev.orm.Link
function Link.new(executor, pool)
  if not ((type(executor) == "table" or type(executor) == "userdata") and executor.query) then
    pg.misuse("expected a pool, a transaction or a connection, got " .. tostring(executor))
  end
  local link = { executor = executor, pool = pool or executor, options = NO_OPTIONS, fetching = FETCHING }
  link.classes = { [true] = {}, [false] = {} }
  return setmetatable(link, Link)
end

local function redirect(from, executor)
  local link = Link.new(executor, from.pool)
  link.options, link.fetching = from.options, from.fetching
  return link
end

---Checks options, and lays them over those of its own that taker takes.
---@param given table?
---@param taker pgev.OptionTaker
---@return table
function Link:options_with(given, taker)
  local checked = options.check(given, taker)
  checked.settings = options.merge_settings(self.options.settings, checked.settings)
  return tables.copy(checked, options.pick(self.options, taker))
end

local function settings_of(executor)
  return executor._settings and executor:_settings()
end

-- Without its role or its tenant, a statement could reach every tenant's rows.
local function refuse_to_lose(held, offered, own)
  local kept = options.merge_settings(offered or NO_OPTIONS, own or NO_OPTIONS) --[[@as table]]
  for name in pairs(held) do
    if kept[name:lower()] == nil then
      pg.misuse(("this row or result set has the setting '%s', and would lose it on a pool, a view, a transaction "
        .. "or a connection that lacks it: begin the transaction on the view"):format(name))
    end
  end
end

---Gives the same link, with these options added to its own.
---@param given table
---@return pgev.orm.Link
function Link:with(given)
  local link = redirect(self, self.executor)
  link.options = self:options_with(given, "result set")
  link.fetching, link.outcome = tables.copy(FETCHING, tables.copy(link.options)), self.outcome
  return link
end

---Gives a link to another executor. Its rows pass to the pool once their transaction commits,
---and keep that transaction's settings.
---@param executor pgev.orm.Executor
---@return pgev.orm.Link
function Link:to(executor)
  if executor == self.executor then
    return self
  end
  local link, settings = redirect(self, executor), settings_of(executor)
  local held = settings_of(self.executor)
  if held then
    refuse_to_lose(held, settings, self.options.settings)
  end
  -- At level 0 it is another pool's transaction, whose rows are not in this pool's database.
  if link:in_transaction() and self.pool:transaction_level() > 0 then
    link.outcome = { committed = false, settings = settings }
    executor:after_commit(function()
      link.outcome.committed = true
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
  local outcome = self.outcome
  if not (outcome and outcome.committed) then
    return self
  end
  return redirect(self, outcome.settings and self.pool:with { settings = outcome.settings } or self.pool)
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

---Lets the loop turn now and then, in work on many rows.
---@param count integer how many are done
function Link:rest(count)
  if count % SLICE == 0 then
    self.executor:pause(0)
  end
end

---Learns what the rows of source that a statement gave, and their column names, show.
---@param source pgev.orm.Source
---@param rows table[]
---@param names string[]
function Link:inspect(source, rows, names)
  for _, name in ipairs(names) do
    if source.relations[name] then
      pg.misuse(("the relation %s.%s has a column's name; rename it"):format(source.name, name))
    end
    -- Or a NULL, being an absent key, would read as the method of that name.
    source.row_methods[name] = nil
  end
  local marks = getmetatable(names)
  for i = 1, marks and #rows or 0 do
    documents.note(rows[i], marks.json)
    self:rest(i)
  end
end

---Runs a statement that gives rows of source, as plain tables, and their column names.
---@param source pgev.orm.Source
---@param text string
---@param params any[]
---@param replan? boolean whether to plan it afresh, for these parameters
---@return boolean ok, any rows_or_error, string[]? names
function Link:fetch(source, text, params, replan)
  local given = replan and tables.copy(self.fetching, { prepare = false }) or self.fetching
  local ok, rows, names = self.executor:query(text, params, given)
  if ok then
    self:inspect(source, rows --[[@as table]], names --[[@as table]])
  end
  return ok, rows, names
end

---Runs body in a transaction or a savepoint, with a link to that.
---@param body fun(link: pgev.orm.Link): ...
---@return boolean ok, any error
function Link:atomically(body)
  return self.executor:transaction(function(tx)
    return body(redirect(self, tx))
  end, options.pick(self.options, self.executor:transaction_level() > 0 and "savepoint" or "transaction"))
end

---Adds a method and its `_async` twin for each plan. A plan checks its arguments, copies those
---that are needed after the first wait, and gives the job that does the rest and its executor.
---@param class table
---@param plans table<string, fun(...): pgev.orm.Job, pgev.orm.Executor>
---@param checked fun(self: any): table gives self, or raises
function Link.add_methods(class, plans, checked)
  for name, plan in pairs(plans) do
    class[name] = function(self, ...)
      return plan(checked(self), ...)()
    end
    class[name .. "_async"] = function(self, ...)
      local job, executor = plan(checked(self), ...)
      return executor:async(run.own_job, job)
    end
  end
end

return Link
