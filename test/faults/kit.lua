-- What the fault suites share: measures of this process, and the servers that stand beside PostgreSQL.
local pg = require "pgev"
local t = require "support"
local shell = t.shell

local kit = { MB = 1 << 20 }

kit.probe = assert(package.loadlib(t.build .. "/test/faults/probe.so", "luaopen_probe"))()

-- How late a deadline may be met on a loaded machine.
kit.SLACK_MS = 2000

function kit.value(db, sql, params, opts)
  return t.ok(db:query_one(sql, params, opts)).v
end

function kit.recovers(db)
  t.eventually(function()
    return db:ping()
  end)
end

-- Waits until psql gives this answer.
function kit.until_sql(sql, answer, server)
  t.eventually(function()
    return (server or t.server):sql(sql) == answer
  end)
end

function kit.until_sleepers(count, server)
  kit.until_sql("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'", tostring(count), server)
end

-- Gives what fn gives, which must come within the budget.
function kit.within(budget_ms, fn, ...)
  local began = t.now()
  local results = table.pack(fn(...))
  t.between(t.now() - began, 0, budget_ms + kit.SLACK_MS, "the wait in ms")
  return table.unpack(results, 1, results.n)
end

-- Keeps size connections open at once.
function kit.fill(db, size)
  local inside = 0
  t.together(size, function()
    t.ok(db:transaction(function(tx)
      t.ok(tx:query "SELECT 1")
      inside = inside + 1
      t.eventually(function()
        return inside == size
      end)
    end, { idle_ms = 30000 }))
  end)
end

-- What a write's result says of it: true, false or "maybe".
function kit.outcome(ok, err)
  return ok or err.maybe_applied and "maybe"
end

-- outcomes[id] must be the truth about the rows with that id, and none may be there twice.
function kit.audit(server, table_name, outcomes, count)
  local rows = {}
  for id, copies in server:sql(("SELECT id, count(*) FROM %s GROUP BY id"):format(table_name)):gmatch "(%d+)|(%d+)" do
    rows[tonumber(id)] = tonumber(copies)
  end
  for id = 1, count or #outcomes do
    local copies, outcome = rows[id] or 0, outcomes[id]
    if copies > (outcome and 1 or 0) or outcome == true and copies == 0 then
      error(("write %d, whose outcome was %s, is there %d times"):format(id, outcome, copies), 2)
    end
  end
end

---- Measures ----

function kit.heap()
  collectgarbage()
  collectgarbage()
  return kit.probe.heap()
end

-- Runs fn beside a 1 ms timer. Gives the longest time between two ticks, by that clock.
function kit.longest_pause(clock_ms, fn)
  local longest, running = 0, true
  t.together {
    function()
      local last = clock_ms()
      while running do
        pg.sleep(1)
        local now = clock_ms()
        longest, last = math.max(longest, now - last), now
      end
    end,
    function()
      local _ <close> = setmetatable({}, { __close = function() running = false end })
      pg.sleep(1)
      fn()
    end,
  }
  return longest
end

function kit.cpu_ms()
  return os.clock() * 1000
end

---- Servers ----

-- Gives the value for dns_servers, and a function that replaces the zone. See conn/mock_dns.c.
function kit.dns(zone)
  local path = t.tmp .. "/zone"
  local function set_zone(text)
    shell.write(path, text)
  end
  set_zone(zone)
  local pipe = assert(io.popen(("exec %s %s"):format(shell.quote(t.build .. "/test/conn/mock_dns"), path)))
  t.defer(function()
    pipe:close()
  end)
  return "127.0.0.1:" .. pipe:read(), set_zone
end

-- Makes NAME.crt and NAME.key, signed by the issuer or by itself, and gives their paths.
function kit.certificate(name, issuer)
  local base = t.tmp .. "/" .. name
  local signing = issuer and ("-CA %s -CAkey %s -addext basicConstraints=CA:FALSE"):format(issuer.crt, issuer.key)
  shell.run(("openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 "
    .. "-subj /CN=%s -out %s.crt -keyout %s.key %s"):format(name, base, base, signing or ""))
  return { crt = base .. ".crt", key = base .. ".key" }
end

-- Restarts the suite's server on a clock of its own, until the test ends; see fake_clock.c. Both functions that it
-- gives take seconds: `shift` from the true time, and `stop_at` from 1970.
function kit.fake_clock()
  local server, current, clock = t.server, 0, {}
  local path, library = t.tmp .. "/clock", t.tmp .. "/fake_clock.so"
  local dial = assert(io.open(shell.write(path, ("\0"):rep(40)), "r+b"))
  local function set(runs, seconds)
    current = 1 - current
    dial:seek("set", 8 + 16 * current)
    assert(dial:write(("i8i8"):pack(runs, math.floor(seconds * 1e6))):flush())
    dial:seek "set"
    assert(dial:write(("i8"):pack(current)):flush())
  end
  function clock.shift(seconds)
    set(1, seconds)
  end
  function clock.stop_at(seconds)
    set(0, seconds)
  end

  clock.shift(0)
  server:stop()
  t.defer(function()
    clock.shift(0)
    dial:close()
    server:restart()
  end)
  -- The server's user may not be able to reach the build folder.
  shell.run { "install", "-m", "755", t.build .. "/test/faults/fake_clock.so", library }
  shell.run { "chmod", "644", path }
  shell.run { shell.env "PGEV_POSTGRES", "as-owner", "env", "LD_PRELOAD=" .. library, "PGEV_CLOCK=" .. path,
    shell.env "PGEV_PG_BIN" .. "/pg_ctl", "-sw", "-D", server.data, "-l", server.folder .. "/log", "start" }
  clock.shift(3600)
  t.between(tonumber(server:sql "SELECT date_part('epoch', now())") - os.time(), 3000, 3602, "the server's lead")
  clock.shift(0)
  return clock
end

local BOUNCER_CONFIG = [[
[databases]
pgev = host=127.0.0.1 port=%d %s
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %d
unix_socket_dir =
auth_type = trust
auth_file = %s/users
pidfile = %s/pid
server_login_retry = 0
log_connections = 0
log_disconnections = 0
%s
]]

-- Gives true once it listens, and false if it has ended.
local function came_up(output, words)
  for line in output:lines() do
    if line:find(words) then
      return true
    end
  end
  return false
end

-- Gives its output, or nil if it did not come up. timeout ends it even if this suite is killed.
local function start_bouncer(folder)
  local output = assert(io.popen(([[
    PATH=$PATH:/usr/sbin %s as-owner timeout %d pgbouncer %s/ini 2>&1 | { sed '/process up/q'; exec cat >%s/log; }
  ]]):format(shell.quote(shell.env "PGEV_POSTGRES"), shell.env "PGEV_WATCHDOG", folder, folder)))
  if came_up(output, "process up") then
    return output
  end
  output:close()
end

-- PgBouncer in front of a server, until the test ends. settings are lines of its configuration. With `supervised` it
-- is started again whenever it ends, as 1.18 can when a cancel request's connection is cut. `database` is added to
-- the database's line.
function kit.bouncer(settings, server)
  local folder = shell.run(("d=$(mktemp -d %s/bouncer.XXXX) && chmod 777 $d && echo $d"):format(t.tmp))
  shell.write(folder .. "/users", '"pgev" "secret"\n')
  local port, output, over
  for _ = 1, 10 do
    port = 10000 + (t.sys.pid * 31 + math.floor(t.now())) % 20000
    local config = BOUNCER_CONFIG:format((server or t.server).port, settings.database or "", port, folder, folder,
      table.concat(settings, "\n"))
    shell.write(folder .. "/ini", config)
    output = start_bouncer(folder)
    if output then
      break
    end
  end
  assert(output, "PgBouncer did not start")
  t.defer(function()
    over = true
    local killed = shell.try(("kill $(cat %s/pid)"):format(folder)) == 0
    output:close()
    assert(killed or settings.supervised, "PgBouncer ended by itself:\n" .. shell.run { "tail", folder .. "/log" })
  end)
  pg.spawn(function()
    while settings.supervised and not over do
      if not os.rename(folder .. "/pid", folder .. "/pid") then
        output:close()
        output = assert(start_bouncer(folder), "PgBouncer did not start again")
      end
      pg.sleep(50)
    end
  end)
  return { port = port }
end

local PGPOOL_CONFIG = [[
backend_clustering_mode = '%s'
listen_addresses = '127.0.0.1'
pcp_listen_addresses = ''
pool_passwd = ''
num_init_children = 8
sr_check_user = 'pgev'
sr_check_database = 'pgev'
sr_check_period = 0
backend_hostname0 = '127.0.0.1'
backend_weight0 = 0
backend_hostname1 = '127.0.0.1'
backend_weight1 = 1
backend_port0 = %d
backend_port1 = %d
port = %d
socket_dir = 'FOLDER'
pcp_socket_dir = 'FOLDER'
pid_file_name = 'FOLDER/pid'
logdir = 'FOLDER'
]]

-- Pgpool-II, which by default sends every read that it can to the standby. It is stopped after the test.
function kit.pgpool(standby, mode)
  local as_owner = shell.quote(shell.env "PGEV_POSTGRES") .. " as-owner"
  for _ = 1, 10 do
    local folder = shell.run(("d=$(mktemp -d %s/pgpool.XXXX) && chmod 777 $d && echo $d"):format(t.tmp))
    local port = 10000 + (t.sys.pid * 37 + math.floor(t.now())) % 20000
    local config = PGPOOL_CONFIG:format(mode or "streaming_replication", t.server.port, standby.port, port)
    shell.write(folder .. "/conf", (config:gsub("FOLDER", folder)))
    local output = assert(io.popen(([[
      PATH=$PATH:/usr/sbin %s timeout %d pgpool -n -D -f %s/conf -F %s 2>&1 |
        { sed '/successfully started/q'; exec cat >%s/log; }
    ]]):format(as_owner, shell.env "PGEV_WATCHDOG", folder, shell.write(folder .. "/pcp", ""), folder)))
    if came_up(output, "successfully started") then
      t.defer(function()
        shell.run { "kill", "-INT", shell.read(folder .. "/pid"):match "%d+" }
        output:close()
      end)
      return { port = port }
    end
    output:close()
  end
  error "Pgpool-II did not start"
end

return kit
