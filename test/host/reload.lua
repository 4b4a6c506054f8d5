-- A hot reload clears package.loaded and requires everything again.
local t = require "support"

local function pgev_modules()
  local names = {}
  for name in pairs(package.loaded) do
    names[#names + 1] = name:find "^pgev" and name or nil
  end
  table.sort(names)
  return names
end

local RELOADS = {
  ["only pgev"] = function()
    package.loaded.pgev = nil
  end,
  ["all of its modules at once"] = function()
    for _, name in ipairs(pgev_modules()) do
      package.loaded[name] = nil
    end
  end,
  ["each module in turn"] = function()
    for _, name in ipairs(pgev_modules()) do
      package.loaded[name] = nil
      require(name)
    end
  end,
}

t.sql "CREATE TABLE saves (id int PRIMARY KEY)"

for name, reload in pairs(RELOADS) do
  t.test("pools, transactions, futures and subscriptions outlive a reload of " .. name, function(db)
    t.sql "TRUNCATE saves"
    local old = require "pgev"
    local sources = { saves = { primary_key = "id" } }
    local old_saves = require("pgev.orm").schema(db, sources):resultset "saves"
    local call, task = db:query_one_async "SELECT 1 AS n", old.async(old.sleep, 5)
    local subscription <close> = t.ok(db:listen "news")
    local row = t.ok(old_saves:create { id = 1 })
    local tx <close> = t.ok(db:begin())
    local inside = tx:execute_async "INSERT INTO saves VALUES (2)"

    reload()
    local pg = require "pgev"
    t.ok(tx:transaction(function(inner) return inner:notify("news", "hello") end))
    t.equal(inside:is_ready(), true)
    t.ok(tx:commit())
    t.equal(t.ok(pg.all({ call, task }):await())[1], { n = 1 })
    t.equal(t.ok(subscription:wait(20000)), "hello")
    t.ok(db:transaction(function(new) return row:update({ id = 3 }, new) end))
    t.equal(t.ok(require("pgev.orm").schema(db, sources):resultset("saves"):count_async():await()), 2)
    t.contains(pg.metrics(), "pgev_pool_size{")
    t.ok(t.pool():ping())
  end)
end
