-- Turns pgmoon's config into pgev's keys, and keeps the worker's pools.
local core = require "pgev.pgmoon.core"

local pools = {}

local DEFAULTS = { host = "127.0.0.1", port = "5432", user = "postgres" }
local RENAMED = { pool_name = "name", username = "user", cafile = "sslrootcert", cert = "sslcert", key = "sslkey" }
local NESTED = { settings = true, decode = true }
-- These say nothing about a pool, so objects that differ in them still share one.
local NOT_PASSED = { backlog = true, convert_null = true, idle_ms = true, socket_type = true, timeout = true }
local UNSUPPORTED = { "luasec_opts", "cqueues_openssl_context", "encode", "log", "on_notice", "on_query" }
local SCALAR = { string = true, number = true, boolean = true }
local MOST_CONNECTIONS, UNUSED_POOL_MS = 256, 60000

local function add_tls(keys, config)
  local mode = config.ssl_verify and "verify-ca" or config.ssl_required and "require" or "prefer"
  keys.sslmode = keys.sslmode or config.ssl and mode or nil
  local minor = tostring(config.ssl_version):lower():match "^tlsv1_([23])$"
  if minor then
    keys.ssl_min_protocol_version, keys.ssl_max_protocol_version = "TLSv1." .. minor, "TLSv1." .. minor
  end
end

---@return table<string, string>? keys
---@return string? fault
local function keys_of(config)
  local keys = {}
  for _, name in ipairs(UNSUPPORTED) do
    if config[name] then
      return nil, ("config key '%s' is not supported"):format(name)
    end
  end
  for name, value in pairs(config) do
    if NESTED[name] and type(value) == "table" then
      for inner, each in pairs(value) do
        if not SCALAR[type(each)] then
          return nil, ("config key '%s.%s' cannot be a %s"):format(name, inner, type(each))
        end
        keys[name .. "." .. inner] = tostring(each)
      end
    elseif SCALAR[type(value)] and not NOT_PASSED[name] then
      keys[RENAMED[name] or tostring(name)] = tostring(value)
    elseif RENAMED[name] or DEFAULTS[name] or name == "password" then
      return nil, ("config key '%s' cannot be a %s"):format(name, type(value))
    end
  end
  for name, value in pairs(keys) do
    if (name .. value):find("\0", 1, true) then
      return nil, ("config key '%s' holds a NUL byte"):format(name)
    end
  end
  add_tls(keys, config)
  if keys.socket_path then
    keys.host, keys.port = keys.socket_path:match "^(/.*)/%.s%.PGSQL%.(%d+)$"
    if not keys.host then
      return nil, "config key 'socket_path' must be like /run/postgresql/.s.PGSQL.5432"
    end
  end
  if not keys.url and not keys.service then
    for name, value in pairs(DEFAULTS) do
      keys[name] = keys[name] or value
    end
    keys.sslmode = keys.sslmode or "disable"
  end
  keys.fallback_application_name = keys.fallback_application_name or "pgmoon"
  if (tonumber(keys.pool_size) or 0) > MOST_CONNECTIONS then
    keys.pool_size = tostring(MOST_CONNECTIONS)
  end
  return keys
end

---@class pgev.pgmoon.Pool
---@field handle any
---@field types table<integer, table|false> what pg_type says of each OID that has been asked for
---@field made number

---@return pgev.pgmoon.Pool?, string?
local function open(keys, blocks)
  local handle, fault = core.pool(keys, blocks)
  return handle and { handle = handle, types = {}, made = core.now() }, fault
end

---A pool whose calls block, for one object.
---@param config table
---@return pgev.pgmoon.Pool?, string?
function pools.private(config)
  local keys, fault = keys_of(config)
  if not keys then
    return nil, fault
  end
  keys.pool_size, keys.min_size = "1", nil
  return open(keys, true)
end

local function identity_of(keys)
  local parts = {}
  for name, value in pairs(keys) do
    parts[#parts + 1] = name .. "\0" .. value
  end
  table.sort(parts)
  return table.concat(parts, "\0")
end

local function copy(config)
  local copied = {}
  for name, value in pairs(config) do
    copied[name] = NESTED[name] and type(value) == "table" and copy(value) or value
  end
  return copied
end

local function same(a, b)
  for name, value in pairs(a) do
    local other = b[name]
    if value ~= other and not (NESTED[name] and type(value) == "table" and type(other) == "table"
        and same(value, other)) then
      return false
    end
  end
  for name in pairs(b) do
    if a[name] == nil then
      return false
    end
  end
  return true
end

local by_identity = {}
-- Every request connects, and comparing with a recent config is much cheaper than an identity.
local recent = {}

-- Such as the pool of a password that has been replaced.
local function forget_unused()
  for identity, pool in pairs(by_identity) do
    if core.now() - pool.made > UNUSED_POOL_MS and pool.handle:size() == 0 then
      by_identity[identity], recent = nil, {}
    end
  end
end

---The worker's pool for this config.
---@param config table
---@return pgev.pgmoon.Pool?, string?
function pools.shared(config)
  local slot = config.pool_name or config.host or ""
  local last = recent[slot]
  if last and same(last.config, config) then
    return last.pool
  end
  local keys, fault = keys_of(config)
  if not keys then
    return nil, fault
  end
  local identity = identity_of(keys)
  if not by_identity[identity] then
    forget_unused()
    by_identity[identity], fault = open(keys, false)
  end
  recent[slot] = by_identity[identity] and { config = copy(config), pool = by_identity[identity] }
  return by_identity[identity], fault
end

return pools
