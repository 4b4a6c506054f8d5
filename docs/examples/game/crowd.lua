-- Plays the clients, then prints the demo's report.
local pg = require "pgev"

local ITEMS = { "potion", "arrow", "map" }

local M = {}
local latencies, failures, orders, repeats = {}, 0, 0, 0

local function request(method, ...)
  local began = shield.monotonic()
  local answered, ok = shield.call_timeout(10000, "player", method, ...)
  latencies[#latencies + 1] = shield.monotonic() - began
  failures = failures + (answered and ok and 0 or 1)
end

local function play(uid, until_ms)
  while true do
    shield.sleep(math.random(20, 180))
    if shield.monotonic() >= until_ms then
      return
    elseif math.random(4) > 1 then
      request("profile", uid)
    else
      orders = orders + 1
      local order, item = orders, ITEMS[math.random(#ITEMS)]
      request("buy", "order " .. order, uid, item)
      if order % 10 == 0 then -- a client that lost the answer, and asks again
        repeats = repeats + 1
        request("buy", "order " .. order, uid, item)
      end
    end
  end
end

local function run_slow_query()
  shield.sleep(300)
  local began, before = shield.monotonic(), #latencies
  local _, _, err = assert(shield.call("player", "yearly_report"))
  return { code = err.code, ms = shield.monotonic() - began, answered = #latencies - before }
end

local function audit()
  return select(2, assert(select(2, assert(shield.call("db_player", "audit")))))
end

local function world_once_it_has_heard(purchases)
  local deadline = shield.monotonic() + 5000
  while true do
    local _, world = assert(shield.call("world", "status"))
    if world.heard >= purchases or shield.monotonic() > deadline then
      return world
    end
    shield.sleep(10)
  end
end

local function line(label, format, ...)
  print(("  %-11s " .. format):format(label, ...))
end

local function report(slow, before, after, world)
  table.sort(latencies)
  local median, worst = latencies[(#latencies + 1) // 2], latencies[math.ceil(#latencies * 0.99)]
  line("requests", "%d answered, %d failed; median %.1f ms, 99th percentile %.1f ms",
    #latencies - failures, failures, median, worst)
  line("tick", "%d of %.0f beats, one every %d ms; the longest gap was %.0f ms",
    world.ticks, world.elapsed_ms / world.tick_ms, world.tick_ms, world.longest_gap_ms)
  line("slow query", "pg_sleep(60) gave `%s` after %.0f ms; %d left running on the server",
    slow.code, slow.ms, after.sleeping)
  line("meanwhile", "the same service answered %d other requests", slow.answered)
  line("purchases", "%d ordered, %d of them twice; %d stored, %d heard by LISTEN",
    orders, repeats, after.purchases, world.heard)
  line("gold", "%d billed, %d taken from players", after.billed, before.gold - after.gold)
end

function M.on_init(args)
  local players, play_ms = tonumber(args.config.players), tonumber(args.config.play_ms)
  print(("%d players shop for %g s, on one thread and a pool of 4 connections.\n"):format(players, play_ms / 1000))
  world_once_it_has_heard(0) -- it answers once it is listening
  local before = audit()

  local tasks = { pg.async(run_slow_query) }
  for uid = 1, players do
    tasks[#tasks + 1] = pg.async(play, uid, shield.monotonic() + play_ms)
  end
  local _, results = assert(pg.all(tasks):await())

  local after = audit()
  report(results[1], before, after, world_once_it_has_heard(after.purchases))
  assert(after.billed == before.gold - after.gold, "the gold does not add up")
  print("\nThe game is in docs/examples/game; docs/actors.md explains it.")
end

return M
