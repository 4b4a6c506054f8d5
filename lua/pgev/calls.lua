-- The methods that a pool, a connection and a transaction all have.
local copy = require "pgev.copy"
local core = require "pgev.core"
local cursor = require "pgev.cursor"
local errors = require "pgev.errors"
local insert = require "pgev.insert"
local run = require "pgev.future.run"
local scope = require "pgev.scope"
local transaction = require "pgev.transaction"

---@alias pgev.Settings table<string, string|number|boolean>

---@class pgev.CallOptions
---@field timeout_ms? number Replaces both budgets; 0 is none.
---@field positional? boolean Rows are lists, and the column names are a third result.
---@field names? boolean The column names are a third result.
---@field prepare? boolean
---@field pipeline? boolean With false it goes alone, and is never run again.
---@field group_commit? boolean Whether it may share a transaction with other such writes.
---@field order_key? string|integer Calls with equal keys take effect in the order made.
---@field tag? any For on_query and, if a string, the slow log.
---@field settings? pgev.Settings Server settings for this call alone.
---@field [string] pgev.NoSuchOption

---@class pgev.Description
---@field params string[] The name of each one's type.
---@field columns { name: string, type: string }[]

---@class pgev.Affected
---@field affected integer

---@class pgev.BatchResult: pgev.Affected
---@field rows table[]
---@field names string[]?

---@alias pgev.SQL string|pgev.Fragment
---@alias pgev.Statement [pgev.SQL, table?]|pgev.Fragment

---The `self` of a method. An editor cannot tell that after `assert(ok, tx)`, tx is not the error.
---@alias pgev.Self any

---@class pgev.Calls: userdata
local Calls = {
  ---Gives all the rows.
  ---@type fun(self, sql: pgev.SQL, params: table?, options: pgev.CallOptions?): boolean, table[]|pgev.Error, string[]?
  query = core.query,
  ---Gives the first row, or nil.
  ---@type fun(self, sql: pgev.SQL, params: table?, options: pgev.CallOptions?): boolean, table|pgev.Error?, string[]?
  query_one = core.query_one,
  ---@type fun(self, sql: pgev.SQL, params: table?, options: pgev.CallOptions?): boolean, pgev.Affected|pgev.Error
  execute = core.execute,
  ---Runs all of the statements or none.
  ---@type fun(self, statements: pgev.Statement[], options: pgev.CallOptions?): boolean, pgev.BatchResult[]|pgev.Error
  batch = core.batch,
  ---Runs one statement for each table of parameters, all or none.
  ---@type fun(self, sql: pgev.SQL, list: table[], options: pgev.CallOptions?): boolean, pgev.Affected|pgev.Error
  execute_many = core.execute_many,
  ---Sends several statements as they are.
  ---@type fun(self, sql: pgev.SQL, options: pgev.CallOptions?): boolean, pgev.Error?
  script = core.script,
  ---@type fun(self, channel: string, payload: string|integer|nil, options: pgev.CallOptions?): boolean, pgev.Error?
  notify = core.notify,
  ---Gives the types of the statement's parameters and columns, and does not run it.
  ---@type fun(self, sql: pgev.SQL, options: pgev.CallOptions?): boolean, pgev.Description|pgev.Error
  describe = core.describe,

  ---Sleeps the way that its calls wait: by suspending, or by blocking without running any loop.
  ---@type fun(self, ms: number)
  pause = core.pause,

  insert = insert.rows,
  cursor = cursor.open,
  copy_rows = copy.rows,
  copy_from = copy.from,
  copy_to = copy.to,
  transaction = transaction.run,
  begin = transaction.begin,
  ---The calling coroutine's depth of transactions on this pool.
  ---@type fun(self): integer
  transaction_level = core.transaction_level,
  _settings = scope.settings, -- for pgev.orm, whose handle may be behind a proxy

  async = run.async_on,
  ---@type fun(self, sql: pgev.SQL, params: table?, options: pgev.CallOptions?): pgev.Future
  query_async = run.twin(core.query, true),
  ---@type fun(self, sql: pgev.SQL, params: table?, options: pgev.CallOptions?): pgev.Future
  query_one_async = run.twin(core.query_one, true),
  ---@type fun(self, sql: pgev.SQL, params: table?, options: pgev.CallOptions?): pgev.Future
  execute_async = run.twin(core.execute, true),
  ---@type fun(self, statements: pgev.Statement[], options: pgev.CallOptions?): pgev.Future
  batch_async = run.twin(core.batch, true),
  ---@type fun(self, sql: string, options: pgev.CallOptions?): pgev.Future
  describe_async = run.twin(core.describe, true),
  ---@type fun(self, target: pgev.TableName, rows: table[], options: pgev.InsertOptions?): pgev.Future
  insert_async = run.twin(insert.rows, false),
  ---@type fun(self, fn: function, options: pgev.TransactionOptions?): pgev.Future
  transaction_async = run.twin(transaction.run, false),
}

---@class pgev.Connection: pgev.Calls
local Connection = {}

---@class pgev.Transaction: pgev.Calls
local Transaction = {
  commit = transaction.commit,
  rollback = transaction.rollback,
  after_commit = transaction.after_commit,
}

---Gives a kind of userdata the common methods, and its own.
---@param metatable table
---@param name string
---@param methods table
local function furnish(metatable, name, methods)
  for key, method in pairs(Calls) do
    methods[key] = method
  end
  errors.expose(methods)
  metatable.__name, metatable.__index = name, methods
end

furnish(core.Connection, "pgev.connection", Connection)
furnish(core.Transaction, "pgev.transaction", Transaction)

return { furnish = furnish }
