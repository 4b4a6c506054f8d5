-- Behind a pooler, the pool's settings hold for every call, or the call is refused.
local faults = require "faults.kit"
local kit = require "sharing.kit"
local t = require "support"

t.sql [[CREATE SCHEMA game; CREATE TABLE game.debits (n int);
  CREATE PROCEDURE game.settle() LANGUAGE plpgsql AS $$ BEGIN INSERT INTO game.debits VALUES (1); COMMIT; END $$]]

local function bounced(settings)
  return kit.pool { port = faults.bouncer { "pool_mode = transaction" }.port, settings = settings }
end

t.test("default_transaction_read_only refuses each kind of write", function()
  local db, insert = bounced { default_transaction_read_only = "on" }, "INSERT INTO game.debits VALUES (1)"
  for _, outcome in ipairs {
    { db:execute(insert) }, { db:batch { { insert }, { insert } } }, { db:script(insert) },
    { db:script("BEGIN; COMMIT; " .. insert) }, { db:transaction(function(tx) tx:execute(insert) end) },
    { db:copy_rows({ "game", "debits" }, { "n" }, { { 1 } }) },
  } do
    t.equal(t.fails("db_query_failed", table.unpack(outcome)).sqlstate, "25006")
  end
end)

t.test("default_transaction_isolation holds, unless a transaction names another", function()
  local db = bounced { default_transaction_isolation = "serializable" }
  local function isolation(on)
    return faults.value(on, "SELECT current_setting('transaction_isolation') v")
  end
  for _ = 1, 3 do
    t.together(10, function() t.equal(isolation(db), "serializable") end)
  end
  t.equal(t.ok(db:transaction(isolation)), "serializable")
  t.equal(t.ok(db:transaction(isolation, { isolation = "read committed" })), "read committed")
end)

t.test("each transaction of a script has the search_path, and its errors their place", function()
  local db = bounced { search_path = "game" }
  t.ok(db:script [[BEGIN ISOLATION LEVEL REPEATABLE READ; CREATE TABLE one (); COMMIT;
    BEGIN; CREATE FUNCTION f() RETURNS int BEGIN ATOMIC SELECT 1; END; CREATE TABLE two (); END;
      CREATE TABLE three ();]])
  t.equal(t.sql "SELECT count(*) FROM pg_tables WHERE schemaname = 'game' AND tablename IN ('one', 'two', 'three')",
    "3")
  local sql = "BEGIN; SELECT 'é'; COMMIT; BEGIN; COMMIT; SELECT nope"
  t.equal(t.fails("syntax_error", db:script(sql)).position, utf8.len(sql) - 3)
end)

t.test("what cannot run in a transaction block works with no settings, and is refused with some", function()
  local bare, set = bounced(), bounced { search_path = "game" }
  for _, sql in ipairs { "CALL game.settle()", "VACUUM game.debits" } do
    for _, method in ipairs { "execute", "script" } do
      t.sql "TRUNCATE game.debits"
      local err = t.fails("db_query_failed", set[method](set, sql))
      t.contains(err.message, "behind a pooler")
      t.equal({ err.maybe_applied, t.sql "SELECT count(*) FROM game.debits" }, { false, "0" })
      t.ok(bare[method](bare, sql))
    end
  end
end)

t.test("a statement may have 8,000 parameters", function()
  local db, values = bounced(), {}
  for i = 1, 8000 do
    values[i] = i
  end
  local sql = ("SELECT count(*) v FROM bystanders WHERE id IN (%s)"):format(("?"):rep(8000, ","))
  t.equal(faults.value(db, sql, values), 50)
end)

t.test("reads are merged, and writes may share a commit", function()
  local db, insert = bounced { search_path = "game, public" }, "INSERT INTO debits VALUES (?)"
  kit.warm_together(db, "SELECT id FROM bystanders WHERE id = ?", { 2 })
  kit.warm_together(db, insert, { 0 })
  t.together(50, function(id) kit.read_or_write(db, id + id % 2) end)
  t.together(50, function(id) t.ok(db:execute(insert, { -id }, { group_commit = true })) end)
  t.equal(t.sql "SELECT count(*), count(DISTINCT n) FROM game.debits WHERE n < 0", "50|50")
  -- These count what was sent so, whatever a busy machine then makes of it.
  t.between(db:stats().merged_total, 2, math.huge)
  t.between(db:stats().group_commit_total, 2, math.huge)
end)

t.test("behind Pgpool-II, reads on a standby have the settings and the timeout", function()
  local standby = t.server:standby()
  for _, pooler in ipairs { "auto", true, false } do
    local port = faults.pgpool(standby).port
    local db = t.pool { port = port, pooler = pooler, settings = { search_path = "game, public" },
      query_timeout_ms = 7000 }
    local sql = [[SELECT inet_server_port() AS port, current_setting('search_path') AS path,
      current_setting('statement_timeout') AS timeout]]
    -- With pooler = true a read is in a transaction block, which Pgpool-II keeps on the primary.
    local server = pooler == true and t.server or standby
    t.equal(t.ok(db:query_one(sql)), { port = server.port, path = "game, public", timeout = "7s" })
    for _ = 1, pooler == true and 8 or 0 do
      t.together(20, function(id) kit.read_or_write(db, id) end)
    end
    t.ok(db:close())
  end
end)

for _, mode in ipairs { "raw", "streaming_replication" } do
  t.test(("behind Pgpool-II in %s mode, a batch is all or nothing"):format(mode), function()
    t.sql "DROP TABLE IF EXISTS halves; CREATE TABLE halves (n int)"
    local db = t.pool { port = faults.pgpool(t.server:standby(), mode).port }
    for _ = 1, 8 do
      t.fails("db_query_failed", db:batch {
        { "INSERT INTO halves VALUES (?)", { 1 } },
        { "INSERT INTO halves VALUES (1 / ?)", { 0 } },
      })
    end
    t.equal(t.sql "SELECT count(*) FROM halves", "0")
    t.ok(db:close())
  end)
end
