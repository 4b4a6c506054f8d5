-- Whatever a function leaves in its session, the next caller finds none of it.
local faults = require "faults.kit"
local kit = require "sharing.kit"
local t = require "support"

t.sql [[CREATE EXTENSION pg_trgm; CREATE ROLE tenant; CREATE SCHEMA elsewhere; CREATE TABLE ids (id serial, caller int);
  CREATE TABLE pairs (n int UNIQUE INITIALLY DEFERRED); GRANT INSERT ON pairs TO tenant;
  CREATE FUNCTION litter(ending text) RETURNS void LANGUAGE plpgsql AS $$ BEGIN
    PERFORM set_config('app.tenant', 'ash', false), pg_try_advisory_lock(7), public.set_limit(0.9);
    CREATE TEMP TABLE scratch AS SELECT 1;
    EXECUTE 'LISTEN news';
    EXECUTE 'DECLARE kept CURSOR WITH HOLD FOR SELECT 1';
    EXECUTE format('SET search_path = %I', 'elsewhere');
    EXECUTE format('SET ROLE %I', 'tenant');
    IF ending = 'fails' THEN RAISE 'refused'; END IF;
    IF ending = 'fails at commit' THEN INSERT INTO public.pairs VALUES (1), (1); END IF;
  END $$;
  CREATE VIEW session AS SELECT current_user::text AS role, nullif(current_setting('app.tenant', true), '') AS tenant,
    current_setting('search_path') AS path, show_limit()::text AS threshold,
    (SELECT count(*) FROM pg_class WHERE relnamespace = pg_my_temp_schema()) AS temporary,
    (SELECT count(*) FROM pg_locks WHERE pid = pg_backend_pid()
      AND (locktype, classid, objid) = ('advisory', 0, 7)) AS locks,
    (SELECT count(*) FROM pg_listening_channels()) AS channels,
    (SELECT count(*) FROM pg_cursors WHERE is_holdable) AS cursors;
  GRANT SELECT ON session TO PUBLIC]]

local CLEAN = { role = "pgev", path = '"$user", public', threshold = "0.3", temporary = 0, locks = 0, channels = 0,
  cursors = 0 }
local LITTER = "SELECT public.litter(?)"

local function is_clean(db, but_for_locks)
  local session = t.ok(db:query_one "TABLE public.session")
  session.locks = but_for_locks and 0 or session.locks
  t.equal(session, CLEAN, "the session")
end

local function literal(ending)
  return (LITTER:gsub("%?", "'" .. ending .. "'"))
end

local WAYS = {
  ["a call"] = function(db, ending) return db:query(LITTER, { ending }) end,
  ["a call with pipeline = false"] = function(db, ending) return db:query(LITTER, { ending }, { pipeline = false }) end,
  ["a batch"] = function(db, ending) return db:batch { { "SELECT 1" }, { LITTER, { ending } } } end,
  ["a transaction"] = function(db, ending)
    return db:transaction(function(tx) tx:query(LITTER, { ending }) end)
  end,
  ["a transaction that is rolled back"] = function(db, ending)
    local ran
    db:transaction(function(tx)
      ran = tx:query(LITTER, { ending })
      return false, "undone"
    end)
    return ran and ending == "succeeds"
  end,
  ["a script"] = function(db, ending) return db:script(literal(ending)) end,
  ["a DO block"] = function(db, ending)
    return db:execute(("DO $$ BEGIN %s; END $$"):format(literal(ending):gsub("SELECT", "PERFORM")))
  end,
  ["a script with a DO block"] = function(db, ending) return db:script("DO 'BEGIN END'; " .. literal(ending)) end,
  ["a COPY"] = function(db, ending)
    return db:copy_to(("COPY (%s) TO STDOUT"):format(literal(ending)), function() end)
  end,
}

-- Each gives the pool that litters, and one that gets the same session.
local ROUTES = {
  directly = function()
    local db = kit.pool { pool_size = 1 }
    return db, db
  end,
  ["behind PgBouncer"] = function()
    local port = faults.bouncer { "pool_mode = transaction", "default_pool_size = 1" }.port
    return kit.pool { port = port, pool_size = 2 }, kit.pool { port = port, pool_size = 2 }
  end,
}

for route, new_pools in pairs(ROUTES) do
  for way, litter in pairs(WAYS) do
    for _, ending in ipairs { "succeeds", "fails", "fails at commit" } do
      t.test(("%s, which %s, leaves nothing: %s"):format(way, ending, route), function()
        local db, other = new_pools()
        -- Where a failure leaves no transaction open, a pooler takes the session away before anything can follow.
        local may_keep_lock = db ~= other and (ending == "fails at commit" or ending == "fails" and way == "a DO block")
        -- From the first call, until long after it has its class.
        t.together(6, function(caller)
          for _ = 1, 6 do
            if caller % 2 == 0 then
              is_clean(other, may_keep_lock)
            else
              t.equal((litter(db, ending)), ending == "succeeds")
            end
          end
        end)
        for _ = 1, 3 do
          t.equal((litter(db, ending)), ending == "succeeds")
          is_clean(other, may_keep_lock)
        end
      end)
    end
  end

  t.test("lastval on the pool fails every time, and says to use RETURNING: " .. route, function()
    local db = new_pools()
    t.together(20, function(caller)
      for _ = 1, 10 do
        t.ok(db:execute("INSERT INTO ids (caller) VALUES (?)", { caller }))
        t.contains(t.fails("db_query_failed", db:query "SELECT lastval()").message, "RETURNING")
        t.contains(t.fails("db_query_failed", db:query "SELECT currval('ids_id_seq')").message, "RETURNING")
      end
    end)
  end)

  t.test("in a transaction or a batch, lastval is the caller's own: " .. route, function()
    local db = new_pools()
    local INSERT, OWNER = "INSERT INTO ids (caller) VALUES (?)", "SELECT caller FROM ids WHERE id = lastval()"
    t.together(10, function(caller)
      for _ = 1, 6 do
        t.equal(t.ok(db:batch { { INSERT, { caller } }, { OWNER } })[2].rows, { { caller = caller } })
        t.ok(db:transaction(function(tx)
          tx:execute(INSERT, { caller })
          t.equal(t.ok(tx:query(OWNER)), { { caller = caller } })
        end))
      end
    end)
  end)

  t.test("after an insert of no rows, lastval is not an earlier caller's: " .. route, function()
    local db = new_pools()
    local INSERT, LAST = "INSERT INTO ids (caller) SELECT 1 WHERE ?", "SELECT lastval()"
    t.together(12, function() t.fails("db_query_failed", db:query(LAST)) end)
    t.eventually(function() return db:statements()[1].class == "opaque" end)
    kit.warm_together(db, INSERT, { true })
    t.fails("db_query_failed", db:batch { { INSERT, { false } }, { LAST } })
    kit.warm_together(db, INSERT, { true })
    t.fails("db_query_failed", db:transaction(function(tx)
      t.ok(tx:execute(INSERT, { false }))
      return tx:query(LAST)
    end))
  end)
end

t.test("where nothing asks for lastval, transactions keep a sequence's cached values", function()
  t.sql "CREATE TABLE cached_ids (id int GENERATED ALWAYS AS IDENTITY (CACHE 100), n int)"
  local db, INSERT = kit.pool { pool_size = 1 }, "INSERT INTO cached_ids (n) VALUES (?) RETURNING id"
  kit.warm_together(db, INSERT, { 0 })
  local function next_id()
    return t.ok(db:transaction(function(tx) return t.ok(tx:query_one(INSERT, { 1 })).id end))
  end
  local first = next_id()
  t.equal({ next_id(), next_id() }, { first + 1, first + 2 })
end)

t.test("a setting leaks neither after an eviction, nor after unrelated DDL", function()
  local db = kit.pool { pool_size = 1, statement_cache_size = 2 }
  for round = 1, 4 do
    for _ = 1, 5 do
      t.ok(db:query(LITTER, { "succeeds" }))
      is_clean(db)
    end
    t.warm(db.query, db, "SELECT " .. round)
    t.sql(("CREATE FUNCTION unrelated%d() RETURNS int RETURN 1"):format(round))
  end
end)

t.test("a deferred trigger still has the settings of its call", function()
  t.sql [[CREATE TABLE audited (n int); CREATE TABLE audit (n int, tenant text);
    CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS $$
      BEGIN INSERT INTO audit VALUES (NEW.n, current_setting('app.tenant')); RETURN NEW; END $$;
    CREATE CONSTRAINT TRIGGER audit AFTER INSERT ON audited INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION audit();
    CREATE FUNCTION become(n int) RETURNS int RETURN set_config('app.tenant', n::text, false)::int]]
  local db = kit.pool()
  t.together(20, function(caller)
    for _ = 1, 10 do
      t.ok(db:execute("INSERT INTO audited VALUES (become(?))", { caller }))
    end
  end)
  t.equal(t.sql "SELECT count(*) FROM audit WHERE n::text = tenant", "200")
end)

t.test("the pool's own settings and role survive a reset", function()
  t.sql "CREATE ROLE steward IN ROLE tenant SUPERUSER"
  local db = kit.pool { pool_size = 1, settings = { role = "steward", ["app.tenant"] = "oak", search_path = "public" } }
  t.together(6, function()
    for _ = 1, 6 do
      t.ok(db:query(LITTER, { "succeeds" }))
      t.equal(t.ok(db:query_one "SELECT role, tenant, path FROM public.session"),
        { role = "steward", tenant = "oak", path = "public" })
    end
  end)
end)

for name, command in pairs { role = "SET ROLE keeper", ["session user"] = "SET SESSION AUTHORIZATION keeper" } do
  t.test("PgBouncer's own settings survive a reset, with its " .. name, function()
    t.sql "DROP ROLE IF EXISTS keeper; CREATE ROLE keeper IN ROLE tenant"
    t.sql "CREATE OR REPLACE FUNCTION meddle() RETURNS text RETURN set_config('work_mem', '9MB', false)"
    local query = "SET work_mem = 7168; SET log_min_duration_statement = 60000; " .. command
    local port = faults.bouncer { "pool_mode = transaction", "default_pool_size = 1",
      database = ("connect_query='%s'"):format(query) }.port
    local db = kit.pool { port = port, application_name = "shop" }
    t.together(4, function()
      for _ = 1, 6 do
        t.ok(db:query "SELECT meddle()")
        t.equal(t.ok(db:query_one [[SELECT current_user::text AS role, current_setting('work_mem') AS memory,
          current_setting('log_min_duration_statement') AS slow, current_setting('application_name') AS name]]),
          { role = "keeper", memory = "7MB", slow = "1min", name = "shop" })
      end
    end)
  end)
end
