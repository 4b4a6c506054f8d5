-- A call that starts after another session's DDL has committed gives what a new pool would give.
local faults = require "faults.kit"
local kit = require "sharing.kit"
local pg = require "pgev"
local t = require "support"

t.sql "CREATE EXTENSION citext; CREATE TABLE other (n int); ALTER DATABASE pgev SET TimeZone = 'UTC'"

-- The column's type before and after, a value for each, and the text that must then be stored.
local CHANGES = {
  { "timestamp", "timestamptz", "2000-01-01", "2030-01-01 10:00+05", "2030-01-01 05:00:00+00" },
  { "int", "text", 1, "007", "007" },
  { "bytea", "text", "a", "plain", "plain" },
  { "float8", "numeric", 1.5, "0.1234567890123456789012", "0.1234567890123456789012" },
}

local UPDATE = "UPDATE changing SET v = ? WHERE id = ?"

local function create(type)
  t.sql(("DROP TABLE IF EXISTS changing; CREATE TABLE changing (id int PRIMARY KEY, v %s);"
    .. "INSERT INTO changing SELECT generate_series(1, 20)"):format(type))
end

local function each_id(fn)
  for id = 1, 20 do
    fn(id)
  end
end

-- Each writes value to all rows. Those that have work of their own under way call alter themselves.
local WAYS = {
  alone = function(db, value, alter)
    alter()
    each_id(function(id) t.ok(db:execute(UPDATE, { value, id })) end)
  end,
  pipelined = function(db, value, alter)
    alter()
    t.together(20, function(id) t.ok(db:execute(UPDATE, { value, id })) end)
  end,
  ["in a group commit"] = function(db, value, alter)
    alter()
    t.together(20, function(id) t.ok(db:execute(UPDATE, { value, id }, { group_commit = true })) end)
  end,
  unprepared = function(db, value, alter)
    alter()
    t.together(20, function(id) t.ok(db:execute(UPDATE, { value, id }, { prepare = false })) end)
  end,
  ["in a batch"] = function(db, value, alter)
    local list = {}
    each_id(function(id) list[id] = { value, id } end)
    alter()
    t.ok(db:execute_many(UPDATE, list))
  end,
  ["first in a transaction"] = function(db, value, alter)
    alter()
    t.ok(db:transaction(function(tx) each_id(function(id) tx:execute(UPDATE, { value, id }) end) end))
  end,
  ["in the middle of a transaction"] = function(db, value, alter)
    t.sql "TRUNCATE other"
    t.ok(db:transaction(function(tx)
      tx:execute "INSERT INTO other VALUES (1)"
      alter()
      t.ok(tx:transaction(function(inner) each_id(function(id) inner:execute(UPDATE, { value, id }) end) end))
    end, { idle_ms = 0 }))
    t.equal(t.sql "SELECT count(*) FROM other", "1")
  end,
  ["in a COPY"] = function(db, value, alter)
    local rows = {}
    each_id(function(id) rows[id] = { id, value } end)
    t.sql "DELETE FROM changing"
    alter()
    t.ok(db:copy_rows("changing", { "id", "v" }, rows))
  end,
}

local POOLS = {
  direct = function() return kit.pool() end,
  blocking = function() return kit.pool { async = false } end,
  uncached = function() return kit.pool { statement_cache_size = 0 } end,
  ["behind a pooler"] = function() return kit.pool { port = faults.bouncer { "pool_mode = transaction" }.port } end,
}

for pool_name, new_pool in pairs(POOLS) do
  for way, write in pairs(WAYS) do
    t.test(("a changed column gets the value as written: %s, %s"):format(way, pool_name), function()
      local db = new_pool()
      for i, change in ipairs(CHANGES) do
        local from, to, before, after, stored = table.unpack(change)
        create(from)
        -- Both before a statement has its class, and long after.
        for _ = 1, i % 2 == 0 and 1 or 6 do
          write(db, before, function() end)
        end
        write(db, after, function() t.sql(("ALTER TABLE changing ALTER v TYPE %s"):format(to)) end)
        t.equal(t.sql "SELECT v, count(*) FROM changing GROUP BY 1", stored .. "|20", to)
      end
    end)
  end

  t.test("a lookup follows its column from text to citext: " .. pool_name, function()
    local db, sql = new_pool(), "SELECT id FROM changing WHERE v = ?"
    create "text"
    t.sql "UPDATE changing SET v = 'ash' WHERE id = 7"
    kit.warm_together(db, sql, { "ASH" })
    t.sql "ALTER TABLE changing ALTER v TYPE citext"
    t.together(20, function() t.equal(t.ok(db:query(sql, { "ASH" })), { { id = 7 } }) end)
  end)

  t.test("a column's enum may be replaced, and the old one dropped: " .. pool_name, function()
    local db = new_pool()
    t.sql "DROP TYPE IF EXISTS mood CASCADE; CREATE TYPE mood AS ENUM ('calm')"
    create "mood"
    kit.warm_together(db, UPDATE, { "calm", 1 })
    t.warm(db.query, db, "SELECT ?::mood", { "calm" })
    t.sql [[ALTER TYPE mood RENAME TO old_mood; CREATE TYPE mood AS ENUM ('calm', 'cross');
      ALTER TABLE changing ALTER v TYPE mood USING v::text::mood; DROP TYPE old_mood]]
    t.ok(db:transaction(function(tx) tx:execute(UPDATE, { "cross", 1 }) end))
    t.equal(t.ok(db:query_one("SELECT ?::mood", { "cross" })), { mood = "cross" })
  end)

  t.test("a function may be made anew with another parameter type: " .. pool_name, function()
    local db = new_pool()
    t.sql "DROP FUNCTION IF EXISTS echo; CREATE FUNCTION echo(int) RETURNS text RETURN $1::text"
    kit.warm_together(db, "SELECT echo(?)", { "007" })
    t.sql "DROP FUNCTION echo; CREATE FUNCTION echo(numeric) RETURNS text RETURN $1::text"
    t.equal(t.ok(db:query_one("SELECT echo(?)", { "7.0" })), { echo = "7.0" })
  end)

  t.test("in a transaction, a new column shows at once: " .. pool_name, function()
    local db = new_pool()
    create "int"
    local function read(alter)
      return db:transaction(function(tx)
        tx:execute "DELETE FROM other"
        alter()
        return select(2, tx:query_one "SELECT * FROM changing WHERE id = 1")
      end, { idle_ms = 0 })
    end
    t.warm(read, function() end)
    t.equal(t.ok(read(function() t.sql "ALTER TABLE changing ADD w int DEFAULT 2" end)), { id = 1, w = 2 })
  end)
end

-- Each makes a plain read set a local setting, which its neighbours in a group would see.
for name, ddl in pairs {
  ["a view"] = "CREATE OR REPLACE VIEW watched AS SELECT id FROM base WHERE become() <> ''",
  ["a policy"] = "ALTER TABLE base ENABLE ROW LEVEL SECURITY",
  ["a function's body"] = "CREATE OR REPLACE FUNCTION visible() RETURNS bool LANGUAGE plpgsql AS "
    .. "$$ BEGIN RETURN become() <> ''; END $$",
} do
  t.test("a read leaves its groups at once after a change to " .. name, function()
    t.sql [[DROP SCHEMA IF EXISTS w CASCADE; DROP ROLE IF EXISTS watcher; CREATE ROLE watcher LOGIN;
      CREATE SCHEMA w AUTHORIZATION watcher; SET search_path = w; CREATE TABLE base AS SELECT 1 AS id;
      CREATE FUNCTION become() RETURNS text LANGUAGE sql AS $$ SELECT set_config('app.who', 'ash', true) $$;
      CREATE FUNCTION visible() RETURNS bool LANGUAGE plpgsql AS $$ BEGIN RETURN true; END $$;
      CREATE VIEW watched WITH (security_invoker) AS SELECT id FROM base WHERE visible();
      CREATE POLICY p ON base USING (become() <> ''); GRANT SELECT ON base, watched TO watcher]]
    local db = kit.pool { username = "watcher", settings = { search_path = "w" } }
    local function burst()
      t.together(40, function(i)
        local sql = i % 2 == 1 and "SELECT id FROM watched"
          or "SELECT nullif(current_setting('app.who', true), '') AS id"
        t.equal(t.ok(db:query_one(sql)), { id = i % 2 == 1 and 1 or nil })
      end)
    end
    for round = 1, 12 do
      burst()
      if round == 8 then
        t.sql("SET search_path = w; " .. ddl)
      end
    end
  end)
end

t.test("a running ANALYZE or VACUUM fails no call, and applies none twice", function()
  create "int DEFAULT 0"
  local db, janitor, over, made = kit.pool(), kit.pool(), false, 0
  local logged = #t.server:log()
  local ADD = "UPDATE changing SET v = v + ? WHERE id = ?"
  t.together(21, function(id)
    if id == 21 then
      for i = 1, 30 do
        t.ok(janitor:execute("INSERT INTO changing VALUES (?)", { 100 + i }))
        t.ok(janitor:execute(i % 2 == 0 and "ANALYZE changing" or "VACUUM changing"))
        pg.sleep(30)
      end
      over = true
    end
    while not over do
      t.ok(db:query("SELECT v FROM changing WHERE id = ?", { id }))
      t.ok(db:execute(ADD, { 1, id }))
      t.ok(db:transaction(function(tx)
        tx:execute "DELETE FROM other"
        tx:execute(ADD, { 1, id })
      end))
      made = made + 2
    end
  end)
  t.equal(t.sql "SELECT sum(v) FROM changing", tostring(made))
  t.lacks(t.server:log():sub(logged), "schema has changed")
end)

for name, run in pairs {
  ["queued calls"] = function(db, statements)
    return db:async(function()
      t.together(#statements, function(i) t.ok(db:query(table.unpack(statements[i]))) end)
    end):await()
  end,
  ["a batch"] = function(db, statements) return db:batch(statements) end,
  ["a transaction's batch"] = function(db, statements)
    return db:transaction(function(tx) t.ok(tx:batch(statements)) end)
  end,
} do
  t.test("a statement that has left the cache still follows a change: " .. name, function()
    t.sql "DROP TABLE IF EXISTS evicted; CREATE TABLE evicted AS SELECT 1 AS id, 0 AS n"
    local db, sql = t.pool { statement_cache_size = 4 }, "UPDATE evicted SET n = n + ? WHERE id = 1"
    kit.warm_together(db, sql, { 0 })
    t.sql "ALTER TABLE evicted ADD extra int"
    local statements = { { sql, { 1 } } }
    for i = 1, 10 do
      statements[i + 1] = { "SELECT " .. i }
    end
    t.ok(run(db, statements))
    t.equal(t.sql "SELECT n FROM evicted", "1")
  end)
end
