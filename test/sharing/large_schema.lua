-- A schema that is too large for one check to cover.
local kit = require "sharing.kit"
local t = require "support"

local TABLES = 200

t.sql(([[DO $$ BEGIN FOR n IN 1..%d LOOP
    EXECUTE format('CREATE TABLE t%%s (v float4)', n);
  END LOOP; END $$]]):format(TABLES))

local function insert(db, n, value)
  t.ok(db:execute(("INSERT INTO t%d VALUES (?)"):format(n), { value }))
end

local function sentinel_runs(db)
  return t.ok(db:query_one [[SELECT coalesce(sum(generic_plans + custom_plans), 0)::int AS runs
    FROM pg_prepared_statements WHERE statement LIKE '/* pgev''s sentinel%']]).runs
end

-- Until the sentinel alone verifies every statement.
local function warm(db)
  t.eventually(function()
    local before = sentinel_runs(db)
    for n = 1, TABLES do
      insert(db, n, 0)
    end
    return sentinel_runs(db) >= before + TABLES
  end, 60000)
end

for place, others in ipairs { 1, 2, 20 } do
  t.test(("a change to a table is seen after %d calls on another"):format(others), function()
    local db, changed = kit.pool { pool_size = 1 }, TABLES + 1 - place
    warm(db)
    t.sql(("ALTER TABLE t%d ALTER v TYPE float8"):format(changed))
    for _ = 1, others do
      insert(db, 1, 0)
    end
    insert(db, changed, 0.1)
    t.equal(t.sql(("SELECT max(v) FROM t%d"):format(changed)), "0.1")
  end)
end

t.test("after an ANALYZE the sentinel soon serves again, and nothing has failed", function()
  local db = kit.pool { pool_size = 1 }
  warm(db)
  local logged = kit.watch_log()
  t.sql "ANALYZE t7"
  warm(db)
  t.equal(logged "the schema has changed", 0)
end)
