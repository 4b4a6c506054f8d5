-- The text of /ops/metrics: Shield's names, then the driver's own.
local core = require "pgev.host.core"
local pg = require "pgev"
local quote = require("pgev.metrics").quote

local POOL_METRICS = {
  { "shield_plugin_pool_size", "size", "Open connections." },
  { "shield_plugin_pool_in_use", "in_use", "Connections that are working or leased." },
  { "shield_plugin_pool_idle", "idle", "Connections with nothing to do." },
  { "shield_plugin_db_pending_async", "pending_async", "Calls that are queued or running." },
  { "shield_plugin_db_holding", "holding", "Connections held by transactions and other leases." },
}
local SERVICE_METRICS = {
  { "shield_service_pending_calls", "pending_calls", "Calls to the service, not yet answered." },
  { "shield_service_requests_total", "requests", "Calls and sends to the service." },
  { "shield_service_errors_total", "errors", "Uncaught raises and messages that it could not serve." },
}

local function write(lines, families, samples)
  for _, family in ipairs(families) do
    local name, key, help = table.unpack(family)
    local kind = name:find("_total$") and "counter" or "gauge"
    lines[#lines + 1] = ("# HELP %s %s\n# TYPE %s %s\n"):format(name, help, name, kind)
    for _, sample in ipairs(samples) do
      lines[#lines + 1] = ("%s{%s} %d\n"):format(name, sample.labels, sample.values[key])
    end
  end
end

---@param pools { id: string, db: table }[]
---@param services { name: string }[]
---@return string
return function(pools, services)
  local lines, of_pools, of_services = {}, {}, {}
  for index, pool in ipairs(pools) do
    local labels = 'plugin="database.postgresql",instance=' .. quote(pool.id)
    of_pools[index] = { labels = labels, values = pool.db:stats() }
  end
  for index, service in ipairs(services) do
    local labels = "service=" .. quote(service.name)
    of_services[index] = { labels = labels, values = core.counters(service.name) }
  end
  write(lines, POOL_METRICS, of_pools)
  write(lines, SERVICE_METRICS, of_services)
  return table.concat(lines) .. pg.metrics()
end
