-- copy_rows reuses the types of an earlier COPY, and confirms them as it starts.
local t = require "support"

t.sql [[
  CREATE DOMAIN coins AS int;
  CREATE TYPE mood AS ENUM ('sad');
  CREATE TYPE pair AS (a int, b int);
  CREATE ROLE scribe LOGIN]]

t.before_each(function()
  t.sql "DROP TABLE IF EXISTS filled; CREATE TABLE filled (v coins, m mood, p pair)"
end)

local function fill(db, value)
  return db:copy_rows("filled", { "v", "m" }, { { value, "sad" } })
end

local function errors_logged_by(fn)
  local before = #t.server:log()
  fn()
  return select(2, t.server:log():sub(before + 1):gsub("ERROR", ""))
end

t.test("it takes three round trips", function()
  local proxy = t.proxy()
  local db = t.pool { url = proxy.url, pool_size = 1 }
  t.ok(fill(db, 1))
  proxy:clear()
  t.ok(fill(db, 2))
  t.equal({ proxy:stats().round_trips, t.sql "SELECT sum(v) FROM filled" }, { 3, "3" })
end)

t.each_mode("another session's change of a column's type is seen at once", function(db)
  for _, change in ipairs {
    { "float4", 1.5, "1.5" }, { "int4", 7, "7" }, { "text", "007", "007" }, { "bytea", "007", "\\x303037" },
    { "timestamptz", 0, t.sql "SELECT to_timestamp(0)" }, { "int8", 0, "0" },
  } do
    t.ok(fill(db, nil))
    t.sql(("TRUNCATE filled; ALTER TABLE filled ALTER v TYPE %s USING NULL"):format(change[1]))
    local given = false
    t.ok(db:copy_rows("filled", { "v", "m" }, function()
      given = not given
      return given and { change[2] } or nil
    end))
    t.equal(t.sql "SELECT v FROM filled", change[3])
  end
end)

t.each_mode("so is a change of a composite's fields", function(db)
  t.ok(db:copy_rows("filled", { "p" }, { { { a = 1 } } }))
  t.sql "ALTER TYPE pair RENAME ATTRIBUTE a TO c; ALTER TYPE pair RENAME ATTRIBUTE b TO a"
  t.ok(db:copy_rows("filled", { "p" }, { { { a = 2 } } }))
  t.sql "ALTER TYPE pair RENAME ATTRIBUTE a TO b; ALTER TYPE pair RENAME ATTRIBUTE c TO a"
  t.equal(t.sql "SELECT string_agg(p::text, ' ') FROM filled", "(1,) (,2)")
end)

t.each_mode("a table or a column that has gone is reported as on first use", function(db)
  t.ok(fill(db, 1))
  t.sql "ALTER TABLE filled DROP m"
  t.equal(t.fails("syntax_error", fill(db, 1)).sqlstate, "42703")
  t.sql "DROP TABLE filled"
  t.equal(t.fails("syntax_error", fill(db, 1)).sqlstate, "42P01")
end)

t.each_mode("as a transaction's first statement, it keeps the modes, and is rolled back with it", function(db)
  t.ok(fill(db, 1))
  t.equal(t.fails("db_query_failed", db:transaction(function(tx)
    fill(tx, 2)
  end, { read_only = true })).sqlstate, "25006")
  t.fails("transaction_rolled_back", db:transaction(function(tx)
    t.ok(fill(tx, 4))
    t.equal(t.ok(tx:query_one "SELECT sum(v), current_setting('statement_timeout') AS t FROM filled"),
      { sum = 5, t = "5s" })
    return false
  end))
  t.equal(t.sql "SELECT sum(v) FROM filled", "1")
end)

t.each_mode("it times out on a lock with nothing applied", function(db)
  t.ok(fill(db, 1))
  local tx <close> = t.ok(t.pool():begin())
  t.ok(tx:execute "LOCK filled")
  t.equal(t.fails("timeout", db:copy_rows("filled", { "v", "m" }, { { 2 } }, { timeout_ms = 50 })).maybe_applied, false)
  t.ok(tx:rollback())
  t.ok(fill(db, 4))
  t.equal(t.sql "SELECT sum(v) FROM filled", "5")
end)

t.test("a role that may only insert is refused one look, and no more", function()
  t.sql "GRANT INSERT ON filled TO scribe"
  local db = t.pool { username = "scribe" }
  t.equal(errors_logged_by(function()
    for _ = 1, 8 do
      t.ok(fill(db, 1))
    end
  end), 1)
  t.equal(t.sql "SELECT sum(v) FROM filled", "8")
end)
