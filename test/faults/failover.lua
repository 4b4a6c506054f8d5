local kit = require "faults.kit"
local pg = require "pgev"
local t = require "support"

local PORT = "SELECT inet_server_port() v"

local primary = t.server
primary:sql "CREATE TABLE debits (id int)"
local standby = primary:standby()

local function pool_for(target, first, second)
  return t.pool { host = "127.0.0.1,127.0.0.1", port = first.port .. "," .. second.port, target_session_attrs = target }
end

local function moves_to(db, server)
  t.eventually(function()
    local ok, row = db:query_one(PORT)
    return ok and row.v == server.port
  end)
end

t.test("target_session_attrs routes each pool", function()
  local writer, reader = pool_for("read-write", standby, primary), pool_for("standby", primary, standby)
  local either = pool_for("prefer-standby", primary, standby)
  t.equal(kit.value(writer, PORT), primary.port)
  t.equal(kit.value(reader, PORT), standby.port)
  t.equal(kit.value(either, PORT), standby.port)
  t.equal(t.fails("db_query_failed", reader:execute "INSERT INTO debits VALUES (1)").sqlstate, "25006")
end)

t.test("after a crash and a promotion, writes and subscriptions move, and no write is lost or doubled", function()
  primary:sql "ALTER SYSTEM SET synchronous_standby_names = '*'"
  primary:reload()
  kit.until_sql("SELECT sync_state FROM pg_stat_replication", "sync", primary)
  local db, outcomes, done = pool_for("read-write", primary, standby), {}, { [primary.port] = 0, [standby.port] = 0 }
  local sub <close> = t.ok(db:listen "news")
  local reader = pool_for("standby", primary, standby)
  t.ok(reader:ping())
  t.together(17, function(worker)
    if worker == 17 then
      t.eventually(function()
        return done[primary.port] > 200
      end)
      primary:crash()
      pg.sleep(200)
      return standby:promote()
    end
    while done[standby.port] < 200 do
      local id = #outcomes + 1
      outcomes[id] = "pending"
      local ok, row = db:query_one("INSERT INTO debits VALUES (?) RETURNING inet_server_port() AS port", { id })
      assert(ok or row.retryable, row)
      outcomes[id] = kit.outcome(ok, row)
      if ok then
        done[row.port] = done[row.port] + 1
      end
    end
  end)
  kit.audit(standby, "debits", outcomes)

  t.fails("gap", sub:wait(30000))
  t.ok(db:notify("news", "crowned"))
  t.equal(t.ok(sub:wait(30000)), "crowned")
  t.eventually(function()
    local ok, err = reader:query(PORT, nil, { timeout_ms = 300 })
    return not ok and err.code == "connection_failed"
  end)
end)

t.test("connections leave a server that turns read-only", function()
  local first, second = t.new_server(), t.new_server()
  local db = pool_for("read-write", first, second)
  kit.fill(db, 4)

  t.ok(db:transaction(function(tx)
    t.ok(tx:query "SELECT 1")
  end, { read_only = true }))
  t.equal(select(2, db:transaction(function(tx)
    tx:execute "CREATE TABLE refused ()"
  end, { read_only = true })).sqlstate, "25006")
  t.ok(db:connection(function(conn)
    t.ok(conn:execute "SET default_transaction_read_only = on")
    t.ok(conn:query "SELECT 1")
  end))
  kit.fill(db, 4)
  t.equal(db:stats().destroy_total, 0, "the connections that a caller's own READ ONLY cost")

  first:sql "ALTER SYSTEM SET default_transaction_read_only = on"
  first:reload()
  moves_to(db, second)
  t.eventually(function()
    local moved = true
    t.together(8, function()
      moved = kit.value(db, "SELECT inet_server_port() v, pg_sleep(0.01)") == second.port and moved
    end)
    return moved
  end)
end)
