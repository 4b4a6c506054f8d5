-- A table that is kept whole in memory by a change stream, with no trigger and no polling, and whose
-- rows the program also changes in memory and writes behind.
-- Run it with: ./run lua docs/examples/live_cache.lua
local pg = require "pgev"

local function price_cache(db)
  -- By item: { gold, version }, and `ahead` until the table is seen to have that version.
  local prices, dirty = {}, {}
  local cache = {}

  -- The stream echoes each save, often after newer changes in memory. The version tells which is newer.
  local function newer_of(held, row)
    return held and held.ahead and held.version > row.version and held or row
  end

  -- The stream waits while this runs, and then gives exactly what came after the snapshot.
  local function load(_, snapshot)
    local _, cursor <close> = assert(snapshot:cursor "SELECT item, gold, version FROM prices")
    local rows = {}
    for row in cursor:rows() do
      rows[row.item] = row
    end
    for item, row in pairs(rows) do
      rows[item] = newer_of(prices[item], row)
      dirty[item] = rows[item].ahead -- a failover may have lost its save
    end
    prices = rows
  end

  local function apply(change)
    if change.op == "truncate" then
      prices = {}
    end
    if change.old and not (change.row and change.row.item == change.old.item) then -- a delete, or a new key
      prices[change.old.item] = nil
    end
    if change.row then
      prices[change.row.item] = newer_of(prices[change.row.item], change.row)
    end
  end

  -- A load that fails ends the stream, so another is opened, until the pool closes.
  local options = { publication = "shop", on_start = load, on_gap = load }
  function options.on_end()
    repeat
      pg.sleep(250)
      local ok, err = db:changes(options, apply)
    until ok or err.code == "closed" and not err.cause
  end
  assert(db:changes(options, apply))

  -- Neither of these two waits.
  function cache.get(item)
    return prices[item] and prices[item].gold
  end

  function cache.set(item, gold)
    local held = assert(prices[item], "there is no such item")
    prices[item], dirty[item] = { gold = gold, version = held.version + 1, ahead = true }, true
  end

  -- Call it on a timer. It gives a future. A save that comes late finds a newer version, and does nothing.
  function cache.save()
    local items, saves = dirty, {}
    dirty = {}
    for item in pairs(items) do
      local held = prices[item]
      if held then
        saves[#saves + 1] = db:execute_async(
          "UPDATE prices SET gold = :gold, version = :version WHERE item = :item AND version < :version",
          { item = item, gold = held.gold, version = held.version }, { group_commit = true })
          :catch(function(err)
            dirty[item] = true
            return false, err
          end)
      end
    end
    return pg.all(saves)
  end

  return cache
end

pg.run(function()
  local admin, db = pg.pool(), pg.pool()
  assert(admin:script [[
    CREATE TABLE prices (item text PRIMARY KEY, gold int NOT NULL, version bigint NOT NULL DEFAULT 0);
    INSERT INTO prices VALUES ('sword', 60);
    CREATE PUBLICATION shop FOR TABLE prices;
  ]])
  local cache = price_cache(db)

  local function after(sql)
    local before = cache.get "sword"
    assert(admin:script(sql))
    while cache.get "sword" == before do
      pg.sleep(5)
    end
    return cache.get "sword"
  end

  print("at first:", cache.get "sword")
  print("after an update:", after "UPDATE prices SET gold = 70")
  print("after a missed update:", after [[
    SELECT pg_terminate_backend(pid) FROM pg_stat_replication;
    UPDATE prices SET gold = 80]])
  print("after a new name:", after "UPDATE prices SET item = 'blade'", cache.get "blade")

  local saves = {}
  for i = 1, 300 do
    cache.set("blade", cache.get "blade" + 1)
    saves[#saves + 1] = i % 3 == 0 and cache.save() or nil
    pg.sleep(i % 2)
  end
  assert(pg.all(saves):await())
  print("after 300 increments:", select(2, assert(admin:query_one "SELECT gold FROM prices")).gold)

  assert(db:close())
  assert(admin:close())
end)

return price_cache
