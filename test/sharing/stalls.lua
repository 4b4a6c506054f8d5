-- What a real server does with stalled calls, and with those that are cut short. test/pool/simulation has how long
-- the others wait; here they must only get on while the stall lasts.
local faults = require "faults.kit"
local kit = require "sharing.kit"
local pg = require "pgev"
local t = require "support"

local function bystanders_get_on(least, by)
  local from = least()
  t.eventually(function() return least() >= from + by end, 30000)
end

t.test("a deferred foreign key that waits for a lock holds up nobody, and is cancelled", function()
  t.sql [[CREATE TABLE parents AS SELECT 1 AS id UNION SELECT 2; ALTER TABLE parents ADD PRIMARY KEY (id);
    CREATE TABLE kids (parent int REFERENCES parents DEFERRABLE INITIALLY DEFERRED)]]
  local db, sql = kit.pool(), "INSERT INTO kids VALUES (?)"
  kit.busy(db, function(least)
    kit.warm_together(db, sql, { 2 })
    kit.hold "SELECT FROM parents WHERE id = 1 FOR UPDATE"
    local insert = db:execute_async(sql, { 1 })
    faults.until_sql("SELECT count(*) FROM pg_locks WHERE NOT granted", "1")
    bystanders_get_on(least, 20)
    insert:cancel()
    faults.until_sql("SELECT count(*) FROM pg_locks WHERE NOT granted", "0")
  end)
  t.equal(t.sql "SELECT count(*) FROM kids WHERE parent = 1", "0")
end)

t.sql [[CREATE TABLE pace AS SELECT 0::float8 AS seconds; CREATE TABLE paced (n int);
  CREATE FUNCTION crawl() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN PERFORM pg_sleep(seconds) FROM pace; RETURN NEW; END $$;
  CREATE TRIGGER crawl BEFORE INSERT ON paced FOR EACH ROW EXECUTE FUNCTION crawl();
  CREATE FUNCTION spin() RETURNS int STABLE LANGUAGE plpgsql AS $$ DECLARE turns int = (SELECT seconds * 3e7 FROM pace);
    BEGIN FOR i IN 1..turns LOOP END LOOP; RETURN 1; END $$]]

-- Each starts work that is late as a whole, in statements that stay under the guard.
for name, start in pairs {
  writes = function(db) return db:execute_async("INSERT INTO paced VALUES (?)", { 1 }), 20 end,
  reads = function(db) return db:query_async "SELECT spin()", 100 end,
  ["merged reads"] = function(db) return db:query_async("SELECT spin() FROM pace WHERE 1 = ?", { 1 }), 20 end,
  ["the rows of a batch"] = function(db)
    local rows = {}
    for i = 1, 20 do
      rows[i] = { i }
    end
    return db:async(db.execute_many, db, "INSERT INTO paced VALUES (?)", rows), 1
  end,
} do
  t.test(("%s that have become slow all succeed, and take effect once"):format(name), function()
    t.sql "UPDATE pace SET seconds = 0"
    local db = kit.pool()
    local function start_all()
      local first, count = start(db)
      local futures = { first }
      for i = 2, count do
        futures[i] = start(db)
      end
      return futures
    end
    kit.busy(db, function()
      t.warm(function() return pg.all(start_all()):await() end)
      t.sql "UPDATE pace SET seconds = 0.04; DELETE FROM paced"
      t.ok(pg.all(start_all()):await())
      t.equal(t.sql "SELECT count(*) FROM paced", name:find "reads" and "0" or "20")
    end)
  end)
end

t.test("calls may leave from any place in the pile behind a lock", function()
  t.sql "UPDATE pace SET seconds = 0; DELETE FROM paced"
  local db, sql, futures = kit.pool(), "INSERT INTO paced VALUES (?)", {}
  kit.warm_together(db, sql, { 0 })
  local release = kit.hold "LOCK paced"
  for i = 1, 100 do
    futures[i] = db:execute_async(sql, { i })
  end
  faults.until_sql("SELECT count(*) > 0 FROM pg_locks WHERE NOT granted", "t")
  for i = 2, 100, 2 do
    futures[i]:cancel()
  end
  release()
  for i = 1, 100, 2 do
    t.ok(futures[i]:await())
  end
  t.equal(t.sql "SELECT count(*), count(DISTINCT n) FROM paced WHERE n % 2 = 1", "50|50")
end)

t.test("with the synchronous standby gone, reads go on, and the pool keeps to its size", function()
  local server = t.new_server()
  server:sql "CREATE TABLE ledger (n int); CREATE TABLE prices AS SELECT 1 AS n"
  local db, over = t.pool { url = server.url, query_timeout_ms = 300, application_name = "sized" }, false
  kit.warm_together(db, "INSERT INTO ledger VALUES (?)", { 1 })
  kit.warm_together(db, "SELECT n FROM prices WHERE n = ?", { 1 })
  server:sql "ALTER SYSTEM SET synchronous_standby_names = 'gone'"
  server:reload()
  local timeouts = 0
  t.together(40, function(i)
    if i == 1 then
      while timeouts < 4 * 39 do
        t.ok(db:query("SELECT n FROM prices WHERE n = ?", { 1 }, { timeout_ms = 20000 }))
        pg.sleep(5)
      end
      over = true
    end
    while not over do
      if not db:execute("INSERT INTO ledger VALUES (?)", { i }) then
        timeouts = timeouts + 1
      end
      pg.sleep(5)
    end
  end)
  -- Each new connection ends the backends of those that were given up.
  t.eventually(function()
    return tonumber(server:sql "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'sized'") <= 4
  end)
end)

t.test("a backend that outlives its connection is ended by the next", function()
  t.sql [[CREATE FUNCTION deaf() RETURNS void LANGUAGE plpgsql AS $$ BEGIN
    FOR i IN 1..1000 LOOP BEGIN PERFORM pg_sleep(1); EXCEPTION WHEN query_canceled THEN NULL; END; END LOOP; END $$]]
  local db = t.pool { pool_size = 1, query_timeout_ms = 200, application_name = "deaf" }
  for _ = 1, 3 do
    t.fails("timeout", db:query "SELECT deaf()")
    t.ok(db:ping { timeout_ms = 20000 })
  end
  faults.until_sql("SELECT count(*) FROM pg_stat_activity WHERE application_name = 'deaf'", "1")
end)
