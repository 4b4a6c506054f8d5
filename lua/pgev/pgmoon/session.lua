-- A connected object. To its user it is one connection; this decides where each statement really runs.
-- A method that fails gives nil and an error, as a table.
local commands = require "pgev.pgmoon.commands"
local core = require "pgev.pgmoon.core"
local errors = require "pgev.pgmoon.errors"
local new_table = require "table.new"
local statements = require "pgev.pgmoon.statements"
local values = require "pgev.pgmoon.values"

---A transaction or a savepoint. It takes its lease at its first statement.
---@class pgev.pgmoon.Level
---@field name string? of a savepoint
---@field modes string? what followed BEGIN
---@field implicit boolean? it wraps a query of several statements
---@field leased boolean?
---@field failed boolean?
---@field changed_session boolean?
---@field locked_session boolean? of a transaction: it took a session's advisory lock, which no rollback would release

---@class pgev.pgmoon.Session
---@field client any
---@field pool pgev.pgmoon.Pool
---@field levels pgev.pgmoon.Level[] outermost first
---@field blocks boolean
---@field held boolean? it has a connection to itself
---@field broken table? the error of every further statement
local Session = {}
Session.__index = Session

local ABORTED = "current transaction is aborted, commands ignored until end of transaction block"
local STATE_LOST = "the session state that was made in the middle of a transaction ended with it: "
  .. "make it before BEGIN, or use SET LOCAL, ON COMMIT DROP or pg_advisory_xact_lock"
local NO_SEQUENCE = "currval and lastval are forbidden outside a transaction, where objects share connections: "
  .. "use RETURNING"
local NO_SESSION = "behind a pooler, SQL that changes the session is forbidden: use SET LOCAL, or the settings key"
local TYPE_LOOKUP = "SELECT typname, pg_catalog.format_type(oid, -1) AS sql FROM pg_catalog.pg_type WHERE oid = $1"
local COUNTED = { insert = true, update = true, delete = true, merge = true, fetch = true, move = true, copy = true }
local LEAVES_NOTHING = { reset = true, discard = true, deallocate = true }
local LOCAL_SET = { ["local"] = true, transaction = true, constraints = true }

---@param pool pgev.pgmoon.Pool
---@param blocks boolean
---@param idle_ms number
---@return pgev.pgmoon.Session
function Session.new(pool, blocks, idle_ms)
  local client = core.client(pool.handle, idle_ms)
  return setmetatable({ client = client, pool = pool, blocks = blocks, levels = {} }, Session)
end

function Session:close()
  self.client:release()
  if self.blocks then
    self.pool.handle:free()
  end
end

---Makes a failure count against the open transaction or savepoint, as the server would.
---@param err table
---@return table err
function Session:abort(err)
  if self.levels[1] then
    self.levels[#self.levels].failed = true
  end
  return err
end

function Session:has_failed()
  for _, level in ipairs(self.levels) do
    if level.failed then
      return true
    end
  end
  return false
end

-- ---- Leases ----

---@return table? err
function Session:hold()
  self.client:acquire()
  local err = self.client:outcome()
  self.held = not err
  return err and err.code == "misuse" and errors.refusal(NO_SESSION) or err
end

function Session:finish_lease(commits)
  self.client:finish(commits)
  local err = self.client:outcome()
  self.client:drop()
  return err
end

function Session:lease_levels()
  for _, level in ipairs(self.levels) do
    if not level.leased then
      self.client:begin()
      local err = self.client:outcome()
      level.leased = not err
      if not err and level.modes then
        self.client:query("SET TRANSACTION " .. level.modes)
        err = self.client:outcome()
      end
      if err then
        level.failed = true
        return err
      end
    end
  end
end

-- Ends the levels from this one inwards. If a commit fails, the rest are rolled back.
function Session:end_levels(outermost, commits)
  local levels, failure = self.levels, nil
  for i = #levels, outermost, -1 do
    local level = table.remove(levels)
    local err = level.leased and self:finish_lease(commits and not failure)
    failure = failure or commits and err or nil
    if level.locked_session or commits and not failure and level.changed_session then
      if i > 1 then
        levels[i - 1].changed_session = true
      else
        self.broken = errors.refusal(STATE_LOST)
      end
    end
  end
  return failure
end

-- ---- Statements ----

---Whether it needs a connection to itself, and whether it leaves state there.
---@param statement pgev.pgmoon.Statement
---@return boolean?, boolean?
function Session:needs_of(statement)
  if statement.is_plain or commands[statement.verb] or statement.verb == "copy" then
    return false, false
  elseif statement.changes_session then
    return true, true
  elseif statement.needs_session == nil then
    statement.needs_session = self.client:needs_session(statement.text)
  end
  if not statement.needs_session or LEAVES_NOTHING[statement.verb] then
    return statement.needs_session, false
  end
  local words = statements.words(statement)
  local spelled = table.concat(words, " ")
  return true, not (words[1] == "set" and LOCAL_SET[words[2]] or spelled:find " on commit drop"
    or words[1] == "declare" and not spelled:find " with hold ")
end

-- Gives the rows, the count of affected rows, that of columns, and the columns' types if raw_types is given.
function Session:fetch(pg, sql, params, count, raw_types)
  local client, rows = self.client, new_table(1, 0)
  client:query(sql, params, count)
  while true do
    local affected, columns, types = client:read(rows, pg.NULL, pg.convert_null, values.array_metatable(), raw_types)
    if affected then
      return rows, affected, columns, types
    elseif affected == nil then
      return nil, columns
    elseif not self.blocks then
      ngx.sleep(0.001) -- a large result must not hold up the other requests
    end
  end
end

function Session:look_up_type(pg, oid)
  local types = self.pool.types
  if types[oid] == nil then
    local rows, err = self:fetch(pg, TYPE_LOOKUP, { oid }, 1)
    if not rows then
      return nil, err
    end
    types[oid] = rows[1] or false
  end
  return types[oid]
end

-- The engine has no way to declare a parameter's type but the SQL.
function Session:text_with_casts(pg, statement, oids)
  local casts = {}
  for i, oid in pairs(oids) do
    local found, err = self:look_up_type(pg, oid)
    if not found then
      return nil, err or errors.server("42704", ("type with OID %d does not exist"):format(oid))
    end
    casts["$" .. i] = ("($%d::%s)"):format(i, found.sql)
  end
  return statements.rewrite(statement, "^%$%d+", function(placeholder) return casts[placeholder] end)
end

-- From the name of each type that has a deserializer to that of the deserializer.
function Session:raw_types(pg)
  local names = {}
  for oid, name in pairs(pg.PG_TYPES) do
    local found, err = self:look_up_type(pg, oid)
    if err then
      return nil, err
    elseif found then
      names[found.typname] = name
    end
  end
  return names
end

-- The server's command tag decides this for pgmoon, and the engine gives only its count.
local function shape(verb, rows, affected, columns)
  if columns > 0 or rows[1] then
    rows.affected_rows = COUNTED[verb] and rows[1] and affected or nil
    return rows
  end
  return (COUNTED[verb] or affected > 0) and { affected_rows = affected } or true
end

function Session:send(pg, statement, params, oids, raw_results)
  local text, raw_types, err = statement.text, nil, nil
  if oids then
    text, err = self:text_with_casts(pg, statement, oids)
  end
  -- These two may have to come before the transaction's first query.
  if not err and next(pg.PG_TYPES) and statement.verb ~= "set" and statement.verb ~= "lock" then
    raw_types, err = self:raw_types(pg)
  end
  if err then
    return nil, err
  end
  local rows, affected, columns, types = self:fetch(pg, text, params, params and statement.parameters, raw_types)
  if not rows then
    err = affected --[[@as table]]
    if err.code == "misuse" and statement.verb == "copy" then
      return nil, errors.refusal "COPY with STDIN or STDOUT is not supported"
    end
    -- It counts in what was sent.
    err.position = text == statement.source and err.position > 0 and err.position + statement.characters_before or nil
    return nil, err
  elseif types then
    raw_results[#raw_results + 1] = { rows, types, raw_types }
  end
  return shape(statement.verb, rows, affected, columns)
end

function Session:route(pg, statement, params, oids, raw_results)
  local transaction, level = self.levels[1], self.levels[#self.levels]
  local needs_session, leaves_state = self:needs_of(statement)
  local takes_session = not self.held and (leaves_state or needs_session and not transaction)
    and not (transaction and transaction.leased)
  if statement.reads_sequence and not self.held and not transaction then
    return nil, errors.refusal(NO_SEQUENCE)
  end
  local err = takes_session and self:hold() or transaction and self:lease_levels()
  if err then
    return nil, err
  end
  local result
  result, err = self:send(pg, statement, params, oids, raw_results)
  if level then
    if leaves_state and not self.held then
      level.changed_session = true
      transaction.locked_session = transaction.locked_session or statement.source:lower():find "advisory_lock" ~= nil
    end
  elseif self.held and not self.blocks and (takes_session and not (result and leaves_state)
      or result and statement.verb == "discard" and statements.words(statement)[2] == "all") then
    self.held = false
    self:finish_lease(false)
  end
  return result, err
end

---@param pg table the object
---@param statement pgev.pgmoon.Statement
---@param params table?
---@param oids table<integer, integer>?
---@param raw_results table? gets the arguments of values.deserialize for each result that needs it
---@return table|true|nil result
---@return table? err
function Session:run(pg, statement, params, oids, raw_results)
  local command = commands[statement.verb]
  local words = command and statements.words(statement)
  local is_two_phase = words and command == commands.commit and words[2] == "prepared"
  local result, err
  if self.broken then
    err = self.broken
  elseif command ~= commands.commit and self:has_failed() then
    err = errors.server("25P02", ABORTED)
  elseif command and not is_two_phase then
    err = command(self, words)
    result = not err or nil
  else
    result, err = self:route(pg, statement, params, oids, raw_results)
  end
  return result, err and self:abort(err)
end

---As the server runs several statements: in one transaction, unless they begin or end their own.
---@param pg table
---@param list pgev.pgmoon.Statement[]
---@param raw_results table?
---@return table results of those that succeeded
---@return table? err
function Session:run_all(pg, list, raw_results)
  local levels, results, has_committed, err = self.levels, {}, false, nil
  for _, statement in ipairs(list) do
    if not self.held and not (levels[1] and levels[1].leased) and select(2, self:needs_of(statement)) then
      err = self:hold()
      err = err and self:abort(err)
      break
    end
  end
  for i = 1, err and 0 or #list do
    levels[1] = levels[1] or { implicit = true }
    results[i], err = self:run(pg, list[i], nil, nil, raw_results)
    if err then
      break
    end
    has_committed = has_committed or list[i].verb == "commit" or list[i].verb == "end"
  end
  if levels[1] and levels[1].implicit then
    err = self:end_levels(1, not err) or err
  end
  if err and has_committed then
    err.maybe_applied = true
  end
  return results, err
end

---@param timeout_ms number
---@return table? notification
---@return table? err
function Session:next_notification(timeout_ms)
  local deadline = core.now() + timeout_ms
  while true do
    local payload, channel, pid = self.client:take_message()
    local left = deadline - core.now()
    if payload then
      return { operation = "notification", channel = channel, payload = payload, pid = pid }
    elseif payload == false then
      return nil, errors.new("gap", "notifications may be missing: " .. channel)
    elseif left <= 0 then
      return nil, errors.new("timeout", "timed out")
    end
    self.client:await_message(math.min(left, 60000))
    local err = self.client:outcome()
    if err then
      return nil, err
    end
  end
end

return Session
