-- pgev.pgmoon through nginx's phases, aborted requests, reloads and exits; and TLS and poolers.
local Nginx = require "nginx.server"
local faults = require "faults.kit"
local t = require "support"

if not Nginx.is_present then
  t.skip "needs nginx with ngx_lua: use ./run test, or set PGEV_NGINX"
end

t.before_each(function()
  t.sql "DROP TABLE IF EXISTS t; CREATE TABLE t (n int)"
end)

local function start(parts)
  parts.http = 'init_by_lua_block { kit = require "nginx.kit"; ' .. (parts.init or "") .. " }" .. (parts.http or "")
  local nginx = Nginx.start(parts)
  t.defer(function()
    nginx:stop()
    local log = nginx:log():gsub("[^\n]*lua_code_cache is off", "")
    assert(not log:find "%[alert%]" and not log:find "Sanitizer", log)
  end)
  return nginx
end

local function handler(path, code, directives)
  return ("location = %s { %s content_by_lua_block { %s } }\n"):format(path, directives or "", code)
end

local function await_backends(count, condition)
  t.eventually(function()
    local sql = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'pgmoon' AND " .. (condition or "true")
    return t.sql(sql) == tostring(count)
  end)
end

-- No timeout or cap can end these, so only what is under test does.
local PATIENT = "kit.connect { idle_ms = 0, query_timeout_ms = 300000 }"
local OPEN = "local pg = " .. PATIENT .. [[; kit.kept = pg
  assert(pg:query "SELECT pg_advisory_lock(1)" and pg:query "BEGIN; INSERT INTO t VALUES (1)");]]
local STUCK = handler("/held", OPEN .. 'pg:query "SELECT pg_sleep(200)"', "lua_check_client_abort on;")
  .. handler("/shared", PATIENT .. ':query "INSERT INTO t SELECT 1 FROM pg_sleep(200)"', "lua_check_client_abort on;")

local function await_nothing_left()
  await_backends(0, "state <> 'idle'")
  t.eventually(function() return t.sql "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'" == "0" end)
  t.equal(t.sql "SELECT count(*) FROM t", "0")
end

t.main_thread("calls block before requests are served, suspend where they can, and raise elsewhere", function()
  local nginx = start {
    init = [[kit.seen = {}
      function kit.note()
        local pg = kit.connect()
        table.insert(kit.seen, kit.value(pg, "SELECT $1", ngx.get_phase()))
        pg:keepalive()
      end
      kit.note()]],
    http = [[init_worker_by_lua_block { kit.note() }
      exit_worker_by_lua_block { kit.connect():query "INSERT INTO t VALUES (2)" }]],
    server = handler("/phases", "kit.note(); ngx.ctx.pg = kit.connect()", [[
      rewrite_by_lua_block { kit.note() }
      access_by_lua_block { kit.note() }
      header_filter_by_lua_block {
        table.insert(kit.seen, (select(2, ngx.ctx.pg:query "INSERT INTO t VALUES (1)")))
        table.insert(kit.seen, select(2, pcall(kit.note)):match "API.*")
      }]]) .. handler("/seen", 'kit.value(kit.connect(), "SELECT 1"); ngx.print(table.concat(kit.seen, ", "))'),
  }
  nginx:get "/phases"
  t.equal(nginx:get "/seen", "init, init_worker, rewrite, access, content, API disabled where nginx cannot yield, "
    .. "API disabled in the context of header_filter_by_lua*")
  nginx:stop "QUIT"
  t.equal(t.sql "SELECT n FROM t", "2")
end)

t.main_thread("a worker neither uses nor ends a connection that was left open in init_by_lua", function()
  local nginx = start {
    init = 'kit.early = kit.connect { application_name = "early" }',
    server = handler("/", [[ngx.print((select(2, kit.early:query "SELECT 1")))
      kit.early = nil
      collectgarbage()
      assert(kit.connect():query "SELECT 1")]]),
  }
  t.contains(nginx:get "/", "closed")
  t.equal(t.sql "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'early'", "1")
end)

t.main_thread("a request that returns, raises, exits or kills its thread leaves nothing", function()
  local endings = { "", 'error "mine"', "ngx.exit(403)", [[
    local thread = ngx.thread.spawn(pg.query, pg, "SELECT pg_sleep(200)")
    ngx.sleep(0.05)
    ngx.thread.kill(thread)]] }
  local server = ""
  for i, ending in ipairs(endings) do
    server = server .. handler("/" .. i, OPEN .. "ngx.print 'open' ngx.flush() " .. ending)
  end
  local nginx = start { server = server }
  for i in ipairs(endings) do
    t.contains(nginx:get("/" .. i), "open")
    await_nothing_left()
  end
end)

t.main_thread("a client that hangs up has its statement stopped and its transaction rolled back", function()
  local nginx = start { server = STUCK .. handler("/", 'ngx.print(kit.value(' .. PATIENT .. ', "SELECT 7"))') }
  for _, path in ipairs { "/held", "/shared" } do
    local _, hang_up = nginx:begin(path)
    await_backends(1, "wait_event = 'PgSleep'")
    hang_up()
    await_nothing_left()
    t.equal(nginx:get "/", "7")
  end
end)

t.main_thread("a reload lets calls in flight finish, and the old worker leaves no connection", function(db)
  local nginx = start { server = handler("/", "local pg = " .. PATIENT .. [[;
    assert(pg:query "BEGIN; INSERT INTO t VALUES (1); SELECT pg_advisory_xact_lock(5)")
    ngx.print(pg:query "COMMIT")]]) }
  local old_worker, finish = nginx:get "/ready", nil
  t.ok(db:connection(function(conn)
    t.ok(conn:query "SELECT pg_advisory_lock(5)")
    finish = nginx:begin "/"
    await_backends(1, "wait_event = 'advisory'")
    nginx:signal "HUP"
    t.eventually(function() return (nginx:get "/ready":match "^%d+$" or old_worker) ~= old_worker end)
  end))
  t.equal(finish(), "true1")
  await_backends(0)
  t.equal(nginx:get "/", "true1")
  t.equal(t.sql "SELECT count(*) FROM t", "2")
end)

for name, signal in pairs { ["a fast shutdown"] = "TERM", ["worker_shutdown_timeout"] = "HUP" } do
  t.main_thread(name .. " stops the calls in flight", function()
    local nginx = start { main = "worker_shutdown_timeout 50ms;", server = STUCK }
    local held = nginx:begin "/held"
    local shared = nginx:begin "/shared"
    await_backends(2, "wait_event = 'PgSleep'")
    nginx:signal(signal)
    held()
    shared()
    await_backends(0)
    await_nothing_left()
  end)
end

t.main_thread("with lua_code_cache off, each request's pool ends with it", function()
  local nginx = start { http = "lua_code_cache off;",
    server = handler("/", 'ngx.print(kit.value(kit.connect(), "SELECT 7"))') }
  for _ = 1, 3 do
    t.equal(nginx:get "/", "7")
  end
  await_backends(0)
end)

t.main_thread("transactions work behind PgBouncer, and session state is refused", function()
  local code = ([[local pg = kit.connect { port = %d }
    assert(pg:query "BEGIN" and pg:query("INSERT INTO t VALUES ($1)", 1) and pg:query "COMMIT")
    kit.fails("behind a pooler", pg:query "SET app.x = 1")
    pg:keepalive();]]):format(faults.bouncer { "pool_mode = transaction" }.port)
  t.equal(start { init = code, server = handler("/", code .. "ngx.print 'ok'") }:get "/", "ok")
  t.equal(t.sql "SELECT count(*) FROM t", "2")
end)

t.main_thread("TLS is used, required and verified as the config says", function()
  local authority, stranger = faults.certificate "authority", faults.certificate "stranger"
  local site = faults.certificate("db.test", authority)
  local nginx = start { server = handler("/", [[
    local pg = kit.new(ngx.req.get_uri_args())
    local ok, err = pg:connect()
    ngx.print(ok and tostring(kit.value(pg, "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()")) or err)]]) }
  t.contains(nginx:get "/?ssl&ssl_required&pool_name=early", "does not support SSL")
  t.server:write("server.crt", t.shell.read(site.crt))
  t.server:write("server.key", t.shell.read(site.key))
  t.sql "ALTER SYSTEM SET ssl = on"
  t.server:restart()
  t.equal(nginx:get "/", "false")
  t.equal(nginx:get "/?ssl", "true")
  t.equal(nginx:get("/?ssl&ssl_verify&cafile=" .. authority.crt), "true")
  t.contains(nginx:get("/?ssl&ssl_verify&cafile=" .. stranger.crt), "certificate verify failed")
end)
