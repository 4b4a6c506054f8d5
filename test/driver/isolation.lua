-- No caller's session state reaches another.
local t = require "support"

local REFUSED = {
  ["transaction"] = {
    "BEGIN", "  /* x */ begin isolation level serializable", "START TRANSACTION", "COMMIT", "END", "ROLLBACK",
    "ABORT", "SAVEPOINT a", "RELEASE a", "PREPARE TRANSACTION 'a'", "; BEGIN", "-- x\r\nBEGIN",
  },
  ["connection"] = {
    "SET search_path = game", "set role pgev", "SET TIME ZONE 'UTC'", "RESET ALL", "DISCARD ALL",
    "CREATE TEMP TABLE a (n int)", "create local temporary table a (n int)", "SELECT 1 INTO TEMP a",
    "CREATE TABLE pg_temp.a (n int)", "CREATE OR REPLACE TEMP VIEW a AS SELECT 1", "SELECT pg_advisory_lock(1)",
    "SELECT pg_catalog.PG_TRY_ADVISORY_LOCK_SHARED (1)", 'SELECT "pg_advisory_lock"(1)',
  },
  ["listen"] = { "LISTEN a" },
  ["prepare"] = { "PREPARE a AS SELECT 1" },
  ["cursor"] = { "DECLARE a CURSOR WITH HOLD FOR SELECT 1" },
  ["copy_from"] = { "COPY kept FROM STDIN" },
  ["copy_to"] = { "COPY (SELECT 1) TO STDOUT" },
}

t.sql "CREATE TABLE kept (temp int, begin int)"

t.each_mode("a statement that would leave state behind raises, unsent, and names what to use", function()
  local proxy = t.proxy()
  local db = t.pool { url = proxy.url }
  for advice, statements in pairs(REFUSED) do
    for _, sql in ipairs(statements) do
      local accepted, raised = pcall(function()
        db:execute(sql)
      end)
      t.equal(accepted, false, "accepting " .. sql)
      t.contains(tostring(raised):lower(), advice)
      t.contains(raised, "isolation.lua:")
    end
  end
  t.equal(proxy:stats().bytes_up, 0)
end)

t.each_mode("statements that only look like those run", function(db)
  for _, sql in ipairs {
    "UPDATE kept SET temp = 1, begin = 2",
    "INSERT INTO kept (temp) VALUES (1)",
    "SELECT 'BEGIN; pg_advisory_lock(1)' AS commit -- SET",
    "SELECT pg_advisory_xact_lock(1)",
    "DO $$ BEGIN PERFORM 1; END $$",
    "ALTER TABLE kept ALTER temp SET DEFAULT 0",
    "CREATE TABLE IF NOT EXISTS temp (n int)",
    "INSERT INTO temp VALUES (1)",
  } do
    t.ok(db:execute(sql))
  end
end)

t.each_mode("several statements in one call do not run", function(db)
  local called, ok = pcall(db.execute, db, "INSERT INTO kept VALUES (77); BEGIN")
  t.equal(called and ok, false)
  t.equal(t.sql "SELECT count(*) FROM kept WHERE temp = 77", "0")
end)

t.each_mode("a session set_config is undone before the next call, and the pool's settings return", function()
  local db = t.pool { pool_size = 1, settings = { work_mem = "5MB" }, query_timeout_ms = 7000 }
  local read = "SELECT current_setting('work_mem') AS mem, nullif(current_setting('app.who', true), '') AS who"
  for _ = 1, 3 do
    t.ok(db:query("SELECT set_config('work_mem', '9MB', false), set_config('app.who', ?, false) AS b", { "ash" }))
    t.equal(t.ok(db:query_one(read)), { mem = "5MB" })
  end
end)

t.each_mode("a setting changed by a DO block, or through pg_settings, is undone too", function()
  local db = t.pool { pool_size = 1 }
  for _, sql in ipairs {
    "DO $$ BEGIN SET work_mem = '9MB'; END $$",
    "UPDATE pg_settings SET setting = '9000' WHERE name = 'work_mem'",
  } do
    t.ok(db:execute(sql))
    t.equal(t.ok(db:query_one "SHOW work_mem"), { work_mem = "4MB" })
  end
end)

t.test("a set_config never reaches the calls queued beside it", function()
  local db = t.pool { pool_size = 1 }
  t.together(40, function(i)
    for _ = 1, 5 do
      if i % 8 == 0 then
        t.ok(db:query("SELECT set_config('app.who', 'ash', ?)", { i % 16 == 0 }))
      else
        t.equal(t.ok(db:query_one "SELECT nullif(current_setting('app.who', true), '') AS who"), {})
      end
    end
  end)
end)
