-- A server that withholds its catalog, or its advisory locks, costs only speed.
local kit = require "sharing.kit"
local t = require "support"

t.sql [[CREATE ROLE guest LOGIN; CREATE TABLE entries (id int); GRANT ALL ON entries, bystanders TO guest;
  CREATE FUNCTION enter(id int) RETURNS int LANGUAGE plpgsql AS $$
    BEGIN EXECUTE 'INSERT INTO entries VALUES ($1)' USING id; RETURN id; END $$]]

local function revoke(what)
  t.sql(("REVOKE %s FROM PUBLIC"):format(what))
  t.defer(function() t.sql(("GRANT %s TO PUBLIC"):format(what)) end)
end

local function enter_together(db)
  t.sql "TRUNCATE entries"
  t.together(30, function(caller)
    for id = caller * 10, caller * 10 + 9 do
      t.equal(t.ok(db:query_one("SELECT enter(?)", { id }, { timeout_ms = 10000 })), { enter = id })
      kit.read_or_write(db, id % 50 + 1)
    end
  end)
  t.equal(t.sql "SELECT count(*), count(DISTINCT id) FROM entries", "300|300")
end

t.test("with pg_proc revoked there is one warning, and calls still share", function()
  revoke "SELECT ON pg_proc"
  local proxy, logged = t.proxy(), kit.watch_log()
  local db = kit.pool { port = proxy.port, username = "guest", pool_size = 2 }
  enter_together(db)
  t.equal(#t.logs, 1)
  t.contains(t.logs[1], "could not read the catalog")
  t.between(logged "permission denied", 1, 2)
  t.between(db:stats().create_total, 1, 2)

  t.settle(db)
  proxy:clear()
  t.together(100, function(id) t.ok(db:query("SELECT enter(" .. id .. ")")) end)
  t.between(proxy:stats().syncs, 1, 50, "the Syncs of 100 calls")
  t.contains(t.fails("syntax_error", db:classify "SELECT 1").message, "permission denied")
end)

local ADVISORY = t.sql "SELECT string_agg(oid::regprocedure::text, ', ') FROM pg_proc WHERE proname ~ '^pg_.*advisory'"

t.test("with the advisory lock functions revoked, each call runs once, and nothing fails", function()
  revoke("EXECUTE ON FUNCTION " .. ADVISORY)
  local logged = kit.watch_log()
  enter_together(kit.pool { username = "guest" })
  t.equal({ logged "permission denied", t.logs }, { 0, {} })
end)

for name, functions in pairs { all = ADVISORY, ["only the fence's"] = "pg_try_advisory_xact_lock(int8)" } do
  t.test(("a pool that is in use gets over it, when %s are revoked"):format(name), function()
    local db = kit.pool { username = "guest", pool_size = 1 }
    enter_together(db)
    revoke("EXECUTE ON FUNCTION " .. functions)
    local logged = kit.watch_log()
    enter_together(db)
    t.between(logged "permission denied", 1, 10)
  end)
end

t.test("where only the fence's function is revoked, a function's lock is still released", function()
  t.sql "CREATE FUNCTION take() RETURNS bool RETURN pg_try_advisory_lock(7)"
  revoke "EXECUTE ON FUNCTION pg_try_advisory_xact_lock(int8)"
  local db = kit.pool { username = "guest" }
  t.ok(db:query "SELECT take()")
  t.settle(db)
  t.equal(t.sql "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'", "0")
end)
