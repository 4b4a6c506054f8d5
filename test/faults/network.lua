local kit = require "faults.kit"
local pg = require "pgev"
local t = require "support"

local SOAK = ... == "soak"

t.sql "CREATE TABLE debits (id int)"

t.before_each(function()
  t.sql "TRUNCATE debits"
end)

---- Names ----

t.test("timers keep firing while DNS is silent, and the next host is tried", function()
  local db = t.pool {
    host = "mute.test,db.test",
    dns_servers = kit.dns "mute.test silent\ndb.test 300 127.0.0.1\n",
    connect_timeout_ms = 2000,
    acquire_timeout_ms = 20000,
    query_timeout_ms = 20000,
  }
  t.between(kit.longest_pause(t.now, function()
    t.ok(db:ping())
  end), 0, 1000, "the longest pause")
end)

t.each_mode("a name that never resolves is connection_failed, and is named", function()
  local dns_servers = kit.dns "mute.test silent\n"
  for _, host in ipairs { "mute.test", "gone.test" } do
    local db = t.pool { host = host, dns_servers = dns_servers, connect_timeout_ms = 100, acquire_timeout_ms = 400 }
    t.contains(t.fails("connection_failed", kit.within(400, db.ping, db)).message, host)
  end
end)

t.test("a name is looked up again at each connect", function()
  local dns_servers, set_zone = kit.dns "db.test 0 127.0.0.2\n"
  local db = t.pool { host = "db.test", dns_servers = dns_servers, acquire_timeout_ms = 200 }
  t.fails("connection_failed", db:ping())
  set_zone "db.test 0 127.0.0.1\n"
  kit.recovers(db)
end)

---- Connecting ----

t.each_mode("a silent first host costs one connect timeout, and the call still succeeds", function()
  local silent = t.proxy()
  silent:ignore()
  local ports = silent.port .. "," .. t.server.port
  local db = t.pool { host = "127.0.0.1,127.0.0.1", port = ports, connect_timeout_ms = 1000 }
  t.ok(kit.within(1000, db.ping, db))
end)

t.test("a silent server is connection_failed with the default budgets", function()
  local silent = t.proxy()
  silent:ignore()
  local db = t.pool { port = silent.port, connect_timeout_ms = 200 }
  t.contains(t.fails("connection_failed", kit.within(200, db.ping, db)).message, "connect")
end)

t.test("a server that accepts and hangs up gets tens of attempts from 500 callers", function()
  local proxy = t.proxy()
  proxy:hang_up()
  local db = t.pool { port = proxy.port, pool_size = 20, acquire_timeout_ms = 1000 }
  local ending = t.now() + 5000
  t.together(500, function()
    repeat
      t.equal(t.fails("connection_failed", kit.within(1000, db.query, db, "SELECT 1")).maybe_applied, false)
      pg.sleep(10)
    until t.now() > ending
  end)
  t.between(proxy:stats().connections, 2, 60, "the attempts")
  proxy:forward()
  kit.recovers(db)
end)

t.test("reconnects back off, and pools drift apart", function()
  local proxy, attempts = t.proxy(), {}
  proxy:refuse()
  t.together(12, function(i)
    local times = {}
    local function note_attempt()
      times[#times + 1] = t.now()
      return "unused"
    end
    local db = t.pool { port = proxy.port, password = note_attempt, acquire_timeout_ms = 500 }
    while #times < 6 do
      t.fails("connection_failed", db:ping())
    end
    attempts[i] = times
  end)
  local first, last, shortest, longest = 0, 0, math.huge, 0
  for _, times in ipairs(attempts) do
    local pause = times[6] - times[5]
    first, last = first + times[2] - times[1], last + pause
    shortest, longest = math.min(shortest, pause), math.max(longest, pause)
  end
  t.between(last / first, 2, math.huge, "the growth of the pause")
  t.between(longest / shortest, 1.1, math.huge, "the spread of the pauses")
end)

t.test("5,000 refused connects leave memory and descriptors flat", function()
  local proxy, attempts = t.proxy(), 0
  proxy:refuse()
  local config = { port = proxy.port, acquire_timeout_ms = 100, log = function() end }
  function config.password()
    attempts = attempts + 1
    return "unused"
  end
  -- One pool would back off for hours.
  local function refuse_until(count)
    t.together(100, function()
      while attempts < count do
        local db <close> = pg.pool(config)
        t.equal(db:ping(), false)
      end
    end)
    return kit.heap(), t.sys.descriptors()
  end
  local heap, descriptors = refuse_until(1000)
  local heap_after, descriptors_after = refuse_until(6000)
  t.between(heap_after - heap, -math.huge, kit.MB / 4, "the heap's growth")
  t.equal(descriptors_after, descriptors)
end)

t.test("a server with few free slots serves everyone through those", function()
  t.sql "CREATE ROLE modest LOGIN CONNECTION LIMIT 2"
  local db = t.pool { user = "modest", pool_size = 8, acquire_timeout_ms = 20000, query_timeout_ms = 20000 }
  t.together(40, function(i)
    t.equal(kit.value(db, "SELECT ?::int v, pg_sleep(0.02)", { i }), i)
  end)
end)

t.test("running out of descriptors fails connects, and passes", function()
  local db = t.pool { acquire_timeout_ms = 200 }
  local before = kit.probe.limit("descriptors", 3)
  local ok, err = db:ping()
  kit.probe.limit("descriptors", before)
  t.contains(t.fails("connection_failed", ok, err).message, "Too many open files")
  kit.recovers(db)
end)

t.test("200 calls whose timeouts straddle the connect cost no slot", function()
  local proxy = t.proxy()
  proxy:delay(20)
  local db = t.pool { port = proxy.port, pool_size = 2 }
  t.together(200, function(i)
    local ok, err = db:query("SELECT 1", nil, { timeout_ms = i })
    assert(ok or err.code == "timeout", err)
  end)
  kit.fill(db, 2)
end)

---- Open connections ----

t.each_mode("sockets that go silent time out, and the next call gets a new one", function()
  local proxy = t.proxy()
  local db = t.pool { port = proxy.port, pool_size = 1 }
  local pid = kit.value(db, "SELECT pg_backend_pid() v")
  proxy:silence()
  t.fails("timeout", kit.within(200, db.query, db, "SELECT 1", nil, { timeout_ms = 200 }))
  assert(kit.value(db, "SELECT pg_backend_pid() v") ~= pid)
end)

if SOAK then
  t.each_mode("a long-idle connection that went silent is replaced with no error", function()
    local proxy = t.proxy()
    local db = t.pool { port = proxy.port }
    t.ok(db:ping())
    proxy:silence()
    pg.sleep(10500)
    t.ok(db:execute "INSERT INTO debits VALUES (1)")
  end)
end

t.test("a full pool that goes silent under load recovers", function()
  local proxy = t.proxy()
  local db = t.pool { port = proxy.port, pool_size = 4, query_timeout_ms = 300 }
  kit.fill(db, 4)
  proxy:silence()
  t.together(64, function()
    t.eventually(function()
      return kit.within(800, db.query, db, "SELECT 1")
    end)
  end)
end)

t.each_mode("a write whose reply is lost is maybe_applied, and applied once", function()
  local proxy = t.proxy()
  local db = t.pool { port = proxy.port, pool_size = 1 }
  t.warm(db.execute, db, "INSERT INTO debits VALUES (?)", { 1 })
  t.sql "DELETE FROM debits; INSERT INTO debits VALUES (1)"
  proxy:cut_down(1)
  t.equal(t.fails("connection_lost", db:execute("INSERT INTO debits VALUES (?)", { 2 })).maybe_applied, true)
  t.ok(db:ping())
  kit.until_sql("SELECT array_agg(id ORDER BY id) FROM debits", "{1,2}")
end)

t.each_mode("a connection that died while idle is replaced with no error", function()
  local proxy = t.proxy()
  local db = t.pool { port = proxy.port, pool_size = 1 }
  for id, kill in ipairs {
    function() proxy:disconnect() end,
    function() proxy:reset() end,
    function() t.sql "SELECT pg_terminate_backend(pid, 9000) FROM pg_stat_activity WHERE application_name = 'pgev'" end,
    function() t.server:restart() end,
  } do
    t.ok(db:ping())
    kill()
    t.sys.sleep(100) -- the loop does not run, so only the socket knows
    t.ok(db:execute("INSERT INTO debits VALUES (?)", { id }))
  end
  t.equal(t.sql "SELECT count(*) FROM debits", "4")
end)

t.test("answers that came while the loop was stalled beat their timeouts", function()
  local db = t.pool { pool_size = 1 }
  local function debit(id)
    return db:execute("INSERT INTO debits SELECT ? FROM pg_sleep(0.1)", { id }, { timeout_ms = 1500 })
  end
  t.ok(debit(0))
  local answer = pg.async(debit, 1)
  pg.sleep(20)
  t.sys.sleep(1600)
  t.ok(answer:await())
end)

local WRITES = {
  statement = function(db, id)
    return db:query("INSERT INTO debits VALUES (?) RETURNING id", { id })
  end,
  transaction = function(db, id)
    return db:transaction(function(tx)
      tx:execute("INSERT INTO debits VALUES (?)", { id })
    end)
  end,
  COPY = function(db, id)
    return db:copy_rows("debits", { "id" }, { { id } })
  end,
}

local STRIDE = SOAK and 1 or 13

for _, name in ipairs { "statement", "transaction", "COPY" } do
  t.test(("a %s cut at any byte tells the truth about its write"):format(name), function()
    local proxy, outcomes = t.proxy(), {}
    local db = t.pool { port = proxy.port, pool_size = 1, sslmode = "disable" }
    local function write()
      local id = #outcomes + 1
      local ok, err = WRITES[name](db, id)
      outcomes[id] = ok or t.fails("connection_lost", ok, err).maybe_applied and "maybe"
    end
    for _, direction in ipairs { "up", "down" } do
      write()
      proxy:clear()
      write()
      for byte = math.random(STRIDE), proxy:stats()["bytes_" .. direction], STRIDE do
        proxy["cut_" .. direction](proxy, byte)
        local destroyed = db:stats().destroy_total
        repeat
          write()
        until db:stats().destroy_total > destroyed
        write()
      end
    end
    t.ok(db:close())
    kit.until_sql("SELECT count(*) FROM pg_stat_activity WHERE application_name = 'pgev'", "0")
    kit.audit(t.server, "debits", outcomes)
  end)
end

---- LISTEN ----

for _, name in ipairs { "is killed", "is reset", "goes silent" } do
  t.test(("a listener that %s reports one gap, once it listens again"):format(name), function()
    local proxy, got, gaps = t.proxy(), {}, 0
    local db = t.pool { port = proxy.port, query_timeout_ms = 500 }
    local sub = t.ok(db:listen("news", function(payload)
      got[#got + 1] = payload
    end, {
      on_gap = function()
        gaps = gaps + 1
        t.sql "NOTIFY news, 'after'"
      end,
    }))
    if name == "is reset" then
      proxy:reset()
    elseif name == "goes silent" then
      proxy:silence()
    else
      t.sql "SELECT pg_terminate_backend(pid, 9000) FROM pg_stat_activity WHERE application_name = 'pgev'"
    end
    t.sql "NOTIFY news, 'meanwhile'"
    t.eventually(function()
      return got[1]
    end)
    t.equal({ got, gaps }, { { "after" }, 1 })
    sub:close()
  end)
end
