-- The statement cache never changes a result.
local t = require "support"

local function prepared(db, like)
  local sql = "SELECT count(*) AS n FROM pg_prepared_statements WHERE statement LIKE ?"
  return t.ok(db:query_one(sql, { like }, { prepare = false })).n
end

local function warm(db, ...)
  t.warm(db.query, db, ...)
end

t.before_each(function()
  t.sql "DROP TABLE IF EXISTS s; CREATE TABLE s (a int); INSERT INTO s VALUES (1)"
end)

t.test("a known statement costs one round trip, and no Parse", function()
  local proxy = t.proxy()
  local db = t.pool { url = proxy.url, pool_size = 1 }
  for _ = 1, 5 do -- until it has a sentinel too
    warm(db, "SELECT a FROM s WHERE a = ?", { 1 })
  end
  proxy:clear()
  for _ = 1, 20 do
    t.equal(t.ok(db:query("SELECT a FROM s WHERE a = ?", { 1 })), { { a = 1 } })
  end
  local stats, reruns = proxy:stats(), db:stats().rerun_total
  t.between(stats.round_trips, 20, 20 + 2 * reruns)
  t.between(stats.parses, 0, 2 * reruns)
end)

t.test("prepare = false, a cache of 0 and pooler mode prepare nothing", function()
  for _, case in ipairs { { {}, { prepare = false } }, { { statement_cache_size = 0 } }, { { pooler = true } } } do
    case[1].pool_size = 1
    local db = t.pool(case[1])
    warm(db, "SELECT a FROM s WHERE a = ?", { 1 }, case[2])
    t.equal(prepared(db, "%FROM s%"), 0)
  end
end)

t.test("a backend keeps at most statement_cache_size statements, merged forms included", function()
  local db = t.pool { pool_size = 1, statement_cache_size = 20, query_timeout_ms = 60000 }
  for n = 1, 100 do
    for _ = 1, 4 do
      t.together(4, function(i) t.ok(db:query(("SELECT %d AS numbered FROM s WHERE a = ?"):format(n), { i })) end)
    end
    t.between(prepared(db, "%AS numbered%"), 0, 20)
  end
  t.between(prepared(db, "%AS numbered%"), 10, 20)
  t.between(db:stats().merged_total, 1, math.huge)
end)

local function names_of_regulars(db)
  local sql = "SELECT array_agg(name ORDER BY name) AS names FROM pg_prepared_statements WHERE statement ~ '[r]egular'"
  return t.ok(db:query_one(sql, nil, { prepare = false })).names
end

for name, intrude in pairs {
  ["the variants of one text"] = function(db)
    local params = {}
    for i = 1, 10 do
      params[i] = math.random(2) == 1 and 5 or 5.5
    end
    local sql = "SELECT jsonb_build_object(" .. ("'k', ?"):rep(10, ", ") .. ") AS v"
    t.equal(t.ok(db:query_one(sql, params)).v, { k = params[10] })
  end,
  ["texts that are used once"] = function(db, n)
    t.ok(db:query(("SELECT a + %d FROM s"):format(n)))
  end,
} do
  t.test(name .. " evict nothing", function()
    local db = t.pool { pool_size = 1, statement_cache_size = 100 }
    local function use_regulars()
      for n = 1, 50 do
        warm(db, ("SELECT a + %d AS regular FROM s"):format(n))
      end
      return names_of_regulars(db)
    end
    use_regulars()
    local before = use_regulars()
    t.equal(#before, 50)
    for n = 1, 3000 do
      intrude(db, n)
    end
    t.equal(use_regulars(), before)
  end)
end

t.test("a text that is used once costs one round trip, and is not prepared", function()
  local proxy = t.proxy()
  local db = t.pool { url = proxy.url, pool_size = 1 }
  for n = 101, 130 do
    t.ok(db:query(("SELECT a + %d FROM s"):format(n)))
  end
  proxy:clear()
  for n = 1, 20 do
    t.ok(db:query(("SELECT a + %d FROM s"):format(n)))
  end
  local stats = proxy:stats()
  t.equal({ stats.round_trips, stats.parses, prepared(db, "%FROM s") }, { 20, 20, 0 })
end)

t.test("a cache of one serves many statements at once", function()
  local db = t.pool { pool_size = 2, statement_cache_size = 1 }
  t.together(30, function(caller)
    for i = 1, 20 do
      local n = math.random(5)
      t.equal(t.ok(db:query_one(("SELECT ?::int + %d AS v"):format(n), { caller * i })), { v = caller * i + n })
    end
  end)
end)

t.each_mode("a column that another session adds shows in SELECT *", function(db)
  warm(db, "SELECT * FROM s")
  t.sql "ALTER TABLE s ADD b int DEFAULT 2"
  t.equal(t.ok(db:query "SELECT * FROM s"), { { a = 1, b = 2 } })
  t.sql "ALTER TABLE s RENAME b TO c; ALTER TABLE s ALTER a TYPE text"
  t.equal(t.ok(db:query "SELECT * FROM s"), { { a = "1", c = 2 } })
end)

t.test("callers on every connection get the new column", function(db)
  local function read_all(want)
    t.together(200, function() t.equal(t.ok(db:query "SELECT * FROM s"), { want }) end)
  end
  read_all { a = 1 }
  read_all { a = 1 }
  t.sql "ALTER TABLE s ADD b int DEFAULT 2"
  read_all { a = 1, b = 2 }
end)

t.each_mode("a cached INSERT follows its column from int to bigint, and to text", function(db)
  warm(db, "INSERT INTO s VALUES (?)", { 1 })
  t.sql "ALTER TABLE s ALTER a TYPE bigint"
  t.ok(db:execute("INSERT INTO s VALUES (?)", { 5000000000 }))
  t.sql "ALTER TABLE s ALTER a TYPE text"
  t.ok(db:execute("INSERT INTO s VALUES (?)", { "many" }))
  t.equal(t.sql "SELECT string_agg(a, ' ' ORDER BY a) FROM s", "1 1 1 1 1 1 1 5000000000 many")
end)

t.each_mode("DDL through the pool is seen by the next call", function(db)
  warm(db, "SELECT a FROM s WHERE a = ?", { 1 })
  t.ok(db:execute "ALTER TABLE s ALTER a TYPE text USING '007'")
  t.equal(t.ok(db:query("SELECT a FROM s WHERE a = ?", { "007" })), { { a = "007" } })
end)

t.each_mode("a statement that failed works once its table exists", function(db)
  t.sql "DROP TABLE s"
  for _ = 1, 2 do
    t.equal(t.fails("syntax_error", db:query("SELECT a FROM s WHERE a = ?", { 1 })).sqlstate, "42P01")
  end
  t.sql "CREATE TABLE s AS SELECT 1 AS a"
  t.equal(t.ok(db:query("SELECT a FROM s WHERE a = ?", { 1 })), { { a = 1 } })
end)

t.test("each caller of a statement that cannot be parsed gets that error", function(db)
  t.together(50, function(i)
    t.equal(t.fails("syntax_error", db:query "SELECT nope").sqlstate, "42703")
    t.equal(t.fails("syntax_error", db:query("SELECT nope + ?", { i })).sqlstate, "42703")
  end)
end)

t.each_mode("statements that the server has forgotten are prepared again", function()
  local db = t.pool { pool_size = 1 }
  warm(db, "UPDATE s SET a = a + ?", { 1 })
  t.ok(db:execute "DO $$ BEGIN EXECUTE 'DEALLOCATE ALL'; END $$")
  warm(db, "UPDATE s SET a = a + ?", { 1 })
  t.equal(t.sql "SELECT a FROM s", "13")
end)

t.test("flush_statements drops what was prepared", function()
  local db = t.pool { pool_size = 1 }
  warm(db, "SELECT a FROM s")
  t.equal(prepared(db, "%FROM s"), 1)
  db:flush_statements()
  t.eventually(function() return prepared(db, "%FROM s") == 0 end)
  t.equal(t.ok(db:query "SELECT a FROM s"), { { a = 1 } })
end)

t.test("after flush_statements a new overload is seen at once, and statements are prepared again", function()
  t.sql "CREATE FUNCTION echo(int) RETURNS text RETURN $1::text"
  local db = t.pool { pool_size = 1 }
  warm(db, "SELECT echo(?)", { "007" })
  t.sql "CREATE FUNCTION echo(text) RETURNS text RETURN $1"
  db:flush_statements()
  t.equal(t.ok(db:query_one("SELECT echo(?)", { "007" })), { echo = "007" })
  warm(db, "SELECT echo(?)", { "007" })
  t.equal(prepared(db, "SELECT echo%"), 1)
end)

t.test("flush_statements fails no call that is under way, and applies none twice", function(db)
  t.together(20, function(caller)
    for i = 1, 30 do
      t.ok(db:execute("INSERT INTO s VALUES (?)", { caller * 100 + i }))
      t.equal(t.ok(db:query("SELECT a FROM s WHERE a = ?", { caller * 100 + i })), { { a = caller * 100 + i } })
      if caller == 1 and i % 5 == 0 then
        db:flush_statements()
      end
    end
  end)
end)
