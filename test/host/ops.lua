local app = require "host.app"
local pg = require "pgev"
local t = require "support"

local OPS = "ops: { listen: '127.0.0.1:0' }"

local function url_of(host)
  return host:wait_for "serving (http://%S+)"
end

local function get(url, ...)
  return t.shell.run { "curl", "-sS", "--noproxy", "*", url, ... } .. "\n"
end

local function check_with_promtool(text)
  t.shell.run("promtool check metrics <" .. t.shell.quote(t.shell.write(t.tmp .. "/metrics", text)))
end

local function samples(text)
  local values = {}
  for name, value in text:gmatch "\n([^#\n][^\n]*) (%S+)" do
    values[name] = tonumber(value)
  end
  return values
end

t.test("the gauges rise with stuck work and return to 0, in a form that promtool accepts", function(db)
  local tx = t.ok(db:begin { idle_ms = 60000 })
  t.ok(tx:query "SELECT pg_advisory_xact_lock(1)")
  local url = url_of(app.start {
    yaml = OPS,
    { "keeper", [[
      local LOCK = "SELECT pg_advisory_xact_lock(1)"
      function M.plain() db:query(LOCK) end
      function M.held() db:transaction(function(tx) tx:query(LOCK) end) end
      function M.raise() error "boom" end
    ]] },
    { "caller", [[function M.on_init()
      for _, method in ipairs { "held", "plain", "plain", "raise" } do
        shield.fork(shield.call_timeout, 60000, "keeper", method)
      end
      shield.send("keeper", "plain")
    end]] },
  })
  local function wait_for(pending, holding, calls)
    local pool, keeper = '{plugin="database.postgresql",instance="main"}', '{service="keeper"}'
    local text, now
    t.eventually(function()
      text = get(url)
      now = samples(text)
      return now["shield_plugin_db_pending_async" .. pool] == pending
        and now["shield_plugin_db_holding" .. pool] == holding
        and now["shield_service_pending_calls" .. keeper] == calls
    end)
    check_with_promtool(text)
    t.equal({ now["shield_service_requests_total" .. keeper], now["shield_service_errors_total" .. keeper] }, { 5, 1 })
    t.equal(now['pgev_pool_holding{pool="main"}'], holding)
    t.between(now["shield_plugin_pool_size" .. pool], 1, 4)
    t.between(now["shield_plugin_pool_in_use" .. pool], holding, 4 - now["shield_plugin_pool_idle" .. pool])
  end
  wait_for(4, 1, 3)
  t.ok(tx:commit())
  wait_for(0, 0, 0)
end)

t.test("names stay text in labels", function()
  local text = get(url_of(app.start { yaml = OPS, { [[a"b\c]], "" } }))
  t.contains(text, [[shield_service_requests_total{service="a\"b\\c"} 0]])
  check_with_promtool(text)
end)

t.test("with no actors the host serves its metrics, and nothing else, until SIGTERM", function()
  local host = app.start { yaml = OPS }
  local url = url_of(host)
  check_with_promtool(get(url))
  t.contains(get(url .. "/more", "-i"), " 404 ")
  t.contains(get(url, "-i", "-d", "x"), " 405 ")
  host:signal "TERM"
  host:expect(0)
end)

t.test("a port that is taken stops the start", function()
  local output = app.start({ yaml = ("ops: { listen: '127.0.0.1:%d' }"):format(t.server.port) }):expect(1)
  t.contains(output, "app.yaml: ops.listen: cannot listen on 127.0.0.1:")
  t.contains(output, "in use")
end)

t.test("an idle host has one thread and uses no CPU", function()
  local host = app.start { yaml = OPS, { "a", [[function M.on_init() t.ok(db:listen("c", print)) print "up" end]] } }
  host:wait_for "up\n"
  local function nanoseconds()
    return tonumber(t.shell.read("/proc/" .. host.pid .. "/schedstat"):match "%d+")
  end
  local before = nanoseconds()
  pg.sleep(500)
  t.between((nanoseconds() - before) / 1e6, 0, 25, "its CPU in ms")
  t.contains(t.shell.read("/proc/" .. host.pid .. "/status"), "Threads:\t1\n")
end)

t.test("promtool accepts pg.metrics(), whose gauges rise and return to 0", function()
  local db = t.pool { name = 'a"b\\c\nd' }
  local function gauges()
    local now, label = samples(pg.metrics()), [[{pool="a\"b\\c\nd"}]]
    return { now["pgev_pool_pending_async" .. label], now["pgev_pool_holding" .. label] }
  end
  t.ok(db:transaction(function(tx)
    local future = tx:query_async "SELECT 1"
    t.equal(gauges(), { 1, 1 })
    t.ok(future:await())
  end))
  t.equal(gauges(), { 0, 0 })
  check_with_promtool(pg.metrics())
end)
