-- A huge transaction or load passes in little memory, and in slices.
local changes = require "changes"
local kit = require "faults.kit"
local pg = require "pgev"
local t = require "support"

local ROWS = t.sys.sanitized and 100000 or 1000000

t.test("a transaction of a million rows takes little memory, and never holds the loop", function()
  local db = t.pool { query_timeout_ms = 100000 }
  t.sql "ALTER TABLE players DROP CONSTRAINT players_pkey"
  local count, lasts, heap, peak = 0, 0, kit.heap(), 0
  local _ <close> = t.ok(db:changes({ publication = "game" }, function(change)
    count = count + 1
    assert(change.row.uid == count)
    lasts = lasts + (change.last and 1 or 0)
  end))
  local longest = kit.longest_pause(kit.cpu_ms, function()
    t.ok(db:script(("INSERT INTO players SELECT n, n, 'a line of text' FROM generate_series(1, %d) n"):format(ROWS)))
    while lasts == 0 and db:stats().streams == 1 do
      peak = math.max(peak, kit.probe.heap() - heap)
      pg.sleep(20)
    end
  end)
  t.equal({ count, lasts }, { ROWS, 1 })
  t.between(peak, 0, 10 * kit.MB, "the heap's growth")
  t.between(longest, 0, t.sys.sanitized and 200 or 20, "the CPU time between two ticks")
end)

t.test("a load of a million rows through a cursor on the snapshot takes little memory", function(db)
  t.sql(([[ALTER TABLE players DROP CONSTRAINT players_pkey;
    INSERT INTO players SELECT n, n, 'a line of text' FROM generate_series(1, %d) n]]):format(ROWS))
  local count, heap, peak = 0, kit.heap(), 0
  local function load(_, snapshot)
    t.sql "INSERT INTO players VALUES (0)"
    for _ in t.ok(snapshot:cursor "SELECT * FROM players"):rows() do
      count = count + 1
      peak = count % 10000 == 0 and math.max(peak, kit.probe.heap() - heap) or peak
    end
  end
  local _ <close>, seen = changes.follow(db, { on_start = load })
  changes.await_uids(seen, "0")
  t.equal(count, ROWS)
  t.between(peak, 0, 10 * kit.MB, "the heap's growth")
end)
