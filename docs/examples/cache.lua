-- A cache that a trigger invalidates, and that stays right when its connection drops.
-- Run it with: ./run lua docs/examples/cache.lua
local pg = require "pgev"

-- Gives a function that looks a price up.
local function price_cache(db)
  local entries, listening = {}, true
  assert(db:listen("prices", function(item)
    entries[item] = nil
  end, {
    -- From here until on_gap, changes go unheard.
    on_lost = function()
      entries, listening = {}, false
    end,
    on_gap = function()
      entries, listening = {}, true
    end,
  }))

  return function(item)
    -- The entry is made before the query, so that a change during the query discards it.
    local entry = listening and entries[item] or {}
    entries[item] = entry
    if not entry.gold then
      local _, row = assert(db:query_one("SELECT gold FROM prices WHERE item = ?", { item }))
      entry.gold = row and row.gold
    end
    return entry.gold
  end
end

pg.run(function()
  local admin, db = pg.pool(), pg.pool { application_name = "price cache" }
  assert(admin:script [[
    CREATE TABLE prices (item text PRIMARY KEY, gold int NOT NULL);
    CREATE FUNCTION announce() RETURNS trigger LANGUAGE plpgsql AS $$
      BEGIN PERFORM pg_notify('prices', OLD.item); RETURN NULL; END $$;
    CREATE TRIGGER announce AFTER UPDATE OR DELETE ON prices FOR EACH ROW EXECUTE FUNCTION announce();
    INSERT INTO prices VALUES ('sword', 60);
  ]])
  local price = price_cache(db)

  local function change_price(gold)
    local old = price "sword"
    assert(admin:execute("UPDATE prices SET gold = ?", { gold }))
    while price "sword" == old do
      pg.sleep(5)
    end
    return price "sword"
  end

  print("at first:", price "sword")
  print("after a change:", change_price(70))

  -- The notification of this change is never delivered.
  assert(admin:batch {
    { "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE application_name = 'price cache'" },
    { "UPDATE prices SET gold = 80" },
  })
  print("after a missed change:", price "sword")

  assert(db:close())
  assert(admin:close())
end)
