-- The tools that other suites trust: a fault that never happens would pass every test.
local t = require "support"

local function psql(url, sql)
  return t.shell.try { "timeout", "1.5", os.getenv "PGEV_PG_BIN" .. "/psql", "-XAtq", "-d", url, "-c", sql }
end

t.main_thread("assertions fail when they should", function()
  t.equal({ 1, { a = 0 / 0 } }, { 1, { a = 0 / 0 } })
  t.raises('[2]["a"] is 1 (float), not 1', t.equal, { 1, { a = 1.0 } }, { 1, { a = 1 } })
  t.raises('["b"] is 2, not nil', t.equal, { b = 2 }, {})
  t.raises("nothing was raised", t.raises, "x", tostring, 1)
  t.raises("does not contain", t.raises, "x", error, "y")
  t.raises("timeout was expected", t.fails, "timeout", false, { code = "closed" })
  t.raises("the call gave false", t.ok, false, "why")
end)

t.main_thread("a server is removed, with its extra servers, however the command ends", function()
  for _, ending in ipairs { "true", "false", "kill -KILL $PPID" } do
    local script = '"$PGEV_POSTGRES" new >/dev/null; echo "$PGEV_TMP $PGEV_URL"; ' .. ending
    local _, output = t.shell.try { os.getenv "PGEV_POSTGRES", "run", "sh", "-c", script }
    local folder, url = output:match "(/tmp/pgev%S+) (%S+)"
    t.shell.run { "timeout", "30", "sh", "-c", 'while [ -e "$0" ]; do sleep 0.1; done', folder }
    t.equal(psql(url, "SELECT 1"), 2)
  end
end)

t.main_thread("libpq's variables never reach a command", function()
  t.setenv("PGSERVICE", "mine")
  t.setenv("PGDATABASE", "mine")
  t.equal(t.shell.run { os.getenv "PGEV_POSTGRES", "run", "sh", "-c", 'echo "$PGSERVICE/$PGDATABASE"' }, "/pgev")
end)

t.main_thread("a standby has its primary's rows, and can be promoted", function()
  local primary = t.new_server "work_mem = '7MB'"
  primary:sql "CREATE TABLE kept AS SELECT 7 AS n"
  primary:restart()
  local standby = primary:standby()
  t.equal(standby:sql "SELECT n, pg_is_in_recovery(), current_setting('work_mem') FROM kept", "7|t|7MB")
  standby:promote()
  t.equal(standby:sql "SELECT pg_is_in_recovery()", "f")
end)

t.main_thread("the proxy forwards, counts and delays", function()
  local proxy = t.proxy()
  t.equal({ psql(proxy.url, "SELECT 7") }, { 0, "7" })
  t.equal(proxy:stats().connections, 1)
  proxy:clear()
  proxy:delay(60)
  local start = t.now()
  t.equal({ psql(proxy.url .. "?sslmode=disable", "SELECT 7") }, { 0, "7" })
  t.between(t.now() - start, 120, math.huge)
  t.between(proxy:stats().round_trips, 2, 3)
end)

t.main_thread("the proxy refuses, hangs up, ignores and cuts", function()
  local proxy = t.proxy()
  proxy:refuse()
  t.contains(select(2, psql(proxy.url, "SELECT 1")), "Connection refused")
  proxy:hang_up()
  t.equal(psql(proxy.url, "SELECT 1"), 2)
  proxy:ignore()
  t.equal(psql(proxy.url, "SELECT 1"), 124)
  proxy:forward()
  proxy:cut_down(5000)
  t.equal(psql(proxy.url, "SELECT repeat('x', 9000)"), 2)
  t.equal(#select(2, psql(proxy.url, "SELECT repeat('x', 9000000)")), 9000000)
end)
