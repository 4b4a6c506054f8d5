-- A table that is kept whole in memory by a change stream, with no trigger and no polling.
-- Run it with: ./run lua docs/examples/live_cache.lua
local pg = require "pgev"

-- Gives a function that looks a price up, and never waits.
local function price_cache(db)
  local prices = {}

  -- The stream waits while this runs, and then replays what happened meanwhile.
  local function load()
    local ok, rows
    repeat
      ok, rows = db:query "SELECT item, gold FROM prices"
      assert(ok or rows.retryable, rows)
    until ok
    prices = {}
    for _, row in ipairs(rows) do
      prices[row.item] = row.gold
    end
  end

  assert(db:changes({ publication = "shop", on_start = load, on_gap = load }, function(change)
    if change.op == "truncate" then
      prices = {}
    end
    if change.old then -- a delete, or an update of the key
      prices[change.old.item] = nil
    end
    if change.row then
      prices[change.row.item] = change.row.gold
    end
  end))

  return function(item)
    return prices[item]
  end
end

pg.run(function()
  local admin, db = pg.pool(), pg.pool()
  assert(admin:script [[
    CREATE TABLE prices (item text PRIMARY KEY, gold int NOT NULL);
    INSERT INTO prices VALUES ('sword', 60);
    CREATE PUBLICATION shop FOR TABLE prices;
  ]])
  local price = price_cache(db)

  local function after(sql)
    local before = price "sword"
    assert(admin:script(sql))
    while price "sword" == before do
      pg.sleep(5)
    end
    return price "sword"
  end

  print("at first:", price "sword")
  print("after an update:", after "UPDATE prices SET gold = 70")
  print("after a missed update:", after [[
    SELECT pg_terminate_backend(pid) FROM pg_stat_replication;
    UPDATE prices SET gold = 80]])
  print("after a new name:", after "UPDATE prices SET item = 'blade'", price "blade")

  assert(db:close())
  assert(admin:close())
end)
