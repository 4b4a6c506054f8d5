-- The service that runs the rounds, interleaved, and prints their medians.
local load = require "load"
local skynet = require "skynet.manager"

local ROUND_SECONDS, WARM_SECONDS = 0.4, 0.15

local CASES = {
  { title = "one caller", callers = 1, target = 1 },
  { title = "256 callers in one service", callers = 256, target = 10 },
  { title = "256 callers through skynet.call", callers = 256, target = 5, remote = true },
}

-- pgmoon has no pool and no pipeline, so it gets the best of several numbers of connections.
local CONTENDERS = { { "pgev", 4 }, { "pgmoon", 4 }, { "pgmoon", 16 }, { "pgmoon", 64 } }

local function rate(case, reader, seconds)
  if not case.remote then
    return skynet.call(reader, "lua", "load", case.callers, seconds)
  end
  return load(case.callers, seconds, function(key)
    return skynet.call(reader, "lua", "read", key)
  end)
end

local function median(values)
  table.sort(values)
  return values[(#values + 1) // 2]
end

local function measure(case, readers)
  local rates, best = {}, { pgev = 0, pgmoon = 0 }
  for i, reader in ipairs(readers) do
    rate(case, reader, WARM_SECONDS)
    rates[i] = {}
  end
  for round = 1, tonumber(os.getenv "ROUNDS") do
    for i, reader in ipairs(readers) do
      rates[i][round] = rate(case, reader, ROUND_SECONDS)
    end
  end
  for i, contender in ipairs(CONTENDERS) do
    best[contender[1]] = math.max(best[contender[1]], median(rates[i]))
  end
  return best.pgev, best.pgmoon
end

local function report()
  local readers = {}
  for i, contender in ipairs(CONTENDERS) do
    readers[i] = skynet.newservice("reader", table.unpack(contender))
  end
  local lines = { "| reads a second, " .. _VERSION .. " | pgev | pgmoon | pgev / pgmoon | target |" }
  lines[2] = "|---|---|---|---|---|"
  for _, case in ipairs(CASES) do
    local ours, theirs = measure(case, readers)
    local verdict = ours / theirs >= case.target and "met" or "MISSED"
    lines[#lines + 1] = ("| %s | %.0f | %.0f | %.2fx | %dx, %s |")
      :format(case.title, ours, theirs, ours / theirs, case.target, verdict)
  end
  return table.concat(lines, "\n")
end

skynet.start(function()
  print(select(2, pcall(report)))
  skynet.sleep(2) -- for the logger
  skynet.abort()
end)
