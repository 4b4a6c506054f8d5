-- The only service that reads or writes players. Each message runs in a coroutine of its own, so
-- a slow query holds up nothing but its own caller.
local db = assert(shield.database.postgresql("database.default"))

local M = {}

function M.load_profile(uid)
  return db:query_one("SELECT uid, nickname, gold FROM players WHERE uid = ?", { uid })
end

-- Safe to repeat after a timeout: only the first run of an order takes gold.
function M.debit(order_id, uid, item, price)
  return db:transaction(function(tx)
    local purchase = { order_id = order_id, uid = uid, item = item, price = price }
    local ok, result = tx:insert("purchases", { purchase }, { on_conflict = "order_id" })
    if ok and result.affected == 0 then
      return "already paid"
    end
    -- If any of these fails, the transaction rolls back and gives that error.
    tx:execute("UPDATE players SET gold = gold - ? WHERE uid = ?", { price, uid })
    tx:notify("purchases", item)
    return "paid"
  end)
end

-- Stands for the query that someone forgot to index.
function M.yearly_report()
  return db:query("SELECT pg_sleep(60)")
end

function M.audit()
  return db:query_one([[
    SELECT count(*) AS purchases, coalesce(sum(price), 0) AS billed,
           (SELECT sum(gold) FROM players) AS gold,
           (SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep') AS sleeping
    FROM purchases]])
end

return M
