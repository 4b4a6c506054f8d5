-- Each allocation fails in turn, and the state closes at each wait. This runs in an interpreter that
-- has allocator.c, and uses pgev only in states of its own making, so that every block can be counted.
local kit = require "faults.kit"
local t = require "support"

local errands = require "faults.errands"
local allocator = assert(package.loadlib("", "luaopen_allocator"))()

t.sql "CREATE TABLE debits (id int); CREATE TYPE mood AS ENUM ('calm')"
t.sql "CREATE TABLE news (v int, m mood); CREATE PUBLICATION news FOR TABLE news"

-- Runs a function of faults/guest.lua in a new state, which must leave nothing behind.
local function in_state(hosted, name, ...)
  local blocks = allocator.blocks()
  local arguments = ("%q, "):rep(select("#", ...)):format(...)
  local result = kit.probe.in_state(("return require 'faults.guest'.%s(%s nil)"):format(name, arguments), hosted)
  t.equal(allocator.blocks() - blocks, 0, ("the blocks left by %s(%s)"):format(name, arguments))
  return result
end

local function leaves_nothing(name, body)
  t.main_thread(name, function()
    t.sql "TRUNCATE debits"
    local descriptors = t.sys.descriptors()
    body()
    t.equal(t.sys.descriptors(), descriptors, "the descriptors")
    kit.until_sql("SELECT count(*) FROM pg_stat_activity WHERE application_name = 'pgev'", "0")
  end)
end

for _, famine in ipairs { "one of pgev's allocations", "all allocations for 20 ms", "one of Lua's allocations" } do
  leaves_nothing(("%s may fail in making a pool and connecting"):format(famine), function()
    in_state(false, "starve_connect", famine)
  end)
  for index, errand in ipairs(errands) do
    leaves_nothing(("%s may fail in %s"):format(famine, errand.name), function()
      local outcomes = load("return " .. in_state(false, "starve", famine, index))()
      if errand.writes then
        kit.audit(t.server, "debits", outcomes)
      end
    end)
  end
end

for index, errand in ipairs(errands) do
  leaves_nothing(("the state may close at any turn of %s"):format(errand.name), function()
    local turns = 0
    repeat
      turns = turns + 1
    until in_state(turns % 2 == 0, "leave_after", index, turns) == "finished"
    t.between(turns, 2, math.huge, "the turns")
  end)
end
