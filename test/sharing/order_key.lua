-- Calls with one order_key take effect in the order made.
local kit = require "sharing.kit"
local pg = require "pgev"
local t = require "support"

local SAVE = "UPDATE saves SET level = ?, seen = seen || ?::int WHERE uid = ?"

t.before_each(function()
  t.sql [[DROP TABLE IF EXISTS saves;
    CREATE TABLE saves AS SELECT g AS uid, 0 AS level, '{}'::int[] AS seen FROM generate_series(1, 20) g]]
end)

local function save(db, uid, level, key)
  return db:execute_async(SAVE, { level, level, uid }, { order_key = key or uid })
end

local function seen(uid)
  return t.sql("SELECT seen FROM saves WHERE uid = " .. uid)
end

for _, group_commit in ipairs { false, true } do
  t.test(("five saves end with the newest, in each of 200 rounds (group_commit = %s)"):format(group_commit), function()
    local db = kit.pool { group_commit = group_commit }
    for round = 1, 200 do
      local futures = {}
      for i = 1, 10 do
        futures[i] = save(db, 1 + i % 2, round * 10 + i)
      end
      t.ok(pg.all(futures):await())
      local levels = t.ok(db:query "SELECT level FROM saves WHERE uid <= 2 ORDER BY uid")
      t.equal(levels, { { level = round * 10 + 10 }, { level = round * 10 + 9 } })
    end
  end)
end

t.test("a key that waits for a lock keeps its order, and holds up no other key", function()
  local db, futures = kit.pool(), {}
  kit.warm_together(db, SAVE, { 0, 0, 20 })
  local release = kit.hold "SELECT FROM saves WHERE uid = 1 FOR UPDATE"
  for level = 1, 8 do
    futures[level] = save(db, 1, level, level % 2 == 0 and "1" or 1)
  end
  for uid = 2, 19 do
    t.ok(save(db, uid, 1):await())
  end
  release()
  t.ok(pg.all(futures):await())
  t.equal(seen(1), "{1,2,3,4,5,6,7,8}")
end)

t.test("the order holds through a reconnect", function()
  local proxy = t.proxy()
  local db, futures = kit.pool { url = proxy.url }, {}
  t.ok(save(db, 1, 1):await())
  proxy:refuse()
  proxy:disconnect()
  t.eventually(function() return db:stats().size == 0 end)
  for level = 2, 6 do
    futures[level - 1] = save(db, 1, level)
  end
  pg.sleep(100)
  proxy:forward()
  t.ok(pg.all(futures):await())
  t.equal(seen(1), "{1,2,3,4,5,6}")
end)

t.test("a failure, a timeout or a cancel does not stop the later calls", function()
  local db = kit.pool()
  local release = kit.hold "SELECT FROM saves WHERE uid = 1 FOR UPDATE"
  local first, failing = save(db, 1, 1), db:query_async("SELECT 1 / 0", nil, { order_key = 1 })
  local hasty = db:execute_async(SAVE, { 2, 2, 1 }, { order_key = 1, timeout_ms = 20 })
  local cancelled, last = save(db, 1, 3), save(db, 1, 4)
  local err = t.fails("timeout", hasty:await())
  t.contains(err.message, "order_key")
  t.equal(err.maybe_applied, false)
  cancelled:cancel()
  release()
  t.ok(first:await())
  t.fails("db_query_failed", failing:await())
  t.ok(last:await())
  t.equal(seen(1), "{1,4}")
end)

t.test("a transaction keeps its place through its attempts", function()
  local db, tries = kit.pool(), 0
  local first = save(db, 1, 1)
  local transaction = db:transaction_async(function(tx)
    tries = tries + 1
    tx:execute(SAVE, { 2, 2, 1 }, { order_key = 1 })
    if tries < 3 then
      tx:execute "DO $$ BEGIN RAISE serialization_failure; END $$"
    end
  end, { order_key = 1, attempts = 3 })
  local plain = db:transaction_async(function(tx) tx:execute(SAVE, { 3, 3, 1 }) end, { order_key = 1 })
  t.ok(pg.all { first, transaction, plain, save(db, 1, 4) }:await())
  t.equal(seen(1), "{1,2,3,4}")
end)

t.test("db:insert and a result set take a key too", function()
  local db, rows = kit.pool(), {}
  for i = 1, 3000 do
    rows[i] = { uid = 100 + i, level = 1 }
  end
  local inserted = db:insert_async("saves", rows, { order_key = "bulk" })
  local saves = require("pgev.orm").schema(db, { saves = { primary_key = "uid" } }):resultset "saves"
  t.ok(saves:search({ uid = { [">"] = 100 } }, { order_key = "bulk" }):update { level = 2 })
  t.ok(inserted:await())
  t.equal(t.sql "SELECT level, count(*) FROM saves WHERE uid > 100 GROUP BY 1", "2|3000")
end)

t.test("a key inside a transaction that lacks it raises, as does one of the wrong type", function(db)
  local tx <close> = t.ok(db:begin { order_key = 1 })
  t.raises("give it to the transaction", tx.execute, tx, "SELECT 1", nil, { order_key = 2 })
  t.raises("a string or an integer", tx.execute, tx, "SELECT 1", nil, { order_key = 1.5 })
end)

t.test("closing waits for the calls that wait for their turn", function()
  local db = kit.pool()
  for level = 1, 5 do
    save(db, 1, level)
  end
  t.ok(db:close())
  t.equal(seen(1), "{1,2,3,4,5}")
end)
