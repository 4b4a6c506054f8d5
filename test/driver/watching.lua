-- on_query hears of every call, with its tag.
local pg = require "pgev"
local t = require "support"

t.sql "CREATE TABLE seats (n int UNIQUE DEFERRABLE INITIALLY DEFERRED)"
t.before_each(function()
  t.sql "TRUNCATE seats"
end)

-- Gives a pool, its reports, and a function that takes them as lines of "sql [tag] [code]".
local function watched(config)
  local reports = {}
  config = config or {}
  function config.on_query(call)
    reports[#reports + 1] = call
  end
  return t.pool(config), reports, function()
    local lines = {}
    for i, call in ipairs(reports) do
      lines[i] = call.sql .. (call.tag and " #" .. call.tag or "") .. (call.ok and "" or " " .. call.code)
      reports[i] = nil
    end
    return lines
  end
end

t.each_mode("a transaction's steps are reported, and inherit its tag", function()
  local db, _, taken = watched()
  t.ok(db:transaction(function(tx)
    tx:query "SELECT 1"
    tx:query("SELECT 2", nil, { tag = "own" })
    tx:transaction(function(inner) inner:query "SELECT 3" end)
    tx:transaction(function(inner) inner:query "SELECT 1 / 0" end, { tag = "try" })
    tx:notify("news", "secret")
  end, { tag = "buy" }))
  t.equal(taken(), {
    "BEGIN #buy", "SELECT 1 #buy", "SELECT 2 #own",
    "SAVEPOINT #buy", "SELECT 3 #buy", "RELEASE SAVEPOINT #buy",
    "SAVEPOINT #try", "SELECT 1 / 0 #try db_query_failed", "ROLLBACK TO SAVEPOINT #try",
    "NOTIFY #buy", "COMMIT #buy",
  })
  t.ok(db:connection(function(conn) conn:query "SELECT 1" end))
  t.equal(taken(), { "(acquire)", "SELECT 1", "(release)" })
end)

t.each_mode("a failed COMMIT is reported as one", function()
  local db, _, taken = watched()
  t.fails("constraint_violation", db:transaction(function(tx) tx:execute "INSERT INTO seats VALUES (1), (1)" end))
  t.equal(taken(), { "BEGIN", "INSERT INTO seats VALUES (1), (1)", "COMMIT constraint_violation" })
end)

t.test("the wait for a connection is reported with BEGIN", function()
  local db, reports, taken = watched { pool_size = 1, acquire_timeout_ms = 400 }
  local holder = db:query_async "SELECT pg_sleep(0.1)"
  t.ok(db:transaction(function() end))
  t.equal(reports[#reports - 1].sql, "BEGIN")
  t.between(reports[#reports - 1].wait_ms, 90, 5000)
  t.ok(holder:await())
  taken()
  holder = db:query_async "SELECT pg_sleep(3)"
  t.fails("pool_exhausted", db:begin { tag = "late" })
  t.equal(taken(), { "BEGIN #late pool_exhausted" })
  holder:cancel()
end)

t.each_mode("a COPY is reported once, with its rows", function()
  local db, reports, taken = watched()
  local rows = {}
  for i = 1, 20000 do
    rows[i] = { i }
  end
  t.ok(db:copy_rows("seats", { "n" }, rows, { tag = "load" }))
  t.equal(reports[2].rows, 20000)
  t.equal(taken(), { "BEGIN #load", 'COPY "seats" FROM STDIN #load', "COMMIT #load" })
  t.fails("cancelled", db:transaction(function(tx)
    tx:copy_to("COPY seats TO STDOUT", function() end)
    tx:copy_from("COPY seats FROM STDIN", error)
  end, { tag = "move" }))
  t.equal(taken(),
    { "BEGIN #move", "COPY seats TO STDOUT #move", "COPY seats FROM STDIN #move cancelled", "ROLLBACK #move" })
end)

t.test("every kind of call carries its tag, as it was when the call was made", function()
  local db, reports, taken = watched()
  local options = { tag = "a" }
  local pending = db:query_async("SELECT 1", nil, options)
  options.tag = "b"
  t.ok(pending:await())
  t.ok(db:batch({ { "SELECT 2" }, pg.sql("SELECT ?", { pg.sql "3" }) }, options))
  t.ok(db:execute_many("SELECT ?::int", { { 1 }, { 2 } }, options))
  t.ok(db:script("SELECT 4", options))
  t.ok(db:ping(options))
  t.ok(db:listen "news"):close()
  t.equal(taken(),
    { "SELECT 1 #a", "SELECT 2; SELECT 3 #b", "SELECT ?::int #b", "SELECT 4 #b", "SELECT 1 #b", "LISTEN" })
  local request = {}
  t.ok(t.ok(db:cursor("SELECT 1", nil, { tag = request })):fetch())
  t.equal(#reports, 4)
  for _, call in ipairs(reports) do
    assert(rawequal(call.tag, request), call.sql)
  end
end)

---- slow_query_ms ----

t.sql [[
  CREATE TABLE tolls (n int);
  CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(0.25); RETURN NULL; END';
  CREATE CONSTRAINT TRIGGER slow AFTER INSERT ON tolls INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION dawdle()]]

local function slow_calls()
  local found = {}
  for _, line in ipairs(t.logs) do
    found[#found + 1] = line:match "slow call at .-%.lua:%d+: %d+ ms, of which %d+ waiting for a connection: (.*)"
  end
  return found
end

t.each_mode("slow_query_ms logs each slow call with its SQL, and no parameter", function()
  local db = t.pool { slow_query_ms = 200 }
  t.ok(db:query("SELECT pg_sleep(0.25),\n?::text", { "secret" }))
  t.ok(db:transaction(function(tx) tx:execute "INSERT INTO tolls VALUES (1)" end))
  t.ok(db:script "SELECT 1; SELECT pg_sleep(0.25)")
  t.ok(db:copy_to("COPY (SELECT pg_sleep(0.25)) TO STDOUT", function() end))
  t.fails("timeout", db:query("SELECT pg_sleep(9)", nil, { timeout_ms = 250 }))
  t.ok(db:query "SELECT 'quick'")
  t.equal(slow_calls(), {
    "SELECT pg_sleep(0.25),\\n?::text", "COMMIT", "SELECT 1; SELECT pg_sleep(0.25)",
    "COPY (SELECT pg_sleep(0.25)) TO STDOUT", "SELECT pg_sleep(9)",
  })
  t.lacks(table.concat(t.logs), "secret")
end)

t.test("slow_query_ms leaves none of a burst out, and counts the wait for a connection", function()
  local db = t.pool { slow_query_ms = "100", pool_size = 1 }
  t.together(21, function(i)
    t.ok(db:transaction(function() pg.sleep(i == 1 and 150 or 0) end))
  end)
  t.eventually(function() return #slow_calls() >= 20 end)
  t.equal(slow_calls()[20], "BEGIN")
end)
