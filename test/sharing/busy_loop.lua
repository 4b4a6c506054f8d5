-- A game's ticks hold the loop while answers wait in their sockets. That time is not the server's.
local kit = require "sharing.kit"
local pg = require "pgev"
local t = require "support"

-- Runs body while every turn of the loop takes that long. Its argument gives the turns so far.
local function while_ticking(ms, body)
  local turns, over = 0, false
  t.together {
    function()
      while not over do
        local ends = t.now() + ms
        repeat until t.now() > ends
        turns = turns + 1
        pg.sleep(0)
      end
    end,
    function()
      local _ <close> = setmetatable({}, { __close = function() over = true end })
      body(function() return turns end)
    end,
  }
end

local function connected_pool()
  local db = kit.pool { min_size = 4 }
  t.eventually(function() return db:stats().idle == 4 end)
  kit.warm_together(db, "SELECT 1")
  return db
end

for name, sql in pairs {
  reads = "SELECT n FROM bystanders WHERE id = ?",
  writes = "UPDATE bystanders SET n = n + 1 WHERE id = ?",
} do
  for _, tick_ms in ipairs { 15, 60 } do
    t.test(("%s share round trips on a loop whose turns take %d ms"):format(name, tick_ms), function()
      local db = connected_pool()
      while_ticking(tick_ms, function(turns)
        -- A lone call would be blamed for a whole tick.
        for _ = 1, 8 do
          t.ok(db:query(sql, { 1 }))
        end
        local fewest = math.huge
        for _ = 1, 3 do
          local from = turns()
          t.together(100, function(i) t.ok(db:query(sql, { i })) end)
          fewest = math.min(fewest, turns() - from)
        end
        t.between(fewest, 1, 24, "the turns") -- one by one, 4 connections need 25
      end)
    end)
  end
end

t.test("a statement that is slow is still seen to be, and is spared the guard", function()
  t.sql "CREATE FUNCTION nap(float8) RETURNS void STABLE LANGUAGE internal AS 'pg_sleep'"
  local db = connected_pool()
  local reruns = db:stats().rerun_total
  while_ticking(15, function()
    t.warm(db.query, db, "SELECT nap(?)", { 0.15 })
    t.together(8, function() t.ok(db:query("SELECT nap(?)", { 0.15 })) end)
  end)
  t.equal(db:stats().rerun_total, reruns)
end)
