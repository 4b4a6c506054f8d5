-- What memory.lua runs in states of its own making.
local errands = require "faults.errands"
local pg = require "pgev"

local probe = assert(package.loadlib(os.getenv "PGEV_BUILD" .. "/test/faults/probe.so", "luaopen_probe"))()
local allocator = assert(package.loadlib("", "luaopen_allocator"))()

local guest = {}

-- Lua makes the metatable of its string buffers when it first needs a large one. If memory runs out just then, it
-- keeps the unfinished table, and that state can never build a long string again.
local _ = ("x"):rep(1 << 16)

local FAMINES = {
  ["one of pgev's allocations"] = allocator,
  ["one of Lua's allocations"] = probe,
  ["all allocations for 20 ms"] = {
    starve = function(nth)
      allocator.starve(nth, 20)
    end,
    feed = allocator.feed,
  },
}

local function new_pool(config)
  config.pool_size, config.log, config.settings = 1, function() end, { work_mem = "5MB" }
  return pg.pool(config)
end

-- Gives whether the nth allocation was reached, and the outcome: true, false or "maybe".
local function go_hungry(famine, nth, fn, ...)
  famine.starve(nth)
  local returned, ok, err = pcall(fn, ...)
  local reached = famine.feed()
  if returned and ok then
    return reached, true
  end
  local failure = returned and err or ok
  assert(reached, failure)
  assert(not tostring(failure):find "a wrong result", ("allocation %d: %s"):format(nth, failure))
  return reached, (not returned or err.maybe_applied) and "maybe"
end

-- The only connection must come back, and clean.
local function check_pool(db, nth)
  collectgarbage()
  local ok, row = db:query_one "SELECT current_setting('work_mem') AS work_mem, now() = statement_timestamp() AS alone"
  assert(ok and row.work_mem == "5MB", ("after allocation %d: %s"):format(nth, ok and row.work_mem or row))
end

-- Gives the outcomes as Lua source.
function guest.starve(famine, index)
  local outcomes = {}
  pg.on_error(function() end)
  local failure
  pg.run(function()
    failure = select(2, xpcall(function()
      local db <close> = new_pool {}
      check_pool(db, 0)
      repeat
        local nth = #outcomes + 1
        local reached, outcome = go_hungry(FAMINES[famine], nth, errands[index].run, db, nth)
        outcomes[nth] = ("%q"):format(outcome)
        check_pool(db, nth)
      until not reached
      assert(#outcomes > 1, "no allocation failed")
    end, debug.traceback)) or false
  end)
  assert(failure == false, failure or "a call never ended")
  return "{" .. table.concat(outcomes, ", ") .. "}"
end

function guest.starve_connect(famine)
  local function connect()
    local db <close> = new_pool {
      url = "host=localhost",
      dns_servers = "127.0.0.1:1",
      acquire_timeout_ms = 200,
      password = function() return "unused" end,
    }
    return db:query "SELECT 1"
  end
  local nth = 0
  repeat
    nth = nth + 1
  until not go_hungry(FAMINES[famine], nth, connect)
  assert(nth > 1, "no allocation failed")
  return nth
end

-- Returns with the errand under way, after so many turns of the loop that had something to do.
function guest.leave_after(index, turns)
  local db, finished = new_pool {}, false
  pg.spawn(function()
    assert(errands[index].run(db, turns))
    finished = true
  end)
  local turn = _G.turn_host or function()
    assert(probe.readable(pg.fd(), 20000), "a call never ended")
    pg.step()
  end
  for _ = 2, turns do
    if not finished then
      turn()
    end
  end
  return finished and "finished" or "under way"
end

return guest
