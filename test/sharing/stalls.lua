-- A stall of any kind stays with its own calls. The benchmark measures how long the others wait; here
-- they must get on while the stall lasts.
local faults = require "faults.kit"
local kit = require "sharing.kit"
local pg = require "pgev"
local t = require "support"

local function bystanders_get_on(least, by)
  local from = least()
  t.eventually(function() return least() >= from + by end, 30000)
end

local function all_ready(futures)
  for _, future in ipairs(futures) do
    if not future:is_ready() then
      return false
    end
  end
  return true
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

-- Each starts work that takes the server seconds in all, in statements that stay under the guard.
for name, start in pairs {
  writes = function(db) return db:execute_async("INSERT INTO paced VALUES (?)", { 1 }), 100 end,
  reads = function(db) return db:query_async "SELECT spin()", 100 end,
  ["merged reads"] = function(db) return db:query_async("SELECT spin() FROM pace WHERE 1 = ?", { 1 }), 100 end,
  ["the rows of a batch"] = function(db)
    local rows = {}
    for i = 1, 60 do
      rows[i] = { i }
    end
    return db:async(db.execute_many, db, "INSERT INTO paced VALUES (?)", rows), 1
  end,
} do
  t.test(("%s that have become slow hold up no other table, and all succeed"):format(name), function()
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
    kit.busy(db, function(least)
      t.warm(function() return pg.all(start_all()):await() end)
      t.sql "UPDATE pace SET seconds = 0.04; DELETE FROM paced"
      local futures = start_all()
      bystanders_get_on(least, 3)
      t.equal(all_ready(futures), false)
      t.ok(pg.all(futures):await())
      t.equal(t.sql "SELECT count(*) FROM paced", name == "writes" and "100" or name:find "batch" and "60" or "0")
    end)
  end)
end

t.test("a backlog of calls that take a few milliseconds each holds up no other table", function()
  t.sql "UPDATE pace SET seconds = 0.004; DELETE FROM paced"
  local db, sql, futures = kit.pool(), "INSERT INTO paced VALUES (?)", {}
  kit.busy(db, function(least)
    t.warm(db.execute, db, sql, { 0 })
    for i = 1, 600 do
      futures[i] = db:execute_async(sql, { 1 })
    end
    bystanders_get_on(least, 3)
    t.equal(futures[500]:is_ready(), false)
    t.ok(pg.all(futures):await())
  end)
  t.equal(t.sql "SELECT count(*) FROM paced WHERE n = 1", "600")
end)

t.test("a pile of one heavy statement holds up neither another, nor a script", function()
  t.sql "UPDATE pace SET seconds = 0.02"
  local db, piled, other, futures = kit.pool(), "INSERT INTO paced VALUES (?)", "INSERT INTO paced VALUES (-?::int)", {}
  t.warm(db.execute, db, piled, { 1 })
  t.warm(db.execute, db, other, { 1 })
  for i = 1, 300 do
    futures[i] = db:execute_async(piled, { 1 })
  end
  t.together(10, function() t.ok(db:execute(other, { 1 })) end)
  t.ok(db:script "SELECT 1")
  t.equal(futures[250]:is_ready(), false)
  for i = 2, 300, 2 do -- they may leave from any place in the queue
    futures[i]:cancel()
  end
  for i = 1, 300, 2 do
    t.ok(futures[i]:await())
  end
end)

t.test("a read that has become slow gets as many calls through as it would with no sharing", function()
  t.sql [[UPDATE pace SET seconds = 0; CREATE FUNCTION nap(float8) RETURNS void STABLE LANGUAGE internal AS 'pg_sleep']]
  local function successes(pipeline)
    local db, count = t.pool { pipeline = pipeline, query_timeout_ms = 1000 }, 0
    local function call(i)
      local ok = db:query("SELECT nap(seconds) FROM pace WHERE ? > 0", { i })
      count = count + (ok and 1 or 0)
    end
    t.sql "UPDATE pace SET seconds = 0"
    t.warm(function() t.together(512, call) return true end)
    t.sql "UPDATE pace SET seconds = 0.044"
    count = 0
    t.together(512, call)
    return count
  end
  t.between(successes(true) / successes(false), 0.5, math.huge)
end)

t.test("between the ticks of a game, slow calls leave a connection for the next", function()
  local db, slow = kit.pool(), {}
  kit.warm_together(db, "SELECT id FROM bystanders WHERE id = ?", { 2 })
  kit.hold "LOCK paced"
  kit.read_or_write(db, 2)
  for i = 1, 8 do
    slow[i] = db:async(db.script, db, "TABLE paced")
  end
  for _ = 1, 5 do
    pg.sleep(100)
    t.ok(db:query("SELECT id FROM bystanders WHERE id = ?", { 2 }, { timeout_ms = 10000 }))
  end
  for _, future in ipairs(slow) do
    future:cancel()
  end
end)

t.test("with the synchronous standby gone, reads go on, and the pool keeps to its size", function()
  local server = t.new_server()
  server:sql "CREATE TABLE ledger (n int); CREATE TABLE prices AS SELECT 1 AS n"
  local db, over = t.pool { url = server.url, query_timeout_ms = 300, application_name = "sized" }, false
  kit.warm_together(db, "INSERT INTO ledger VALUES (?)", { 1 })
  kit.warm_together(db, "SELECT n FROM prices WHERE n = ?", { 1 })
  server:sql "ALTER SYSTEM SET synchronous_standby_names = 'gone'"
  server:reload()
  local reads, timeouts = 0, 0
  t.together(41, function(i)
    while i <= 40 and not over do
      if i == 1 then
        t.ok(db:query("SELECT n FROM prices WHERE n = ?", { 1 }, { timeout_ms = 20000 }))
        reads = reads + 1
      elseif not db:execute("INSERT INTO ledger VALUES (?)", { i }) then
        timeouts = timeouts + 1
      end
      pg.sleep(5)
    end
    for _ = 1, i == 41 and 20 or 0 do
      pg.sleep(200)
      t.eventually(function()
        return tonumber(server:sql "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'sized'") <= 4
      end, 2000)
    end
    over = true
  end)
  t.between(timeouts, 39, math.huge)
  t.between(reads, 50, math.huge)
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
