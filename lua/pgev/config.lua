-- Splits a pool's config into the text that the engine reads and the functions that it calls.
local core = require "pgev.core"
local errors = require "pgev.errors"
local task = require "pgev.task"
local values = require "pgev.values"

local config = {}

---@class pgev.QueryReport
---@field sql string
---@field ms number
---@field wait_ms number
---@field ok boolean
---@field code string?
---@field sqlstate string?
---@field where string? The file and line of the call.
---@field rows integer Returned or changed.
---@field tag any The call's, or its transaction's.

---libpq's keywords, up to version 18. The pool passes on any that its libpq knows.
---@class pgev.LibpqConfig
---@field application_name? string
---@field channel_binding? string
---@field client_encoding? string
---@field connect_timeout? integer|string
---@field dbname? string
---@field fallback_application_name? string
---@field gssdelegation? integer|string
---@field gssencmode? string
---@field gsslib? string
---@field hostaddr? string
---@field keepalives? integer|string
---@field keepalives_count? integer|string
---@field keepalives_idle? integer|string
---@field keepalives_interval? integer|string
---@field krbsrvname? string
---@field load_balance_hosts? string
---@field max_protocol_version? string
---@field min_protocol_version? string
---@field oauth_client_id? string
---@field oauth_client_secret? string
---@field oauth_issuer? string
---@field oauth_scope? string
---@field options? string
---@field passfile? string
---@field require_auth? string
---@field requirepeer? string
---@field scram_client_key? string
---@field scram_server_key? string
---@field service? string
---@field ssl_max_protocol_version? string
---@field ssl_min_protocol_version? string
---@field sslcert? string
---@field sslcertmode? string
---@field sslcompression? integer|string
---@field sslcrl? string
---@field sslcrldir? string
---@field sslkey? string
---@field sslkeylogfile? string
---@field sslmode? string
---@field sslnegotiation? string
---@field sslpassword? string
---@field sslrootcert? string
---@field sslsni? integer|string
---@field target_session_attrs? string
---@field tcp_user_timeout? integer|string

---@class pgev.Config: pgev.LibpqConfig
---@field url? string
---@field host? string
---@field port? integer|string
---@field database? string
---@field username? string
---@field user? string
---@field password? string|fun(): string A function is asked at each connect, and may yield.
---@field name? string
---@field pool_size? integer
---@field min_size? integer
---@field slow_query_ms? integer
---@field connect_timeout_ms? integer
---@field query_timeout_ms? integer
---@field call_timeout_ms? integer
---@field acquire_timeout_ms? integer
---@field idle_timeout_ms? integer
---@field max_lifetime_ms? integer
---@field async? boolean|"immediate"
---@field pipeline? boolean
---@field group_commit? boolean
---@field statement_cache_size? integer
---@field pooler? boolean|"auto"
---@field listen_url? string
---@field dns_servers? string
---@field settings? pgev.Settings
---@field decode? table<string, string|fun(text: string): any>
---@field encode? table<string, fun(value: any): string>
---@field max_pending? integer
---@field max_result_bytes? integer
---@field log? fun(level: string, message: string)
---@field on_notice? fun(notice: { severity: string, message: string, sqlstate: string?, [string]: any })
---@field on_query? fun(report: pgev.QueryReport)
---@field [string] pgev.NoSuchOption

local function as_text(key, value)
  local kind = type(value)
  if kind ~= "string" and kind ~= "number" and (kind ~= "boolean" or key == "password") then
    core.misuse(("pg.pool: config key '%s' cannot be a %s"):format(key, kind))
  end
  -- JSON's numbers are exact, and free of the locale.
  local text = kind == "number" and core.json_encode(math.tointeger(value) or value) or tostring(value)
  if text:find "\0" or key:find "\0" then
    core.misuse(("pg.pool: config key '%s' holds a NUL byte"):format(key))
  end
  return text
end

local function check_key(key)
  if type(key) ~= "string" then
    core.misuse(("pg.pool: config keys are strings, and %s is not"):format(tostring(key)))
  end
end

---- Hooks. None of them raises. ----

-- Each takes the user's function, and the table of hooks, whose `db` is the pool.
local wrappers = {}

function wrappers.log(log)
  local busy = false -- a log function that queries may cause another line
  return function(level, message)
    if busy then
      return errors.log(nil, level, message)
    end
    busy = true
    errors.call_logged(nil, "the log function", log, level, message)
    busy = false
  end
end

local Notice = {
  __name = "pgev.notice",
  __concat = core.Error.__concat,
  __tostring = function(notice)
    return notice.severity .. ": " .. notice.message
  end,
}

function wrappers.on_notice(on_notice, hooks)
  return function(severity, notice)
    notice.severity, notice.code, notice.retryable, notice.maybe_applied = severity, nil, nil, nil
    errors.call_logged(hooks.db, "on_notice", on_notice, setmetatable(notice, Notice))
  end
end

function wrappers.on_query(on_query, hooks)
  local busy = false -- its own queries are not reported, or it would never end
  return function(tag, sql, ms, wait_ms, rows, err, where)
    if not busy then
      busy = true
      local report = { sql = tostring(sql), ms = ms, wait_ms = wait_ms, rows = rows, tag = tag, where = where }
      report.ok, report.code, report.sqlstate = not err, err and err.code, err and err.sqlstate
      errors.call_logged(hooks.db, "on_query", on_query, report)
      busy = false
    end
  end
end

function wrappers.password(ask, hooks)
  local function answer(request)
    local ok, password, traceback = errors.try(ask)
    if not ok then
      errors.log(hooks.db, "error", "the password function raised: " .. errors.describe_raise(password, traceback))
    end
    local fits = ok and (math.type(password) == "integer" or type(password) == "string" and not password:find "\0")
    core.give_password(hooks.db, request, fits and tostring(password) or nil)
  end
  -- While a call blocks, no coroutine is resumed. So there the function's own calls block too.
  return function(request, blocking)
    if blocking then
      answer(request)
    else
      task.launch(answer, request)
    end
  end
end

local function add_section(text, hooks, section, entries)
  errors.check(entries, "table", ("pg.pool: config key '%s'"):format(section))
  for name, value in pairs(entries) do
    check_key(name)
    if section == "decode" and type(value) == "function" and name ~= "arrays" and name ~= "json_keys" then
      hooks.decode = hooks.decode or {}
      hooks.decode[name], value = values.decoder(value), "text"
    elseif section == "encode" then
      errors.check(value, "function", ("pg.pool: config key 'encode.%s'"):format(name))
      hooks.encode = hooks.encode or {}
      hooks.encode[name], value = values.encoder(value), "hook"
    end
    local key = section .. "." .. name
    text[key] = as_text(key, value)
  end
end

---@param given pgev.Config|string|nil
---@return table<string, string> text
---@return table hooks
function config.read(given)
  if type(given) ~= "table" then
    errors.check(given, "string?", "pg.pool's argument, if not a table,")
    given = { url = given --[[@as string?]] }
  end
  if type(rawget(given, "pool")) == "function" then
    core.misuse "call pg.pool with a dot, not a colon"
  end
  local text, hooks = {}, {}
  for key, value in pairs(given) do
    check_key(key)
    if key == "settings" or key == "decode" or key == "encode" then
      add_section(text, hooks, key, value)
    elseif wrappers[key] and (key ~= "password" or type(value) == "function") then
      errors.check(value, "function", ("pg.pool: config key '%s'"):format(key))
      hooks[key] = wrappers[key](value, hooks)
    else
      text[key] = as_text(key, value)
    end
  end
  return text, hooks
end

return config
