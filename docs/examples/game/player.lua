-- What a client may ask for. It has no database of its own: it calls db_player.
local PRICES = { potion = 5, arrow = 1, map = 20 }

-- Timeouts nest: the server stops a statement at 1000 ms, the driver gives up at 1500, this at 2000.
local DB_CALL_MS = 2000
local ATTEMPTS = 3

local M = {}

-- A call can fail, and so can the query behind it. Either way this gives false and the error.
local function ask_db(...)
  local answered, ok, value = shield.call_timeout(DB_CALL_MS, "db_player", ...)
  if not answered then
    return false, ok
  end
  return ok, value
end

function M.profile(uid)
  return ask_db("load_profile", uid)
end

-- A timeout leaves the outcome unknown, so the same order is sent again, never a new one.
function M.buy(order_id, uid, item)
  local ok, result
  for _ = 1, ATTEMPTS do
    ok, result = ask_db("debit", order_id, uid, item, PRICES[item])
    if ok or not result.retryable then
      break
    end
  end
  return ok, result
end

function M.yearly_report()
  return ask_db("yearly_report")
end

return M
