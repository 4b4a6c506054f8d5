-- A stream that cannot begin says why, at once.
local changes = require "changes"
local kit = require "faults.kit"
local t = require "support"

local function refused(code, db, options)
  options = options or {}
  options.publication = options.publication or "game"
  return t.fails(code, kit.within(0, db.changes, db, options, print))
end

t.test("misuse raises", function(db)
  t.raises("the options must be a table", db.changes, db, "game", print)
  t.raises("the handler must be a function", db.changes, db, { publication = "game" })
  t.raises("'publication' must be", db.changes, db, {}, print)
  t.raises("'publication' must be", db.changes, db, { publication = {} }, print)
  t.raises("must be a string", db.changes, db, { publication = { true } }, print)
  t.raises("unknown option 'slots'", db.changes, db, { publication = "game", slots = "a" }, print)
  t.raises("'failover' needs a named slot", db.changes, db, { publication = "game", failover = true }, print)
  t.raises("'after' needs a named slot", db.changes, db, { publication = "game", after = "" }, print)
  t.ok(db:transaction(function()
    t.raises("inside a transaction", db.changes, db, { publication = "game" }, print)
  end))
end)

t.test("a name that no slot can have is invalid_parameter", function(db)
  for _, slot in ipairs { "", "World", "a b", 'a" LOGICAL', ("a"):rep(64), "a\0b" } do
    refused("invalid_parameter", db, { slot = slot })
  end
  refused("invalid_parameter", db, { publication = "game\0" })
  changes.follow(db, { slot = ("9"):rep(63) })
end)

t.test("a missing publication is named, and no slot is made", function(db)
  local err = refused("db_query_failed", db, { publication = { "game", "Game" }, slot = "world" })
  t.equal({ err.sqlstate, t.sql "SELECT count(*) FROM pg_replication_slots" }, { "42704", "0" })
  t.contains(err.message, 'publication "Game" does not exist')
end)

t.test("a role needs REPLICATION, and nothing more", function()
  t.sql "CREATE ROLE ann LOGIN"
  local db = t.pool { user = "ann" }
  t.contains(refused("connection_failed", db).message, "a role with REPLICATION")
  t.sql "ALTER ROLE ann REPLICATION"
  local stream, seen = changes.follow(db, { slot = "world" })
  changes.insert(1)
  changes.await(seen, 1)
  t.ok(stream:drop())
end)

t.test("wal_level must be logical", function()
  for _, settings in ipairs { { "wal_level = replica" }, { "wal_level = minimal", "max_wal_senders = 0" } } do
    local server = t.new_server(table.unpack(settings))
    changes.set_up(server)
    local db = t.pool { port = server.port }
    local ok, err = kit.within(0, db.changes, db, { publication = "game" }, print)
    t.equal(ok, false)
    t.contains(err.message, "wal_level")
    server:stop()
  end
end)

t.test("a slot that is in use is refused, and its stream goes on", function(db)
  local _, seen = changes.follow(db, { slot = "world" })
  local err = refused("db_query_failed", db, { slot = "world" })
  t.equal(err.sqlstate, "55006")
  t.contains(err.message, '"world" is in use')
  changes.insert(1)
  changes.await(seen, 1)
  t.equal(seen.losses, 0)
end)

t.test("a slot of another kind or database is refused", function(db)
  t.sql "SELECT pg_create_physical_replication_slot('standby')"
  t.ok(t.pool({ database = "postgres" }):query "SELECT pg_create_logical_replication_slot('theirs', 'pgoutput')")
  for _, slot in ipairs { "standby", "theirs" } do
    t.contains(refused("db_query_failed", db, { slot = slot }).message, "not a pgoutput slot of this database")
  end
end)

t.test("a slot that was made with two_phase is refused", function(db)
  t.sql "SELECT pg_create_logical_replication_slot('world', 'pgoutput', false, true)"
  t.contains(refused("db_query_failed", db, { slot = "world" }).message, "two_phase")
end)

t.test("a server with no slot to spare says so", function(db)
  t.sql [[SELECT pg_create_physical_replication_slot('s' || n)
    FROM generate_series(1, current_setting('max_replication_slots')::int) n]]
  t.contains(tostring(refused("pool_exhausted", db)), "max_replication_slots")
end)

t.test("behind a pooler a stream needs listen_url", function()
  for _, settings in ipairs { {}, { "ignore_startup_parameters = replication" } } do
    local port = kit.bouncer(settings).port
    local db = t.pool { port = port }
    for _ = 1, 2 do -- before and after the pool has found the pooler
      t.raises("set listen_url", kit.within, 0, db.changes, db, { publication = "game" }, print)
      t.ok(db:ping())
    end
    local _ <close>, seen = changes.follow(t.pool { port = port, listen_url = t.server.url })
    t.sql "TRUNCATE players"
    changes.await(seen, 1)
  end
end)

t.test("a server that cannot be reached is reported when the time is up", function()
  local proxy = t.proxy()
  proxy:refuse()
  t.contains(refused("connection_failed", t.pool { port = proxy.port }, { timeout_ms = 200 }).message, "refused")
  t.contains(refused("connection_failed", t.pool { database = "absent" }).message, "absent")
end)
