-- Times as Unix seconds. The server's own arithmetic is the judge.
local ask = require "codec.ask"
local pg = require "pgev"
local t = require "support"

t.sql "CREATE DOMAIN moment AS timestamptz; CREATE TABLE logins (n int, at timestamptz)"

local FIRST, LAST = -210866803200, 9224318015999
local ZONES = { "UTC", "Europe/Amsterdam", "America/St_Johns", "Pacific/Kiritimati" }

local function reading_seconds(zone)
  return t.pool { decode = { timestamptz = "epoch" }, settings = { TimeZone = zone } }
end

t.each_mode("a number for timestamptz is that Unix time, in any zone", function()
  for _, zone in ipairs(ZONES) do
    local db = t.pool { settings = { TimeZone = zone } }
    t.equal(ask.value(db, "?::timestamptz = '2026-12-31 23:51:41+00'", { 1798761101 }), true)
    t.equal(ask.value(db, "?::moment = '1969-12-31 23:59:59.75+00'", { -0.25 }), true)
    t.equal(ask.value(db, "?::timestamptz = '1970-01-01 00:00:01+00'", { 0.9999999 }), true)
    t.equal(ask.value(db, "now() > ?", { os.time() - 60 }), true)
  end
end)

t.each_mode("epoch reads an integer if it is whole, and the infinities as such", function()
  local db = reading_seconds "Europe/Amsterdam"
  local times = "'{2026-12-31 23:51:41+00, 1970-01-01 00:00:00.000001+00, infinity, -infinity, NULL}'::moment[]"
  t.equal(ask.value(db, times), { 1798761101, 0.000001, math.huge, -math.huge, pg.null })
  ask.echo(db, "timestamptz[]", { FIRST, LAST, math.huge, -math.huge, -62135596800, -62135596801, 951782400 })
  t.equal(ask.value(db, "timestamp '2031-02-03'"), "2031-02-03 00:00:00")
end)

t.each_mode("a time that the server cannot hold is refused", function(db)
  for _, value in ipairs { FIRST - 1, LAST + 1, math.maxinteger, 0 / 0, 1e300, pg.number "1e999" } do
    ask.refusal(db, "timestamptz", value, "out of range", "seconds")
  end
  ask.refusal(db, "interval", 0 / 0, "out of range")
end)

local function random_times()
  local times = {}
  for i = 1, 300, 3 do
    local micros = math.random(-4000000000000000, 4000000000000000)
    times[i], times[i + 1] = math.random(FIRST, LAST), math.random(-1 << 32, 1 << 32)
    times[i + 2] = math.tointeger(micros / 1e6) or micros / 1e6
  end
  return times
end

t.each_mode("random times arrive as the server counts them, and come back equal", function()
  for _, zone in ipairs(ZONES) do
    local db, times = reading_seconds(zone), random_times()
    ask.echo(db, "timestamptz[]", times)
    t.equal(ask.value(db, "ARRAY(SELECT extract(epoch FROM unnest(?::timestamptz[])))", { times }), times)
  end
end)

t.each_mode("random lengths of time arrive as seconds", function(db)
  local lengths = random_times()
  for i = 1, #lengths, 3 do
    lengths[i] = lengths[i] // 10000
  end
  t.equal(ask.value(db, "ARRAY(SELECT extract(epoch FROM unnest(?::interval[])))", { lengths }), lengths)
end)

t.each_mode("COPY and db:insert take them too", function()
  local db, times, lists, rows = reading_seconds "America/St_Johns", random_times(), {}, {}
  for i, at in ipairs(times) do
    lists[i], rows[i] = { i, at }, { n = i, at = at }
  end
  local take = "WITH gone AS (DELETE FROM logins RETURNING *) TABLE gone ORDER BY n"
  t.ok(db:copy_rows("logins", { "n", "at" }, lists))
  t.equal(t.ok(db:query(take)), rows)
  t.ok(db:insert("logins", rows))
  t.equal(t.ok(db:query(take)), rows)
end)
