local t = require "support"

local function run(command)
  return t.shell.run(("cd %s/docs/examples/embed && %s"):format(t.shell.quote(t.root), command))
end

local function program(name)
  return t.shell.quote(t.build .. "/test/host/example_" .. name)
end

-- Debian's modules keep memory until the process ends, which is not pgev's leak.
local lua = 'ASAN_OPTIONS=detect_leaks=0 "$PGEV_LUA" '

local RESULTS = { "100 queries add up to 5050", "a slow query gives timeout", "a notification says hello" }

local hosts = { { "libev", program "libev" } }
if _VERSION == "Lua 5.4" then -- Debian has these modules for no later Lua
  hosts[2], hosts[3] = { "libuv", lua .. "luv_host.lua" }, { "cqueues", lua .. "cqueues_host.lua" }
end

for _, host in ipairs(hosts) do
  t.test("under " .. host[1] .. ", queries, timeouts and notifications work, and idling costs nothing", function()
    local output = run(host[2])
    for _, result in ipairs(RESULTS) do
      t.contains(output, result)
    end
    t.between(tonumber(output:match "([%d.]+) ms of CPU"), 0, 25, "the idle CPU in ms")
    t.between(tonumber(output:match "fired (%d+) times"), 3, math.huge, "the count of the host's ticks")
  end)
end

t.test("four threads each do the whole workload", function()
  local output = run(program "threads")
  for _, result in ipairs(RESULTS) do
    t.equal(select(2, output:gsub(result, "")), 4, result)
  end
end)
