-- lua mirror_client.lua PORT JOURNAL: appends each transaction to the journal, as a line of JSON.
-- It prints its process id once the stream has begun, and runs until it is killed.
local pg = require "pgev"
local sys = require "support.sys"

sys.watchdog(tonumber(os.getenv "PGEV_WATCHDOG"))
local journal = assert(io.open(arg[2], "ab"))
assert(journal:write "\n") -- the process before may have died in mid-line

local function fail(why)
  journal:write(pg.json_encode { failure = tostring(why) }, "\n"):flush()
  os.exit(1)
end

local open, latest = {}, 0
local function record(change)
  assert(change.lsn > latest and (open[1] or change).lsn == change.lsn, "a change is out of order, or came twice")
  open[#open + 1] = change
  if math.random(20) == 1 then
    pg.sleep(1)
  end
  if change.last then
    assert(journal:write(pg.json_encode(open), "\n"):flush())
    open, latest = {}, change.lsn
  end
end

local db = pg.pool { port = arg[1], sslmode = "disable", log = function() end }
local ok, err = db:changes({ publication = "game", slot = "mirror", on_end = fail, timeout_ms = 30000 }, record)
if not ok then
  fail(err)
end
io.stdout:write(sys.pid, "\n"):flush()
pg.run()
