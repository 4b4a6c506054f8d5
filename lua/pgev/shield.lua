-- `shield.database.postgresql`, for the Shield plugin and for pgev-host.
--
-- This file leaves pgev unloaded until a pool is asked for, so a host may still attach its loop.
local context = require "pgev.shield.context"

local M = {}

---Stands between a script and each method of a pool, and returns `method(db, ...)`.
---@alias pgev.shield.Around fun(name: string, method: function, db: userdata, ...): ...

-- These run a function that is given a `tx` or a `conn`.
local LEASING = { transaction = true, transaction_async = true, connection = true }

local function directly(_, method, ...)
  return method(...)
end

local function with_proxied_body(body, ...)
  if type(body) ~= "function" then
    return body, ...
  end
  return function(lease)
    return body(M.proxy(lease, directly))
  end, ...
end

local function with_proxied_result(ok, tx)
  if not ok then
    return ok, tx
  end
  local proxy = M.proxy(tx, directly)
  getmetatable(proxy).__close = function()
    local _ <close> = tx
  end
  return ok, proxy
end

---A pool whose methods take a colon or a dot, as do those of its transactions.
---@param db userdata
---@param around pgev.shield.Around
---@return table
function M.proxy(db, around)
  local function bind(proxy, name)
    local method = db[name]
    if type(method) ~= "function" then
      return method
    end
    proxy[name] = function(...)
      local first = rawequal((...), proxy) and 2 or 1
      if LEASING[name] then
        return around(name, method, db, with_proxied_body(select(first, ...)))
      elseif name == "with" then
        return M.proxy(method(db, select(first, ...)), around)
      elseif name == "begin" then
        return with_proxied_result(around(name, method, db, select(first, ...)))
      end
      return around(name, method, db, select(first, ...))
    end
    return proxy[name]
  end
  return setmetatable({}, {
    __name = getmetatable(db).__name,
    __index = bind,
    __tostring = function()
      return tostring(db)
    end,
  })
end

---Sets `shield.database.postgresql`, and makes the tables above it if they are missing.
---@param find fun(binding: string): table? gives the binding's proxy
function M.install(find)
  local shield = rawget(_G, "shield") or {}
  rawset(_G, "shield", shield)
  shield.database = shield.database or {}

  function shield.database.postgresql(binding)
    local db = type(binding) == "string" and find(binding)
    if db then
      return db
    end
    local message = ("no PostgreSQL instance is bound to '%s' in plugins.bindings"):format(binding)
    return nil, require("pgev").error("module_unavailable", message, { binding = binding })
  end
end

---The plugin instances registered in this state, each with its proxy once it has one.
local members = {}

local function publish_all()
  local busy = false
  for member in pairs(members) do
    busy = member:publish() or busy
  end
  return busy
end

---The scheduler for Shield's own host, or nil if this host lacks the functions that it needs.
local function schedule_by_timer()
  local shield = rawget(_G, "shield")
  if not (shield.sleep and shield.timer and shield.cancel_timer) then
    return nil
  end
  local scheduler = require("pgev.resident").keep("pgev.shield.scheduler", require "pgev.shield.scheduler")
  scheduler.install(shield, publish_all)
  return scheduler
end

---Shield reads a pool's figures from other threads, so they are published around each call.
local function plugin_proxy(member)
  require "pgev"
  local core = require "pgev.core"
  local scheduler = not core.hosted and schedule_by_timer()
  local suspends = core.hosted or scheduler
  local db = member:open(core.hosted, suspends)
  local publisher = setmetatable({}, {
    __close = function()
      member:publish()
    end,
  })
  return M.proxy(db, function(name, method, ...)
    if scheduler then
      scheduler.expect_work()
    elseif not suspends and (name == "listen" or name == "changes") then
      core.misuse(name .. " needs an event loop or shield.timer, and this host has neither")
    end
    if not (core.hosted or suspends and core.can_suspend()) then
      member:publish(true, LEASING[name])
    end
    local _ <close> = publisher
    return method(...)
  end)
end

local function find_in_plugin(binding)
  for member, proxy in pairs(members) do
    if member:serves(binding) then
      members[member] = proxy or plugin_proxy(member)
      return members[member]
    end
  end
end

---The plugin calls this for each instance, perhaps more than once.
---@param member userdata
function M.register(member)
  members[member] = members[member] or false
  M.install(find_in_plugin)
  context.install(rawget(_G, "shield"))
end

return M
