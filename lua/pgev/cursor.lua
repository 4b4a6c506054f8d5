-- Reads a result a part at a time, through a cursor on the server.
local core = require "pgev.core"
local errors = require "pgev.errors"
local options = require "pgev.options"
local scope = require "pgev.scope"

---@class pgev.CursorOptions: pgev.CallOptions
---@field idle_ms? number On a pool: it is closed after this long with no fetch.

---@class pgev.Cursor
---@field package lease userdata
---@field package own boolean The lease is a transaction made for this cursor.
---@field package name string
---@field package options pgev.CallOptions
---@field package buffer table[] What rows() has fetched.
---@field package taken integer How much of that it has given.
---@field package stride integer How many it fetches next.
---@field package ended boolean?
---@field package failure pgev.Error?
---@field package names string[]?
local Cursor = {}
Cursor.__index = Cursor
Cursor.__name = "pgev.cursor"

local cursor = {}

local FETCH_ROWS, MOST_ROWS = 1000, 0x7fffffff
local FIRST_STRIDE, LONGEST_STRIDE, STRIDE_BYTES = 4, 2048, 1 << 20
local IDLE_MS = 600000

local function declare(self, query, prefix)
  local ok, err = core.execute(self.lease, query, nil, self.options)
  if not ok and err.position then
    err.position = math.max(err.position - #prefix, 1)
  end
  return ok, err
end

local function declare_in_own_transaction(self, db, query, prefix, given)
  given.shared, given.idle_ms = true, given.idle_ms or IDLE_MS
  local ok, lease = core.begin(db, given)
  if not ok then
    return false, lease
  end
  local guard <close> = setmetatable({ lease = lease }, scope.Guard)
  self.lease = lease
  local declared, err = declare(self, query, prefix)
  guard.lease = not declared and lease
  return declared, err
end

---@param handle pgev.Self
---@param sql string|pgev.Fragment
---@param params table?
---@param given pgev.CursorOptions?
---@return boolean ok
---@return pgev.Cursor|pgev.Error
function cursor.open(handle, sql, params, given)
  local level = scope.current(handle)
  given = options.check(given, "cursor")
  local name = "pgev_cursor"
  if level.leased then
    level.root.cursors = (level.root.cursors or 0) + 1
    name = "pgev_cursor_" .. level.root.cursors
  end
  local holds = level.leased and level.depth == 0
  local prefix = ("DECLARE %s NO SCROLL CURSOR %sFOR "):format(name, holds and "WITH HOLD " or "")
  -- A fragment holds a copy of the parameters, through the wait for a connection.
  local query = type(sql) == "string" and core.sql(prefix .. sql, params)
    or core.sql(prefix .. "?", { core.sql(sql, params) })
  local self = setmetatable({
    lease = level.handle,
    own = not level.leased,
    name = name,
    options = options.pick(given, "call"),
    buffer = {},
    taken = 0,
    stride = FIRST_STRIDE,
  }, Cursor)
  local ok, err
  if self.own then
    ok, err = declare_in_own_transaction(self, handle, query, prefix, given)
  else
    ok, err = declare(self, query, prefix)
  end
  return ok, ok and self or err
end

local function stop(self, failure)
  self.failure = self.failure or failure
  if self.own then
    core.release(self.lease)
  end
  return false, self.failure
end

-- Frees the server's side as soon as the last row has come.
local function finish(self)
  self.ended = true
  if self.own then
    return core.commit(self.lease)
  end
  return core.execute(self.lease, "CLOSE " .. self.name)
end

-- It grows from a few rows, since they may be wide. Powers of two keep the distinct FETCH texts few.
local function next_stride(rows, bytes)
  local most = math.min(LONGEST_STRIDE, rows * 16, STRIDE_BYTES * rows / math.max(bytes, 1))
  return 1 << math.max(math.floor(math.log(most, 2)), 0)
end

local function fetch_from_server(self, count)
  local sql = ("FETCH %d FROM %s"):format(count, self.name)
  local ok, rows, bytes, names = core.fetch(self.lease, sql, nil, self.options)
  if not ok then
    return stop(self, rows)
  end
  self.stride = #rows > 0 and next_stride(#rows, bytes) or self.stride
  self.names = names
  if #rows < count and not self.ended then
    local finished, err = finish(self)
    if not finished then
      return stop(self, err)
    end
  end
  return true, rows
end

---The next rows: up to count, by default 1000, and none at the end.
---@param count integer?
---@return boolean ok
---@return table[]|pgev.Error
---@return string[]? names With `positional` or `names`.
function Cursor:fetch(count)
  count = math.min(errors.check_count(count, "fetch's argument") or FETCH_ROWS, MOST_ROWS)
  if self.failure then
    return false, self.failure
  end
  local held = math.min(#self.buffer - self.taken, count)
  local rows = table.move(self.buffer, self.taken + 1, self.taken + held, 1, setmetatable({}, core.Array))
  self.taken = self.taken + held
  if held < count and not self.ended then
    local ok, more = fetch_from_server(self, count - held)
    if not ok then
      return false, more
    end
    rows = held == 0 and more or table.move(more, 1, #more, held + 1, rows)
  end
  if self.names then
    return true, rows, self.names
  end
  return true, rows
end

local function next_row(self)
  local taken = self.taken + 1
  local row = self.buffer[taken]
  if not row then
    local ok, rows = self:fetch(self.stride)
    if not ok then
      error(rows)
    end
    self.buffer, taken, row = rows, math.min(#rows, 1), rows[1]
  end
  self.taken = taken
  return row
end

---Iterates over the rows, and raises on a failure. A `break` leaves the cursor open: Lua 5.4.4
---miscompiles one that must close the loop's own value.
---@return fun(): table?
function Cursor:rows()
  return function()
    return next_row(self)
  end
end

---Gives the connection back, or closes the cursor in its transaction. It can be repeated.
---@return true
function Cursor:close()
  local open = not (self.ended or self.failure)
  self.buffer, self.taken = {}, 0
  stop(self, errors.new("closed", "the cursor is closed"))
  -- Where this cannot wait, the end of the lease closes it.
  if open and not self.own and core.is_open(self.lease) and not core.first_error(self.lease) then
    pcall(finish, self)
  end
  return true
end

errors.expose(Cursor)
Cursor.__close = Cursor.close

return cursor
