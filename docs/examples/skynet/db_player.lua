-- A skynet service that holds the SQL. Each message has a coroutine, so their queries overlap.
local pg = require "pgev.skynet"
local skynet = require "skynet"

local db = pg.pool { pool_size = 4, query_timeout_ms = 1000 }
local commands = {}

function commands.load(uid)
  return db:query_one("SELECT nickname, gold FROM players WHERE uid = ?", { uid })
end

function commands.buy(uid, item, price)
  return db:transaction(function(tx)
    local sql = "UPDATE players SET gold = gold - :price WHERE uid = :uid AND gold >= :price"
    local _, debit = assert(tx:execute(sql, { uid = uid, price = price }))
    if debit.affected == 0 then
      return false, "not enough gold"
    end
    assert(tx:execute("INSERT INTO items (uid, name) VALUES (?, ?)", { uid, item }))
  end)
end

skynet.start(function()
  skynet.dispatch("lua", function(_, _, command, ...)
    skynet.retpack(commands[command](...))
  end)
end)
