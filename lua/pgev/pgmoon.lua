-- pgmoon's interface on pgev's engine, for nginx and plain LuaJIT. See docs/nginx.md.
local Session = require "pgev.pgmoon.session"
local core = require "pgev.pgmoon.core"
local errors = require "pgev.pgmoon.errors"
local pools = require "pgev.pgmoon.pools"
local statements = require "pgev.pgmoon.statements"
local values = require "pgev.pgmoon.values"

---@class pgev.pgmoon.Postgres
---@field config table
---@field convert_null boolean?
---@field busy boolean
---@field last_error table? the latest failure, with pgev's `code`, `sqlstate`, `retryable` and `maybe_applied`
---@field package session pgev.pgmoon.Session?
---@field package phase string? in which it connected, if its calls block
---@field package timeout_ms number?
local Postgres = { NULL = values.NULL, PG_TYPES = {}, type_deserializers = values.deserializers }
Postgres.__index = Postgres

-- No request is being served in these, so blocking delays nobody.
local BLOCKING_PHASES = { init = true, init_worker = true, exit_worker = true }
local UNYIELDING_PHASES = {
  set = true, header_filter = true, body_filter = true, log = true, balancer = true, ssl_session_store = true,
}
local IDLE_MS, NOTIFICATION_WAIT_MS = 5000, 60000
local MOST_KEPT_BYTES = 256 * 1024

local function current_phase()
  return ngx and ngx.get_phase() or "init"
end

local function fail(self, err)
  self.last_error = err
  return nil, errors.text(err)
end

-- ---- Connecting ----

-- The session, unless another request or an earlier phase made it.
local function own_session(self)
  local session = self.session
  if not (session and session.client:is_usable()) or self.phase and self.phase ~= current_phase() then
    return nil
  elseif self.busy then
    error("pgmoon: connection is busy", 3)
  end
  return session
end

local function apply_timeout(self, session)
  local config = self.config
  local has_no_limit = session.blocks and not (config.query_timeout_ms or config.call_timeout_ms)
  session.client:set_timeout(self.timeout_ms or has_no_limit and math.huge or 0)
end

local function reach_server(self, session)
  if session.blocks then
    local err = session:hold()
    return err and err.code ~= "misuse" and err -- a pooler gives no session, but has been reached
  elseif session.pool.handle:size() == 0 then
    local rows, err = session:fetch(self, "SELECT 1")
    return not rows and err
  end
end

---@return true?
---@return string? err
function Postgres:connect()
  local phase, config = current_phase(), self.config
  if UNYIELDING_PHASES[phase] then
    error(("API disabled in the context of %s_by_lua*"):format(phase), 2)
  elseif ngx and ngx.config.subsystem ~= "http" and not BLOCKING_PHASES[phase] then
    error("pgev.pgmoon runs in nginx's http block, not in " .. ngx.config.subsystem, 2)
  end
  self:disconnect()
  local blocks = BLOCKING_PHASES[phase] or false
  local idle_ms = tonumber(config.idle_ms or IDLE_MS)
  local pool, fault = (blocks and pools.private or pools.shared)(config)
  if not pool or not (idle_ms and idle_ms >= 0) then
    return fail(self, errors.refusal(fault or "config key 'idle_ms' must be a number from 0"))
  end
  local session = Session.new(pool, blocks, (blocks or idle_ms == 0) and math.huge or idle_ms)
  if blocks or self.timeout_ms then
    apply_timeout(self, session)
  end
  local err = reach_server(self, session)
  if err then
    session:close()
    self.last_error = err
    return nil, err.code == "timeout" and "timeout" or errors.text(err)
  end
  self.session, self.phase, self.busy = session, blocks and phase or nil, false
  return true
end

---Rolls back and resets whatever the object holds.
---@return 1?
---@return string? err
function Postgres:disconnect()
  local session = own_session(self)
  if not session then
    return nil, "closed"
  end
  self.session = nil
  session:close()
  return 1
end

Postgres.keepalive = Postgres.disconnect

---@param ms number? 0 or nil is the default
function Postgres:settimeout(ms)
  if ms ~= nil and (tonumber(ms) or -1) < 0 then
    error("bad timeout value", 2)
  end
  self.timeout_ms = ms and tonumber(ms) > 0 and tonumber(ms) or nil
  if self.session and self.session.client:is_usable() then
    apply_timeout(self, self.session)
  end
end

-- ---- Queries ----

-- SQL with parameters comes again and again.
local split_before, bytes_kept = {}, 0

local function split_and_keep(sql)
  if bytes_kept > MOST_KEPT_BYTES then
    split_before, bytes_kept = {}, 0
  end
  split_before[sql], bytes_kept = statements.split(sql), bytes_kept + #sql
  return split_before[sql]
end

-- Once nothing is in flight, since a user's function may raise.
local function run_deserializers(self, raw_results)
  for _, each in ipairs(raw_results) do
    values.deserialize(self, each[1], each[2], each[3])
  end
end

local function run_one(self, session, statement, params, oids)
  local raw_results = next(self.PG_TYPES) and {}
  self.busy = true
  local result, err = session:run(self, statement, params, oids, raw_results)
  self.busy = false
  if err then
    return nil, select(2, fail(self, err)), nil, 0
  elseif raw_results then
    run_deserializers(self, raw_results)
  end
  return result, 1
end

local function has_nul(sql)
  if type(sql) ~= "string" then
    error("the query must be a string, not " .. type(sql), 3)
  end
  return sql:find("\0", 1, true)
end

---@param sql string one statement or several
---@return any result or, for several, a list of them; nil after a failure
---@return integer|string count of statements, or the error
---@return any? partial the results before the failure
---@return integer? count of those
function Postgres:simple_query(sql)
  local session = own_session(self)
  if has_nul(sql) then
    return fail(self, errors.refusal "invalid null byte in query")
  elseif not session then
    return fail(self, errors.new("closed", "the object is not connected"))
  end
  local list = statements.split(sql)
  if #list == 0 then
    return nil, 0
  elseif #list == 1 then
    return run_one(self, session, list[1])
  end
  local raw_results = {}
  self.busy = true
  local results, err = session:run_all(self, list, raw_results)
  self.busy = false
  run_deserializers(self, raw_results)
  if err then
    return nil, select(2, fail(self, err)), results[2] and results or results[1], #results
  end
  return results, #results
end

local function why_unfit(list, given)
  if #list ~= 1 then
    return list[2] and "cannot insert multiple commands into a prepared statement" or "the query is empty"
  elseif given < list[1].parameters then
    return ('bind message supplies %d parameters, but prepared statement "" requires %d'):format(given,
      list[1].parameters)
  end
end

---@param sql string one statement, with $1, $2 and so on
---@param ... any
---@return any result nil after a failure
---@return integer|string count 1, or the error
---@return any ...
function Postgres:extended_query(sql, ...)
  local session, list = own_session(self), split_before[sql]
  if not list and has_nul(sql) then
    return fail(self, errors.refusal "invalid null byte in query")
  elseif not session then
    return fail(self, errors.new("closed", "the object is not connected"))
  end
  list = list or split_and_keep(sql)
  local params = { ... }
  local fault = why_unfit(list, select("#", ...))
  if fault then
    return fail(self, session:abort(errors.refusal("ERROR: " .. fault)))
  end
  local oids, unfit = values.prepare(self, params, list[1])
  if unfit then
    return fail(self, session:abort(errors.refusal(unfit)))
  end
  return run_one(self, session, list[1], params, oids)
end

---@param sql string
---@param ... any parameters
---@return any ... as from `simple_query`
function Postgres:query(sql, ...)
  if select("#", ...) == 0 then
    return self:simple_query(sql)
  end
  return self:extended_query(sql, ...)
end

---@return { operation: string, channel: string, payload: string, pid: integer }?
---@return string? err
function Postgres:wait_for_notification()
  local session = own_session(self)
  if not session then
    return fail(self, errors.new("closed", "the object is not connected"))
  end
  self.busy = true
  local found, err = session:next_notification(self.timeout_ms or session.blocks and math.huge or NOTIFICATION_WAIT_MS)
  self.busy = false
  if not found then
    return fail(self, err)
  end
  return found
end

-- ---- Values ----

local function own_copy(self, name)
  if not rawget(self, name) then
    local copy = {}
    for key, value in pairs(self[name]) do
      copy[key] = value
    end
    self[name] = copy
  end
  return self[name]
end

---@param oid integer
---@param name string of this deserializer, or of an earlier one
---@param deserializer (fun(pg: pgev.pgmoon.Postgres, text: string, name: string): any)?
function Postgres:set_type_deserializer(oid, name, deserializer)
  own_copy(self, "PG_TYPES")[tonumber(oid) or error("the OID must be a number", 2)] = name
  if deserializer then
    own_copy(self, "type_deserializers")[name] = deserializer
  end
end

function Postgres:setup_hstore()
  local rows = assert(self:query "SELECT oid FROM pg_catalog.pg_type WHERE typname = 'hstore'")
  self:set_type_deserializer(assert(rows[1], "hstore oid not found").oid, "hstore")
end

---@param value any
---@return string
function Postgres:escape_literal(value)
  return (values.literal(value, (self or Postgres).NULL))
end

---@param name string
---@return string
function Postgres:escape_identifier(name)
  return '"' .. tostring(name):gsub('"', '""') .. '"'
end

---@param bytes string
---@return string
function Postgres:encode_bytea(bytes)
  return "E'\\\\x" .. values.hex(bytes) .. "'"
end

---@param text string in the hex format
---@return string
function Postgres:decode_bytea(text)
  return values.bytes(text)
end

function Postgres:__tostring()
  return ("<Postgres socket: %p>"):format(self)
end

-- pgmoon's is a MoonScript class: it is called to make an object, and has the methods too.
local class = setmetatable({ __base = Postgres, __name = "Postgres" }, {
  __index = Postgres,
  __newindex = Postgres,
  __call = function(_, config)
    config = config or {}
    return setmetatable({ config = config, convert_null = config.convert_null, busy = false }, Postgres)
  end,
})

return { Postgres = class, new = class, VERSION = core.version }
