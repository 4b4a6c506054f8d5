-- DDL that changes what a name means, and none of the rows that it stood for.
local kit = require "sharing.kit"
local t = require "support"

t.before_each(function()
  t.sql "DROP SCHEMA IF EXISTS live, next, old CASCADE; CREATE SCHEMA live; CREATE SCHEMA next"
end)

-- A statement is verified by a check at first, and by a sentinel once that pays.
local function at_both_ages(name, body)
  for age, rounds in pairs { young = 1, old = 12 } do
    t.test(("%s (a statement that is %s)"):format(name, age), function()
      body(function(db, sql, params)
        for _ = 1, rounds do
          kit.warm_together(db, sql, params)
        end
      end)
    end)
  end
end

for spelling, name in pairs { ["with its schema"] = "live.codes", ["on the path"] = "codes" } do
  at_both_ages("two schemas that swap are seen at once, for a table named " .. spelling, function(warm)
    t.sql "CREATE TABLE live.codes (code int); CREATE TABLE next.codes (code text)"
    local db, sql = kit.pool { settings = { search_path = "live" } }, ("INSERT INTO %s VALUES (?)"):format(name)
    warm(db, sql, { "007" })
    t.sql "ALTER SCHEMA live RENAME TO old; ALTER SCHEMA next RENAME TO live"
    t.together(12, function() t.ok(db:execute(sql, { "007" })) end)
    t.equal(t.sql "SELECT code, count(*) FROM live.codes GROUP BY 1", "007|12")
  end)
end

-- The call after this must see the change, and the calls until then keep the statement in use.
local function use_for_three_seconds(db, sql, params)
  local from = t.now()
  t.eventually(function()
    t.ok(db:query(sql, params))
    return t.now() > from + 3000
  end)
end

at_both_ages("a function that is moved to shadow another is seen within 3 s", function(warm)
  t.sql [[CREATE SCHEMA old; CREATE FUNCTION old.echo(int) RETURNS text RETURN $1::text;
    CREATE FUNCTION next.echo(text) RETURNS text RETURN $1]]
  local db, sql = kit.pool { settings = { search_path = "live, old" } }, "SELECT echo(?)"
  warm(db, sql, { "007" })
  t.sql "ALTER FUNCTION next.echo SET SCHEMA live"
  use_for_three_seconds(db, sql, { "007" })
  t.equal(t.ok(db:query_one(sql, { "007" })), { echo = "007" })
end)

at_both_ages("a function that the pool's own DO block makes is seen at once", function(warm)
  t.sql "CREATE FUNCTION next.echo(int) RETURNS text RETURN $1::text"
  local db, sql = kit.pool { settings = { search_path = "live, next" } }, "SELECT echo(?)"
  warm(db, sql, { "007" })
  t.ok(db:execute "DO $$ BEGIN CREATE FUNCTION live.echo(text) RETURNS text RETURN $1; END $$")
  t.equal(t.ok(db:query_one(sql, { "007" })), { echo = "007" })
end)

at_both_ages("a table that shadows one in a function's body is seen within 3 s", function(warm)
  t.sql [[CREATE TABLE next.prices (n int); CREATE FUNCTION next.price(int) RETURNS int8 LANGUAGE plpgsql AS $$
    BEGIN RETURN (SELECT count(*) FROM prices); END $$]]
  local db, sql = kit.pool { settings = { search_path = "live, next" } }, "SELECT price(?)"
  warm(db, sql, { 1 })
  kit.until_merged(db, sql)
  t.sql "CREATE VIEW live.prices AS SELECT pg_try_advisory_lock(7)"
  use_for_three_seconds(db, sql, { 1 })
  local merged = db:stats().merged_total
  for _ = 1, 5 do
    t.together(12, function(i) t.ok(db:query(sql, { i })) end)
  end
  t.equal(db:stats().merged_total, merged, "the calls that were merged, though now opaque")
end)
