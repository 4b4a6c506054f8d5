-- lua consumer.lua URL FAILOVER: the exactly-once recipe, which gives each row of the source's `players` a row in
-- the suite's own `effects`. It prints its process id, and runs until it is killed.
local pg = require "pgev"
local sys = require "support.sys"

sys.watchdog(tonumber(os.getenv "PGEV_WATCHDOG"))
io.stdout:write(sys.pid, "\n"):flush()

local function ignore() end

local batch = {}
local function add_effect(tx, uid, is_last)
  batch[#batch + 1] = uid
  if is_last or #batch == 200 then
    assert(tx:execute("INSERT INTO effects SELECT unnest(?::int[])", { pg.array(batch) }))
    batch = {}
  end
end

pg.run(dofile "docs/examples/recipes/exactly_once.lua", {
  source = pg.pool { url = arg[1], log = ignore },
  sink = pg.pool { application_name = "consumer", log = ignore },
  publication = "game",
  slot = "consumer",
  failover = arg[2] == "true",
  load = function(tx, snapshot)
    batch = {}
    assert(tx:script "DELETE FROM effects; INSERT INTO loads DEFAULT VALUES; SELECT pg_advisory_xact_lock(0)")
    for row in select(2, assert(snapshot:cursor "SELECT uid FROM players")):rows() do
      add_effect(tx, row.uid)
    end
    add_effect(tx, nil, true)
  end,
  apply = function(tx, change)
    batch = change.first and {} or batch
    add_effect(tx, change.row.uid, change.last)
    if change.row.gold then -- the test can hold it here
      assert(tx:query("SELECT pg_advisory_xact_lock(?)", { change.row.gold }, { timeout_ms = 0 }))
    end
  end,
  on_error = ignore,
})
