-- Many rows through each stream, in bounded memory and without holding the loop.
local flows = require "flows"
local pg = require "pgev"
local t = require "support"

local ROWS = math.tointeger(tonumber(... or 200000))
-- The quick form shares its machine, where even CPU time stretches.
local HOLD_LIMIT_MS, MEMORY_LIMIT_MIB = ... and 20 or 200, 50
local SUM = ROWS * (ROWS + 1) // 2
local SELECT = ("SELECT n, 'player ' || n AS name FROM (SELECT generate_series(1, %d) AS n) s"):format(ROWS)

t.sql "CREATE UNLOGGED TABLE crowd (n int, name text)"

-- Runs fn beside a coroutine that notes the most CPU time that passes between two of its turns.
local function measure(name, fn)
  local longest, running = 0, true
  local watcher = flows.start(function()
    while running do
      local before = os.clock()
      pg.sleep(1)
      longest = math.max(longest, (os.clock() - before) * 1000)
    end
  end)
  local started, _ <close> = t.now(), setmetatable({}, { __close = function() running = false end })
  fn()
  running = false
  watcher.join()
  local peak = flows.mebibytes "VmHWM"
  print(("# %s: %.1f s, peak %.1f MiB, longest hold %.1f ms of CPU"):format(
    name, (t.now() - started) / 1000, peak, longest))
  if not t.sys.sanitized then
    t.between(peak, 0, MEMORY_LIMIT_MIB, "the peak in MiB")
    t.between(longest, 0, HOLD_LIMIT_MS, "the longest hold in ms")
  end
end

local function assert_stored()
  t.equal(t.sql "SELECT count(*), sum(n) FROM crowd WHERE name = 'player ' || n", ROWS .. "|" .. SUM)
  t.sql "TRUNCATE crowd"
end

t.test("a cursor streams them", function(db)
  measure("cursor", function()
    local count = 0
    for row in t.ok(db:cursor(SELECT)):rows() do
      count = count + 1
      assert(row.n == count)
    end
    t.equal(count, ROWS)
  end)
end)

t.test("copy_to and copy_from stream them through a file", function(db)
  local file <close> = assert(io.open(t.tmp .. "/crowd", "w+b"))
  measure("copy_to", function()
    t.equal(t.ok(db:copy_to(("COPY (%s) TO STDOUT"):format(SELECT), file)), { affected = ROWS })
  end)
  file:seek "set"
  measure("copy_from", function()
    t.equal(t.ok(db:copy_from("COPY crowd FROM STDIN", file, { timeout_ms = 60000 })), { affected = ROWS })
  end)
  assert_stored()
end)

t.test("copy_rows streams them from an iterator", function(db)
  measure("copy_rows", function()
    local n = 0
    t.equal(t.ok(db:copy_rows("crowd", { "n", "name" }, function()
      n = n + 1
      return n <= ROWS and { n, "player " .. n } or nil
    end, { timeout_ms = 60000 })), { affected = ROWS })
  end)
  assert_stored()
end)

t.test("copy_rows stays in bounds when the rows are wide", function(db)
  measure("copy_rows of 100 kB rows", function()
    local left, row = 2000, { ("x"):rep(100000) }
    t.ok(db:copy_rows("sink", { "line" }, function()
      left = left - 1
      return left >= 0 and row or nil
    end, { timeout_ms = 60000 }))
  end)
end)
