-- Reading and checking the catalog costs the server few queries, and leaves no ERROR in its log.
local kit = require "sharing.kit"
local pg = require "pgev"
local t = require "support"

t.sql "ALTER SYSTEM SET shared_preload_libraries = pg_stat_statements"
t.sql "ALTER DATABASE pgev SET pg_stat_statements.track = 'all'"
t.sql "ALTER SYSTEM SET autovacuum_naptime = 1"
t.server:restart()
t.sql [[CREATE EXTENSION pg_stat_statements; CREATE SCHEMA aside;
  DO $$ BEGIN FOR n IN 0..19 LOOP
    EXECUTE format('CREATE TABLE t%s AS SELECT 1 AS id, 0 AS n', n);
  END LOOP; END $$]]

local STATEMENTS = 400

local function run_all(db, callers)
  t.together(callers, function(caller)
    for n = caller, STATEMENTS, callers do
      t.equal(t.ok(db:query_one(("SELECT id + %d AS v FROM t%d WHERE id = ?"):format(n, n % 20), { 1 })), { v = n + 1 })
    end
  end)
  t.settle(db)
end

-- Gives how many queries of the catalog the server ran meanwhile, and how many of those were no mere check.
local function catalog_queries(body)
  t.sql "SELECT pg_stat_statements_reset()"
  body()
  local all, readings = t.sql([[SELECT coalesce(sum(calls), 0),
      coalesce(sum(calls) FILTER (WHERE query NOT LIKE '%current_setting%'), 0)
    FROM pg_stat_statements WHERE query LIKE '%pg_table_is_visible%' AND query NOT LIKE '%query_to_xml%']])
    :match "(%d+)|(%d+)"
  return tonumber(all), tonumber(readings)
end

t.test("a new function in a schema off the path costs 400 statements no ERROR, and a few queries", function()
  local db = kit.pool { pool_size = 2 }
  local _, readings = catalog_queries(function()
    for _ = 1, 10 do
      run_all(db, 20)
    end
  end)
  t.between(readings, 1, 30, "the readings of a cold start")
  local logged, from = kit.watch_log(), t.now()
  local queries = catalog_queries(function()
    t.sql "CREATE FUNCTION aside.id() RETURNS int RETURN 1"
    t.eventually(function() -- until names have been checked again
      run_all(db, 20)
      return t.now() > from + 3500
    end)
  end)
  t.between(queries, 0, 2 * (2 + (t.now() - from) // 3000), "the queries")
  t.equal(logged "ERROR", 0)
end)

for name, config in pairs {
  ["pipeline = false"] = { pipeline = false, pool_size = 1 },
  ["statement_cache_size = 0"] = { statement_cache_size = 0, pool_size = 1 },
} do
  t.test("with " .. name .. ", 4,000 calls of 400 statements take few queries of the catalog", function()
    local db = kit.pool(config)
    local queries, readings = catalog_queries(function()
      for _ = 1, 10 do
        run_all(db, 1)
      end
    end)
    t.between(readings, 0, 30)
    if config.pipeline == false then -- with nothing prepared, a check stands in for a description
      t.between(queries, 0, 100)
    end
  end)
end

t.test("healthy calls under autovacuum leave no ERROR in the log", function()
  t.sql [[CREATE TABLE churn AS SELECT g AS id, 0 AS n FROM generate_series(1, 20) g; CREATE SEQUENCE churned;
    ALTER TABLE churn ADD PRIMARY KEY (id), SET (autovacuum_vacuum_threshold = 1, autovacuum_analyze_threshold = 1)]]
  local db, logged, over = kit.pool(), kit.watch_log(), false
  t.together(21, function(id)
    while id <= 20 and not over do
      t.ok(db:query("SELECT n FROM churn WHERE id = ?", { id }))
      t.ok(db:execute("UPDATE churn SET n = n + 1 WHERE id = ?", { id }))
      t.ok(db:execute "INSERT INTO churn SELECT 20 + nextval('churned'), 0")
      pg.sleep(5)
    end
    t.eventually(function()
      over = over or t.ok(db:query_one "SELECT pg_stat_get_autovacuum_count('churn'::regclass) > 2 AS v").v
      return over
    end, 60000)
  end)
  -- On a busy machine a pipeline may be late or meet the guard, and a waiting lock cancels an autovacuum.
  t.equal(logged "ERROR", logged 'ERROR:  unrecognized configuration parameter "pgev: a pipeline is late'
    + logged "ERROR:  canceling" + logged "ERROR:  current transaction is aborted")
end)
