-- A game's ticks hold the loop while answers wait in their sockets.
-- test/pool/simulation shows that this time is not taken for the server's.
local kit = require "sharing.kit"
local pg = require "pgev"
local t = require "support"

-- Runs body while every turn of the loop takes that long.
local function while_ticking(ms, body)
  local over = false
  t.together {
    function()
      while not over do
        local ends = t.now() + ms
        repeat until t.now() > ends
        pg.sleep(0)
      end
    end,
    function()
      local _ <close> = setmetatable({}, { __close = function() over = true end })
      body()
    end,
  }
end

t.sql [[CREATE FUNCTION one() RETURNS int LANGUAGE plpgsql AS $$ DECLARE n int;
  BEGIN EXECUTE 'SELECT 1' INTO n; RETURN n; END $$]]

for name, step in pairs { guarded = "1", fenced = "one()" } do
  t.test(("%s writes are each applied once on a loop whose turns outlast their deadlines"):format(name), function()
    local db, sql = kit.pool(), ("UPDATE bystanders SET n = n + %s WHERE id = ? RETURNING n"):format(step)
    kit.warm_together(db, sql, { 1 })
    t.sql "UPDATE bystanders SET n = 0"
    while_ticking(60, function()
      t.together(50, function(id)
        for round = 1, 3 do
          t.equal(t.ok(db:query_one(sql, { id })), { n = round })
        end
      end)
    end)
    t.equal(t.sql "SELECT DISTINCT n FROM bystanders", "3")
  end)
end
