-- Requests a second in one nginx worker, beside pgmoon: `./run bench nginx [ROUNDS [SECONDS]]`. PGEV_PGMOON names
-- the folder that holds pgmoon.lua.
local Nginx = require "nginx.server"
local shell = require "support.shell"

local root = shell.env "PGEV_ROOT"
local rounds, seconds = tonumber(arg[1] or 5), tonumber(arg[2] or 2)

-- pgmoon is judged by the best of its forms.
local WORKLOADS = {
  { name = "1 read by key", clients = 64, reads = 1, target = 2.5, pgev = "parameters", "prepared", "cast" },
  { name = "20 reads in turn", clients = 64, reads = 20, target = 6, pgev = "parameters", "prepared", "cast" },
  { name = "1 read, with literals", clients = 64, reads = 1, target = 0.95, pgev = "literals", "literals" },
  { name = "1 read, 1 client", clients = 1, reads = 1, target = 0.95, pgev = "parameters", "prepared", "cast" },
  { name = "2 reads in a transaction", clients = 64, reads = 2, transaction = true, pgev = "parameters", "prepared" },
}

local locations = {}
for _, workload in ipairs(WORKLOADS) do
  workload.runs = {}
  for i, form in ipairs { workload.pgev, table.unpack(workload) } do
    local path = "/" .. #locations
    workload.runs[i] = { path = path, form = form }
    table.insert(locations, ([[location = %s { content_by_lua_block {
      handlers[%q] = handlers[%q] or require("app").handler(%q, %q, %d, %s)
      handlers[%q]()
    } }]]):format(path, path, path, i == 1 and "pgev.pgmoon" or "pgmoon", form, workload.reads,
      workload.transaction, path))
  end
end

shell.run { shell.env "PGEV_PG_BIN" .. "/psql", "-Xqf", root .. "/bench/schema.sql" }
local nginx = Nginx.start {
  path = ("%s/bench/nginx/?.lua;%s/?.lua;"):format(root, shell.run { "realpath", shell.env "PGEV_PGMOON" }),
  http = "init_by_lua_block { handlers = {} }",
  server = table.concat(locations, "\n"),
  seconds = 60 + 2 * #locations * (rounds + 1) * seconds,
}
local _ <close> = setmetatable({}, { __close = function() nginx:stop() end })

local function measure(workload, run, duration)
  local output = shell.run { "wrk", "-t1", "-c" .. workload.clients, "-d" .. duration .. "s", nginx:url(run.path) }
  assert(not output:find "Non%-2xx" and not output:find "Socket errors", output .. "\n" .. nginx:log():sub(1, 2000))
  return tonumber(output:match "Requests/sec:%s*([%d.]+)")
end

local function median(list)
  table.sort(list)
  return (list[(#list + 1) // 2] + list[#list // 2 + 1]) / 2
end

local missed = false
print "| requests a second | pgev, 4 connections | pgmoon, 64 connections | Ratio | Target |\n|---|---|---|---|---|"
for _, workload in ipairs(WORKLOADS) do
  for round = 0, rounds do -- round 0 warms up
    for _, run in ipairs(workload.runs) do
      run[round] = measure(workload, run, round == 0 and 1 or seconds)
    end
  end
  local ours, best = table.remove(workload.runs, 1), nil
  for _, run in ipairs(workload.runs) do
    best = best and median(best) > median(run) and best or run
  end
  local ratio = median(ours) / median(best)
  local is_missed = ratio < (workload.target or 0)
  missed = missed or is_missed
  print(("| %s | %.0f | %.0f (%s) | %.2f | %s%s |"):format(workload.name, median(ours), median(best), best.form, ratio,
    workload.target or "", is_missed and " MISSED" or ""))
end
os.exit(not missed, true)
