-- This state's pools, in Prometheus's text format.
local core = require "pgev.core"

local metrics = {}

local HISTOGRAM = "pgev_call_duration_seconds"

local pools = setmetatable({}, { __mode = "k" })

---@param db userdata
function metrics.add(db)
  pools[db] = true
end

---@param db userdata
function metrics.remove(db)
  pools[db] = nil
end

local ESCAPES = { ["\\"] = "\\\\", ['"'] = '\\"', ["\n"] = "\\n" }

---A label's value, as Prometheus reads it.
---@param text string
---@return string
function metrics.quote(text)
  return '"' .. text:gsub('[\\"\n]', ESCAPES) .. '"'
end

local function label_of(name)
  if not core.json_encode(name) then -- it is not UTF-8
    name = name:gsub("[\x80-\xff]", "?")
  end
  return "pool=" .. metrics.quote(name)
end

-- Pools that share a name are added up, since a series may appear only once. Of times, the largest stands.
local function add_up(total, stats, buckets, ms)
  for key, value in pairs(stats) do
    local so_far = total.stats[key] or 0
    total.stats[key] = key:find "_ms$" and math.max(so_far, value) or so_far + value
  end
  for i, count in ipairs(buckets) do
    total.buckets[i] = (total.buckets[i] or 0) + count
  end
  total.ms = total.ms + ms
end

local function gather()
  local by_label, totals = {}, {}
  for db in pairs(pools) do
    local alive, name = pcall(core.name, db) -- a collected pool stays here for one more cycle
    if alive then
      local label = label_of(name)
      if not by_label[label] then
        by_label[label] = { label = label, stats = {}, buckets = {}, ms = 0 }
        totals[#totals + 1] = by_label[label]
      end
      add_up(by_label[label], core.stats(db))
    end
  end
  table.sort(totals, function(a, b)
    return a.label < b.label
  end)
  return totals
end

local function seconds(ms)
  return core.json_encode(math.tointeger(ms / 1000) or ms / 1000) -- tostring follows the locale
end

local function write_stat(write, totals, key, kind, meaning)
  local in_ms = key:find "_ms$" -- Prometheus wants base units
  local name = "pgev_pool_" .. key:gsub("_epoch_ms$", "_timestamp_ms"):gsub("_ms$", "_seconds")
  write("# HELP %s %s\n# TYPE %s %s\n", name, meaning, name, kind)
  for _, total in ipairs(totals) do
    write("%s{%s} %s\n", name, total.label, in_ms and seconds(total.stats[key]) or total.stats[key])
  end
end

local function write_histogram(write, total)
  local count = 0
  for i, calls in ipairs(total.buckets) do
    local bound = core.latency_bounds_ms[i]
    count = count + calls
    write('%s_bucket{%s,le="%s"} %d\n', HISTOGRAM, total.label, bound and seconds(bound) or "+Inf", count)
  end
  write("%s_sum{%s} %s\n", HISTOGRAM, total.label, seconds(total.ms))
  write("%s_count{%s} %d\n", HISTOGRAM, total.label, count)
end

---The open pools of this Lua state, as Prometheus text.
---@return string
function metrics.render()
  local totals, lines = gather(), {}
  local function write(format, ...)
    lines[#lines + 1] = format:format(...)
  end
  for _, description in ipairs(core.stat_descriptions) do
    write_stat(write, totals, table.unpack(description))
  end
  write("# HELP %s From a call's submission to its outcome.\n# TYPE %s histogram\n", HISTOGRAM, HISTOGRAM)
  for _, total in ipairs(totals) do
    write_histogram(write, total)
  end
  return table.concat(lines)
end

return metrics
