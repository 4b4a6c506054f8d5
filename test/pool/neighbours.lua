-- What one caller's trouble must not do to the others.
local t = require "support"

t.test("a failed COMMIT spares the transaction that is still being sent behind it", function()
  t.sql [[CREATE TABLE doomed (n int); CREATE TABLE notes (body text);
    CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM pg_sleep(0.2); RAISE 'no'; END $$;
    CREATE CONSTRAINT TRIGGER late AFTER INSERT ON doomed INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION refuse()]]
  local db, rows = t.pool { pool_size = 1, query_timeout_ms = 60000 }, {}
  for i = 1, 3000 do
    rows[i] = { ("x"):rep(10000) }
  end
  t.ok(db:execute("INSERT INTO notes VALUES (?)", { "first" }))
  local failing = db:transaction_async(function(tx)
    tx:execute "INSERT INTO doomed VALUES (1)"
  end)
  t.ok(db:transaction(function(tx)
    tx:execute_many("INSERT INTO notes VALUES (?)", rows)
  end))
  t.fails("db_query_failed", failing:await())
  t.equal(t.sql "SELECT count(*) FROM notes", "3001")
end)

t.test("a batch whose result is too large is stopped on the server", function()
  local db = t.pool { pool_size = 1, max_result_bytes = 20000, query_timeout_ms = 60000 }
  local large = { "SELECT repeat('x', 30000)" }
  t.fails("result_too_large", db:batch { large, large, { "SELECT pg_sleep(60)" } })
  t.ok(db:ping { timeout_ms = 20000 })
end)

t.test("notices do not count towards the size of a result", function()
  local db = t.pool { max_result_bytes = 100000, query_timeout_ms = 60000 }
  t.ok(db:execute "DO $$ BEGIN FOR i IN 1..20000 LOOP RAISE NOTICE 'step %', i; END LOOP; END $$")
end)

t.test("a caller that retries at once lets a full queue drain", function()
  local db = t.pool { max_pending = 1 }
  local first, deadline = db:query_async "SELECT 1", t.now() + 20000
  repeat
    local ok = db:ping()
  until ok or t.now() > deadline
  t.equal(first:is_ready(), true)
end)
