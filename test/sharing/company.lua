-- What hides in the catalog gives the same result in company as alone.
local faults = require "faults.kit"
local kit = require "sharing.kit"
local t = require "support"

t.sql "CREATE EXTENSION dblink"

local function repeat_together(db, callers, times, sql)
  t.together(callers, function(caller)
    for i = 1, times do
      t.ok(db:query(sql, { (caller - 1) * times + i }))
    end
  end)
end

t.test("an overload of a built-in that writes under a handler keeps every row", function()
  t.sql [[CREATE TABLE logged (n int); CREATE FUNCTION log(int, text) RETURNS int LANGUAGE plpgsql AS $$
    BEGIN INSERT INTO logged VALUES ($1); RETURN 1; EXCEPTION WHEN OTHERS THEN RETURN 0; END $$]]
  local db = kit.pool()
  kit.busy(db, function() repeat_together(db, 20, 50, "SELECT log(?::int, 'x'::text)") end)
  t.equal(t.sql "SELECT count(*), count(DISTINCT n) FROM logged", "1000|1000")
end)

t.sql [[CREATE TABLE pl AS SELECT 1 AS id;
  CREATE FUNCTION local_time(pl) RETURNS text LANGUAGE sql AS $$ SELECT set_config('TimeZone', 'Asia/Tokyo', true) $$;
  CREATE DOMAIN zoned AS int CHECK (set_config('TimeZone', 'Asia/Tokyo', true) <> '')]]

for _, sql in ipairs { "SELECT p.local_time FROM pl p WHERE id <> ?", "SELECT ?::zoned AS v" } do
  t.test("a local time zone reaches no other caller: " .. sql, function()
    local db = kit.pool { settings = { TimeZone = "UTC" } }
    kit.busy(db, function() repeat_together(db, 10, 30, sql) end, function(_, id)
      local row = t.ok(db:query_one("SELECT '2030-01-01 00:00Z'::timestamptz::text AS v FROM pl WHERE id <= ?", { id }))
      t.equal(row.v, "2030-01-01 00:00:00+00")
    end)
  end)
end

t.test("a function that notifies is delivered, beside a read that fails", function()
  t.sql "CREATE FUNCTION zone(int) RETURNS int LANGUAGE sql AS $$ SELECT 1 FROM pg_notify('zones', $1::text) $$"
  local db, seen = kit.pool(), {}
  local sub <close> = t.ok(db:listen "zones")
  kit.busy(db, function() repeat_together(db, 20, 50, "SELECT zone(?)") end, function(_, id)
    t.equal((db:query("SELECT 1 / (id - ?) FROM pl", { id % 25 })), id % 25 ~= 1)
  end)
  for _ = 1, 1000 do
    local payload = t.ok(sub:wait(20000))
    assert(not seen[payload], "delivered twice")
    seen[payload] = true
  end
end)

t.test("a slow trigger's remote write is made once", function()
  t.sql(([[CREATE TABLE remote (n int); CREATE TABLE orders (n int);
    CREATE FUNCTION ship() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
      PERFORM dblink_exec('%s', 'INSERT INTO remote VALUES (' || NEW.n || ')');
      PERFORM pg_sleep(0.08) WHERE NEW.n > 10; RETURN NEW; END $$;
    CREATE TRIGGER ship BEFORE INSERT ON orders FOR EACH ROW EXECUTE FUNCTION ship()]]):format(t.server.url))
  local db = kit.pool()
  kit.busy(db, function() repeat_together(db, 1, 13, "INSERT INTO orders VALUES (?)") end)
  t.equal(t.sql "SELECT count(*), count(DISTINCT n) FROM remote", "13|13")
end)

t.test("a slow trigger that handles query_canceled never meets the guard", function()
  t.sql [[CREATE TABLE quotes (n int, price text);
    CREATE FUNCTION quote() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
      PERFORM pg_sleep(0.08) WHERE NEW.n > 10; NEW.price = 'normal'; RETURN NEW;
    EXCEPTION WHEN query_canceled THEN NEW.price = 'fallback'; RETURN NEW; END $$;
    CREATE TRIGGER quote BEFORE INSERT ON quotes FOR EACH ROW EXECUTE FUNCTION quote()]]
  local db = kit.pool()
  kit.busy(db, function() repeat_together(db, 1, 13, "INSERT INTO quotes VALUES (?)") end)
  t.equal(t.sql "SELECT price, count(*) FROM quotes GROUP BY 1", "normal|13")
end)

t.test("a call with pipeline = false is never stopped to be run again", function()
  t.sql "CREATE SEQUENCE tickets"
  local db, sql = kit.pool(), "SELECT nextval('tickets') AS n, pg_sleep(?)"
  kit.busy(db, function()
    for n = 1, 13 do
      t.equal(t.ok(db:query_one(sql, { n > 10 and 0.08 or 0 }, { pipeline = false })).n, n)
    end
  end)
end)

t.each_mode("a literal that names the present is that of each call", function(db)
  for _, literal in ipairs {
    "E'now'::timestamptz", "$$now$$::timestamptz", [['{"now"}'::timestamptz[] ]], [['["now",)'::tstzrange]],
  } do
    local last
    for _ = 1, 8 do
      local v = t.ok(db:query_one(("SELECT %s::text AS v"):format(literal))).v
      assert(v ~= last, literal .. " is frozen")
      last = v
    end
  end
end)

t.test("the role's statement_timeout holds, unless the pool or the call sets one", function()
  t.sql "CREATE ROLE hasty LOGIN; ALTER ROLE hasty SET statement_timeout = '200ms'"
  local db, sleep = t.pool { username = "hasty" }, "SELECT pg_sleep(0.4)"
  t.fails("timeout", db:query(sleep))
  t.fails("timeout", db:script(sleep))
  t.fails("timeout", db:transaction(function(tx) tx:query(sleep) end))
  t.ok(db:query(sleep, nil, { timeout_ms = 60000 }))
  t.equal(t.ok(db:query_one "SHOW statement_timeout"), { statement_timeout = "200ms" })
  t.ok(t.pool { username = "hasty", query_timeout_ms = 60000 }:query(sleep))
  t.sql "ALTER ROLE hasty SET statement_timeout = '1h'"
  t.equal(t.ok(t.pool { username = "hasty" }:query_one "SHOW statement_timeout"), { statement_timeout = "5s" })
end)

t.test("reads that wait for the lock of DDL which makes them write lose no row, beside one that fails", function()
  t.sql [[CREATE TABLE doors AS SELECT generate_series(0, 9) AS id; CREATE TABLE visits (id int);
    CREATE FUNCTION visit(int) RETURNS bool LANGUAGE plpgsql AS $$ BEGIN RETURN 1 / $1 >= 0; END $$]]
  local db, admin = kit.pool { pool_size = 1 }, kit.pool()
  local sql = "SELECT visit(id) FROM doors WHERE id = ?"
  kit.warm_together(db, sql, { 1 })
  -- It commits as soon as the group waits, which is well within the guard.
  local ddl = admin:async(admin.script, admin, [[ALTER TABLE doors ADD extra int;
    CREATE OR REPLACE FUNCTION visit(int) RETURNS bool LANGUAGE plpgsql AS $$
      BEGIN INSERT INTO visits VALUES ($1); RETURN 1 / $1 >= 0; END $$;
    DO $$ BEGIN WHILE NOT EXISTS (SELECT FROM pg_locks WHERE NOT granted) LOOP
      PERFORM pg_sleep(0.001); END LOOP; END $$]])
  faults.until_sleepers(1)
  t.together(4, function(i)
    t.equal((db:query(sql, { i % 4 }, { prepare = i % 2 == 0 })), i < 4)
  end)
  t.ok(ddl:await())
  t.equal(t.sql "SELECT string_agg(id::text, ' ' ORDER BY id) FROM visits", "1 2 3")
end)

t.test("an operator that writes, on an enum that occurs only as a literal, keeps every row", function()
  t.sql [[CREATE TYPE card AS ENUM ('ace'); CREATE TABLE played (n int);
    CREATE FUNCTION play(card, int) RETURNS bool LANGUAGE sql AS $$ INSERT INTO played VALUES ($2) RETURNING true $$;
    CREATE OPERATOR ### (FUNCTION = play, LEFTARG = card, RIGHTARG = int)]]
  local db = kit.pool()
  kit.busy(db, function() repeat_together(db, 20, 20, "SELECT 'ace' ### ?::int") end, function(_, id)
    t.equal((db:query("SELECT 1 / (id - ?) FROM pl", { id % 25 })), id % 25 ~= 1)
  end)
  t.equal(t.sql "SELECT count(*), count(DISTINCT n) FROM played", "400|400")
end)

t.test("a SQL function's SELECT INTO TEMP works for every caller", function()
  t.sql "CREATE FUNCTION copied(int) RETURNS void LANGUAGE sql AS $$ SELECT 1 AS n INTO TEMP copy $$"
  repeat_together(kit.pool(), 10, 10, "SELECT copied(?)")
end)

t.test("the guard shows neither in a text, nor in a view, nor in a function", function()
  t.sql [[CREATE VIEW limited AS SELECT current_setting('statement_timeout') AS v;
    CREATE FUNCTION limit_now() RETURNS text LANGUAGE plpgsql AS $$
      BEGIN RETURN current_setting('statement_timeout'); END $$]]
  local db = kit.pool()
  for _, sql in ipairs {
    "SELECT current_setting('statement_timeout') AS v", "TABLE limited", "SELECT limit_now() AS v",
    "SELECT setting::int / 60000 || 'min' AS v FROM pg_settings WHERE name = 'statement_timeout'",
  } do
    t.together(10, function()
      for _ = 1, 10 do
        t.equal(t.ok(db:query_one(sql)), { v = "1min" }, sql)
      end
    end)
  end
end)

t.test("a literal that only looks like the present keeps no statement from being prepared and merged", function()
  t.sql [[CREATE TABLE offers AS SELECT 1 AS id, 'Buy now' AS label, '{"today": 5}'::jsonb AS doc]]
  for _, sql in ipairs {
    "SELECT id FROM offers WHERE label = 'Buy now' AND id = ?", "SELECT doc->>'today' FROM offers WHERE id = ?",
  } do
    local db = kit.pool { pool_size = 1 }
    kit.warm_together(db, sql, { 1 })
    kit.until_merged(db, sql)
    t.between(t.ok(db:query_one "SELECT count(*) FROM pg_prepared_statements WHERE statement ~ 'FROM [o]ffers'").count,
      1, 2, sql)
  end
end)
