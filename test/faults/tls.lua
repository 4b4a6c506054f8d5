local kit = require "faults.kit"
local pg = require "pgev"
local t = require "support"

-- All of this runs as in a host that is linked to another OpenSSL than libpq's.
assert(package.loadlib(t.build .. "/test/faults/other_openssl.so", "*"))

local authority, stranger = kit.certificate "authority", kit.certificate "stranger"
local site, ann = kit.certificate("db.test", authority), kit.certificate("ann", authority)
local dns_servers = kit.dns "db.test 0 127.0.0.1\nother.test 0 127.0.0.1\n"
local ENCRYPTED = "SELECT ssl AS v FROM pg_stat_ssl WHERE pid = pg_backend_pid()"

local server_crt = t.server:write("server.crt", t.shell.read(site.crt))
local server_key = t.server:write("server.key", t.shell.read(site.key))
t.server:write("pg_hba.conf", [[
hostssl all ann all cert
host all bob all scram-sha-256
hostnossl all plain all trust
host all pgev all trust
]])
t.sql "CREATE ROLE ann LOGIN; CREATE ROLE bob LOGIN; CREATE ROLE plain LOGIN"
t.sql "ALTER SYSTEM SET ssl = on"
t.sql(("ALTER SYSTEM SET ssl_ca_file = '%s'"):format(authority.crt))
t.server:restart()

t.before_each(function()
  t.sql "ALTER ROLE bob PASSWORD 'hunter1'"
end)

local function verified(config)
  local merged = { host = "db.test", dns_servers = dns_servers, sslmode = "verify-full", sslrootcert = authority.crt }
  for key, value in pairs(config or {}) do
    merged[key] = value
  end
  return t.pool(merged)
end

t.each_mode("verify-full accepts the server's own name", function()
  t.equal(kit.value(verified(), ENCRYPTED), true)
end)

t.test("verify-full refuses another name and another authority, without waiting", function()
  for cause, config in pairs {
    ["does not match host name"] = { host = "other.test" },
    ["certificate verify failed"] = { sslrootcert = stranger.crt },
    ["does not exist"] = { sslrootcert = t.tmp .. "/absent" },
  } do
    local db = verified(config)
    local err = t.fails("connection_failed", kit.within(0, db.query, db, "SELECT 1"))
    t.contains(err.message, cause)
    t.equal(err.maybe_applied, false)
  end
end)

t.test("a client certificate logs in, and its absence is auth_failed", function()
  t.equal(kit.value(verified { user = "ann", sslcert = ann.crt, sslkey = ann.key }, "SELECT user::text v"), "ann")
  t.fails("auth_failed", verified { user = "ann" }:query "SELECT 1")
end)

t.test("an encrypted client key needs sslpassword, and never prompts", function()
  local locked = t.tmp .. "/locked.key"
  t.shell.run { "openssl", "pkey", "-in", ann.key, "-aes256", "-passout", "pass:open", "-out", locked }
  t.ok(verified { user = "ann", sslcert = ann.crt, sslkey = locked, sslpassword = "open" }:ping())
  local err = t.fails("connection_failed", verified { user = "ann", sslcert = ann.crt, sslkey = locked }:ping())
  t.contains(err.message, "private key")
end)

t.test("a login that TLS cannot have falls back to a plain socket", function()
  t.equal(kit.value(t.pool { user = "plain", sslmode = "prefer" }, ENCRYPTED), false)
end)

t.test("SCRAM logs in, bound to the TLS channel", function()
  t.ok(verified { user = "bob", password = "hunter1", channel_binding = "require" }:ping())
end)

t.main_thread("handshakes that are ready together are spread over turns", function()
  local left = 30
  for _ = 1, left do
    local db = verified { user = "bob", password = "hunter1", connect_timeout_ms = 60000, query_timeout_ms = 60000 }
    pg.spawn(function()
      t.ok(db:ping())
      left = left - 1
    end)
  end
  local longest, total = 0, 0
  while left > 0 do
    t.sys.sleep(20) -- lets the server get ahead
    local began = kit.cpu_ms()
    pg.step()
    local spent = kit.cpu_ms() - began
    longest, total = math.max(longest, spent), total + spent
  end
  t.between(longest, 0, total / 5, "the longest turn")
end)

t.each_mode("a wrong password is auth_failed, and shows nowhere", function()
  local db = t.pool { url = ("postgresql://bob:hunter2@127.0.0.1:%d/pgev"):format(t.server.port), sslmode = "disable" }
  local err = t.fails("auth_failed", db:query "SELECT 1")
  t.equal({ err.sqlstate, err.retryable, err.maybe_applied }, { "28P01", false, false })
  t.lacks(table.concat({ tostring(err), tostring(db), pg.metrics(), table.unpack(t.logs) }, "\n"), "hunter")
end)

t.test("500 callers with a wrong password make few attempts", function()
  local proxy = t.proxy()
  local db = t.pool { port = proxy.port, user = "bob", password = "wrong", sslmode = "disable", pool_size = 20 }
  t.together(500, function()
    t.fails("auth_failed", db:query "SELECT 1")
  end)
  t.between(proxy:stats().connections, 1, 20, "the attempts")
end)

t.test("a password function is asked at each connect", function()
  local proxy, password = t.proxy(), "hunter1"
  local db = t.pool { port = proxy.port, user = "bob", password = function() return password end }
  t.ok(db:ping())
  t.sql "ALTER ROLE bob PASSWORD 'hunter2'"
  t.ok(db:ping())
  proxy:disconnect()
  t.eventually(function()
    return db:stats().size == 0
  end)
  t.fails("auth_failed", db:ping())
  password = "hunter2"
  kit.recovers(db)
end)

t.test("a password function that raises or yields fails only that connect", function()
  for _, trouble in ipairs { error, coroutine.yield, function() end } do
    local db = t.pool {
      user = "bob",
      acquire_timeout_ms = 500,
      password = function()
        return trouble and trouble "the vault is sealed" or not trouble and "hunter1" or nil
      end,
    }
    local ok, err = db:ping()
    t.equal({ ok, err.maybe_applied }, { false, false })
    t.contains(err.message, "password")
    trouble = nil
    kit.recovers(db)
  end
end)

local function cancel_a_sleep(db)
  local pid = kit.value(db, "SELECT pg_backend_pid() v")
  local future = db:query_async("SELECT pg_sleep(100)", nil, { timeout_ms = 100000 })
  kit.until_sleepers(1)
  future:cancel()
  kit.until_sleepers(0)
  t.equal(kit.value(db, "SELECT pg_backend_pid() v"), pid)
  t.equal(db:stats().create_total, 1)
end

t.test("the cancel of a TLS connection is encrypted too", function()
  for _, config in ipairs { {}, { sslmode = "prefer" }, { user = "ann", sslcert = ann.crt, sslkey = ann.key } } do
    local proxy = t.proxy()
    proxy:delay_cancel(60000) -- it sees only those in clear
    config.port, config.pool_size = proxy.port, 1
    cancel_a_sleep(verified(config))
    t.equal(proxy:stats().cancels, 0)
  end
end)

t.test("an encrypted cancel passes through PgBouncer", function()
  local bouncer = kit.bouncer {
    "client_tls_sslmode = require",
    "client_tls_cert_file = " .. server_crt,
    "client_tls_key_file = " .. server_key,
  }
  cancel_a_sleep(verified { port = bouncer.port, pool_size = 1 })
end)

t.test("no cancel goes to a server that fails the connection's checks", function()
  local proxy, without_tls = t.proxy(), t.new_server "log_min_messages = debug2"
  local db = verified { port = proxy.port, pool_size = 1 }
  local future = db:query_async "SELECT pg_sleep(100)"
  kit.until_sleepers(1)
  proxy:target(without_tls.port)
  future:cancel()
  t.eventually(function()
    return db:stats().destroy_total == 1
  end)
  t.lacks(without_tls:log(), "cancel request")
  t.sql "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
end)

t.main_thread("a blocking call's timeout cancels under TLS", function()
  local db = verified()
  t.fails("timeout", db:script("SET statement_timeout = 0; SELECT pg_sleep(100)", { timeout_ms = 300 }))
  kit.until_sleepers(0)
end)

local function sweep_record_boundaries(db)
  for _, boundary in ipairs { 8192, 16384, 32768, 65536 } do
    for size = boundary - 128, boundary + 32 do
      t.equal(#kit.value(db, "SELECT repeat('x', ?) v", { size }), size)
    end
  end
end

t.test("replies of every size around TLS record boundaries finish", function()
  sweep_record_boundaries(verified { pool_size = 1 })
end)

t.test("so do replies in records of 16 kB, which PgBouncer sends", function()
  local bouncer = kit.bouncer {
    "pkt_buf = 131072",
    "client_tls_sslmode = require",
    "client_tls_cert_file = " .. server_crt,
    "client_tls_key_file = " .. server_key,
  }
  sweep_record_boundaries(verified { port = bouncer.port, pool_size = 1 })
end)

t.test("a change stream flows under TLS, around a record's boundary", function()
  t.sql "CREATE TABLE notes (n text); CREATE PUBLICATION notes FOR TABLE notes"
  local db, size = verified(), 0
  local _ <close> = t.ok(db:changes({ publication = "notes" }, function(change)
    size = #change.row.n
  end))
  for wanted = 16200, 16400 do
    t.ok(db:execute("INSERT INTO notes VALUES (repeat('x', ?))", { wanted }))
    t.eventually(function()
      return size == wanted
    end)
  end
end)

t.test("large parameters and replies cross under TLS", function()
  local db = verified { pool_size = 1, query_timeout_ms = 60000 }
  t.together(60, function(i)
    local text = string.char(64 + i):rep(math.random(300000))
    assert(kit.value(db, "SELECT ?::text v", { text }) == text)
  end)
end)
