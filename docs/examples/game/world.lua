-- The simulation. Its tick never waits for the database; purchases reach it by LISTEN.
local db = assert(shield.database.postgresql("database.default"))

local TICK_MS = 20

local M = {}
local status = { tick_ms = TICK_MS, ticks = 0, elapsed_ms = 0, longest_gap_ms = 0, heard = 0 }

function M.on_init()
  local ok, err = db:listen("purchases", function()
    status.heard = status.heard + 1
  end)
  if not ok then
    return false, err
  end

  local began = shield.monotonic()
  shield.timer(TICK_MS, function()
    local elapsed = shield.monotonic() - began
    status.ticks = status.ticks + 1
    status.longest_gap_ms = math.max(status.longest_gap_ms, elapsed - status.elapsed_ms)
    status.elapsed_ms = elapsed
  end)
end

function M.status()
  return status
end

return M
