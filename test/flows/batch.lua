-- batch, execute_many and script.
local flows = require "flows"
local t = require "support"

local INSERT, insert, ledger, value = flows.INSERT, flows.insert, flows.ledger, flows.value

local function each_id(first, last)
  local list = {}
  for id = first, last do
    list[#list + 1] = { id }
  end
  return list
end

t.each_mode("a batch gives each statement's rows and count, and each sees the ones before", function(db)
  for _ = 1, 3 do
    t.equal(t.ok(db:batch {
      { "INSERT INTO ledger VALUES (?, ?), (?, ?)", { 1, "a", 2, nil } },
      { "UPDATE ledger SET note = :note WHERE id = :id RETURNING id", { id = 2, note = "b" } },
      { "SELECT note FROM ledger ORDER BY id" },
      { "DELETE FROM ledger WHERE id = ANY($1)", { { 1, 2, 3 } } },
    }), {
      { rows = {}, affected = 2 },
      { rows = { { id = 2 } }, affected = 1 },
      { rows = { { note = "a" }, { note = "b" } }, affected = 2 },
      { rows = {}, affected = 2 },
    })
  end
end)

t.each_mode("a batch that fails anywhere applies nothing, and names the statement", function(db)
  local failures = {
    constraint_violation = { INSERT, { 1 } },
    syntax_error = { "SELECT ?::int FROM nowhere", { 1 } },
    db_query_failed = { "SELECT 1 / 0" },
    invalid_parameter = { INSERT, { 1.5 } },
  }
  for _ = 1, 3 do
    for code, failure in pairs(failures) do
      local err = t.fails(code, db:batch { { INSERT, { 1 } }, { "SELECT 1" }, failure, { INSERT, { 2 } } })
      t.equal({ err.index, err.maybe_applied, ledger() }, { 3, false, {} }, code)
    end
  end
  flows.assert_clean(db)
end)

t.each_mode("a batch whose rows cannot be decoded fails only if that keeps it from committing", function(db)
  local batch = { { "SELECT 1 AS id, 2 AS id" }, { INSERT, { 1 } }, { "SELECT 3 AS id" } }
  local err = t.fails("decode_failed", db:transaction(function(tx) return tx:batch(batch) end))
  t.equal({ err.maybe_applied, ledger() }, { false, {} })
  local results = t.ok(db:batch(batch))
  t.equal({ ledger(), results[1].err.code, results[1].affected, results[3].rows },
    { { 1 }, "decode_failed", 1, { { id = 3 } } })
  t.raises("two columns are named", function() return results[1].rows end)
  local picky = t.pool { decode = { date = error } }
  results = t.ok(picky:batch { { "SELECT current_date AS day" }, { INSERT, { 2 } } })
  t.equal({ ledger(), results[1].err.code, results[2].affected }, { { 1, 2 }, "decode_failed", 1 })
end)

t.each_mode("a deferred constraint fails a batch and an execute_many whole", function(db)
  local SQL = "INSERT INTO unique_at_commit VALUES (?)"
  for _ = 1, 3 do
    t.fails("constraint_violation", db:batch { { INSERT, { 1 } }, { SQL, { 1 } }, { SQL, { 1 } } })
    t.fails("constraint_violation", db:execute_many(SQL, { { 1 }, { 2 }, { 1 } }))
  end
  t.equal({ ledger(), value(db, "SELECT count(*) FROM unique_at_commit") }, { {}, 0 })
end)

t.each_mode("empty lists succeed", function(db)
  t.equal(t.ok(db:batch {}), {})
  t.equal(t.ok(db:execute_many(INSERT, {})), { affected = 0 })
end)

t.each_mode("a batch may use the table that it creates", function(db)
  local results = t.ok(db:batch {
    { "CREATE TABLE made (n int[])" },
    { "INSERT INTO made VALUES (?) RETURNING n", { { 1, 2 } } },
    { "DROP TABLE made" },
  })
  t.equal(results[2].rows, { { n = { 1, 2 } } })
end)

t.test("a batch of known statements takes one round trip", function()
  local proxy = t.proxy()
  local db = t.pool { url = proxy.url, pool_size = 1 }
  for id = 1, 8 do
    proxy:clear()
    t.ok(db:batch { { INSERT, { id } }, { "UPDATE ledger SET note = ? WHERE id = ?", { "a", id } } })
  end
  t.equal(proxy:stats().round_trips, 1)
end)

t.each_mode("a batch may hold more statements than the cache", function()
  local db, statements = t.pool { statement_cache_size = 4 }, {}
  for i = 1, 40 do
    statements[i] = { ("SELECT ?::int + %d AS n"):format(i), { i } }
  end
  for _ = 1, 3 do
    for i, result in ipairs(t.ok(db:batch(statements))) do
      t.equal(result.rows, { { n = 2 * i } })
    end
  end
end)

t.test("batches that run side by side fail alone, and a slow one is applied once", function()
  local db, expected = t.pool { pool_size = 2 }, {}
  local SLEEP = "SELECT pg_sleep(?)"
  for round = 0, 2 do
    t.together(30, function(i)
      local id = round * 100 + i * 2
      local ok = db:batch {
        { INSERT, { id } },
        { i % 10 == 1 and SLEEP or "SELECT ?::float8", { 0.06 } },
        { INSERT, { i % 3 == 0 and id or id + 1 } },
      }
      t.equal(ok, i % 3 ~= 0)
      table.move({ id, id + 1 }, 1, ok and 2 or 0, #expected + 1, expected)
    end)
  end
  table.sort(expected)
  t.equal(ledger(), expected)
end)

t.each_mode("a batch that times out applies nothing", function(db)
  flows.close_gate()
  t.fails("timeout", db:batch({ { INSERT, { 1 } }, { "SELECT pass_gate()" } }, { timeout_ms = 50 }))
  flows.assert_clean(db)
  t.equal(ledger(), {})
end)

t.each_mode("a batch whose answer is lost may have been applied, and is not sent again", function()
  local proxy = t.proxy()
  local db = t.pool { url = proxy.url }
  local batch = { { "INSERT INTO ledger SELECT count(*) FROM ledger" } }
  t.ok(db:batch(batch))
  proxy:cut_down(1)
  t.equal(t.fails("connection_lost", db:batch(batch)).maybe_applied, true)
  flows.assert_clean(db)
  t.equal(ledger(), { 0, 1 })
end)

t.test("a malformed list, or a statement that the pool forbids, raises and sends nothing", function(db)
  t.raises("transaction", db.batch, db, { { INSERT, { 1 } }, { "COMMIT" } })
  t.raises("SET", db.batch, db, { { INSERT, { 1 } }, { "SET work_mem = '9MB'" } })
  t.raises("2", db.batch, db, { { INSERT, { 1 } }, { 7 } })
  t.raises("list", db.batch, db, "SELECT 1")
  t.raises("list", db.execute_many, db, INSERT)
  t.equal(ledger(), {})
end)

t.test("a list with a hole, or with names for keys, is refused and not cut short", function(db)
  local lists = { { { 1 }, nil, { 3 } }, { [1] = { 1 }, [3] = { 3 } }, { first = { 1 } }, { { 1 }, 2 } }
  for i, list in ipairs(lists) do
    local returned, ok = pcall(db.execute_many, db, INSERT, list)
    t.equal({ returned and ok, ledger() }, { false, {} }, "list " .. i)
  end
end)

t.each_mode("execute_many adds up the counts, with positional or named parameters", function(db)
  t.equal(t.ok(db:execute_many(INSERT, each_id(1, 1000))), { affected = 1000 })
  t.equal(t.ok(db:execute_many("DELETE FROM ledger WHERE id % :n = 0", { { n = 2 }, { n = 2 }, { n = 5 } })),
    { affected = 600 })
end)

t.each_mode("a long execute_many is atomic, and names the row that failed", function(db)
  for code, bad in pairs { constraint_violation = 1, invalid_parameter = 1.5, db_query_failed = "x" } do
    local list = each_id(1, 5000)
    list[4999] = { bad }
    local err = t.fails(code, db:execute_many(INSERT, list, { timeout_ms = 60000 }))
    t.equal({ err.index, err.maybe_applied, ledger() }, { 4999, false, {} }, code)
  end
  flows.assert_clean(db)
end)

t.each_mode("execute_many does not deadlock when both directions overflow the socket", function(db)
  local list, text = {}, ("x"):rep(20000)
  for i = 1, 1000 do
    list[i] = { text }
  end
  t.equal(t.ok(db:execute_many("SELECT ?::text", list, { timeout_ms = 60000 })), { affected = 1000 })
end)

t.each_mode("batch, execute_many and script belong to the transaction that they run in", function(db)
  for _, commits in ipairs { false, true } do
    t.equal(db:transaction(function(tx)
      t.ok(tx:script "INSERT INTO ledger VALUES (1); INSERT INTO ledger VALUES (2)")
      t.ok(tx:batch { { INSERT, { 3 } }, { INSERT, { 4 } } })
      t.ok(tx:execute_many(INSERT, each_id(5, 6)))
      t.equal(ledger(), {})
      return commits, "undo"
    end), commits)
    t.equal(ledger(), commits and flows.range(1, 6) or {})
  end
end)

t.each_mode("a batch that fails in a transaction names its statement there too", function(db)
  t.equal(t.fails("constraint_violation", db:transaction(function(tx)
    tx:batch { { INSERT, { 1 } }, { INSERT, { 1 } } }
  end)).index, 2)
end)

t.each_mode("a script is sent as it is written", function(db)
  t.equal({ db:script [[
    -- Is this a placeholder? No; nor is :this.
    INSERT INTO ledger SELECT 1, '{"k": 1}'::jsonb ? 'k';
    DO $$ BEGIN INSERT INTO ledger VALUES (2, '??;'); END $$;
    SELECT * FROM generate_series(1, 1000);
  ]] }, { true })
  t.equal(flows.column(db, "SELECT note FROM ledger ORDER BY id"), { "true", "??;" })
  t.ok(db:script "")
  t.ok(db:script "-- nothing")
end)

t.test("a script saved with a BOM and CRLF runs, or the error names the BOM", function(db)
  local ok, err = db:script "\u{FEFF}INSERT INTO ledger VALUES (1);\r\n-- next\r\nINSERT INTO ledger VALUES (2);\r\n"
  assert(ok or err.message:find "BOM" or err.message:find "byte order mark", err)
  t.equal(ledger(), ok and { 1, 2 } or {})
end)

t.test("a script with a NUL in it is refused, not cut short", function(db)
  local returned, ok = pcall(db.script, db, "INSERT INTO ledger VALUES (1);\0 SELECT 1 / 0")
  t.equal({ returned and ok, ledger() }, { false, {} })
end)

t.each_mode("a script that fails is undone, and one that had committed says so", function(db)
  t.fails("constraint_violation", db:script "INSERT INTO ledger VALUES (1); INSERT INTO ledger VALUES (1)")
  t.equal(ledger(), {})
  local err = t.fails("db_query_failed", db:script "BEGIN; INSERT INTO ledger VALUES (1); COMMIT; SELECT 1 / 0")
  t.equal({ err.maybe_applied, ledger() }, { true, { 1 } })
end)

t.each_mode("a script that leaves a transaction open fails, and is rolled back", function()
  local db = t.pool { pool_size = 1 }
  t.contains(t.fails("db_query_failed", db:script "BEGIN; INSERT INTO ledger VALUES (1)"), "transaction")
  t.fails("db_query_failed", db:script "BEGIN; INSERT INTO ledger VALUES (1); SELECT 1 / 0")
  t.ok(insert(db, 2))
  flows.assert_clean(db)
  t.equal(ledger(), { 2 })
end)

t.each_mode("a script's session state is gone afterwards", function()
  local db = t.pool { pool_size = 1 }
  t.ok(db:script [[SET work_mem = '9MB'; CREATE TEMP TABLE scratch (n int); LISTEN c; PREPARE p AS SELECT 1;
    SELECT pg_advisory_lock(1); SET ROLE pg_monitor]])
  flows.assert_clean(db)
end)

t.each_mode("a script with COPY in it ends, and leaves the connection usable", function()
  local db = t.pool { pool_size = 1 }
  for _, sql in ipairs { "COPY ledger FROM STDIN", "COPY (SELECT generate_series(1, 9999)) TO STDOUT" } do
    local returned, ok = pcall(db.script, db, "INSERT INTO ledger VALUES (1); " .. sql)
    flows.assert_clean(db)
    t.equal(ledger(), returned and ok and { 1 } or {})
    t.ok(db:execute "DELETE FROM ledger")
  end
end)

t.each_mode("a script has no budget unless it is given one", function()
  local db = t.pool { query_timeout_ms = 100, call_timeout_ms = 90 }
  t.ok(db:script "SELECT pg_sleep(0.2)")
  t.fails("timeout", db:script("INSERT INTO ledger VALUES (1); SELECT pg_sleep(30)", { timeout_ms = 50 }))
  t.eventually(function() return flows.backends "state <> 'idle'" == 0 end)
  t.equal(ledger(), {})
end)

t.each_mode("a script may be a command that cannot run in a transaction", function(db)
  t.ok(db:script "VACUUM ledger")
  t.ok(db:script("VACUUM ledger", { timeout_ms = 20000 }))
end)

t.each_mode("statements that were cached before a script changed their table still work", function(db)
  t.ok(db:script "DROP TABLE IF EXISTS shape; CREATE TABLE shape (v int)")
  local SQL = "INSERT INTO shape VALUES (?) RETURNING v"
  for _ = 1, 3 do
    t.equal(value(db, SQL, { 1 }), 1)
  end
  t.ok(db:script "ALTER TABLE shape ALTER v TYPE text")
  t.equal(t.ok(db:transaction(function(tx) return value(tx, SQL, { "a" }) end)), "a")
end)
