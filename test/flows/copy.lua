local flows = require "flows"
local pg = require "pgev"
local t = require "support"

local insert, ledger, value, yielding = flows.insert, flows.ledger, flows.value, flows.yielding
local IDS_IN, ID = "COPY ledger (id) FROM STDIN", { "id" }
local ENDLESS_OUT = "COPY (SELECT generate_series(1, 2000000000), repeat('x', 1000)) TO STDOUT"

local function copied_out(on, sql)
  local chunks = {}
  local result = t.ok(on:copy_to(sql, function(chunk) chunks[#chunks + 1] = chunk end))
  return table.concat(chunks), result.affected
end

-- Gives count rows, then what ending() does.
local function ids_then(count, ending)
  local id = 0
  return function()
    id = id + 1
    if id <= count then
      return { id }
    end
    return ending()
  end
end

local function as_lines(rows)
  return function()
    local row, err = rows()
    if row then
      return row[1] .. "\n"
    end
    return row, err
  end
end

t.each_mode("copy_rows takes a list or an iterator, of any length", function(db)
  t.equal(t.ok(db:copy_rows("ledger", ID, {})), { affected = 0 })
  t.equal(t.ok(db:copy_rows("ledger", { "note", "id" }, { { "a", -2 }, { nil, -1 } })), { affected = 2 })
  t.equal(t.ok(db:copy_rows({ "public", "ledger" }, ID, ids_then(5000, function() end))), { affected = 5000 })
  t.equal(t.sql "SELECT count(*), count(note), sum(id) FROM ledger", "5002|1|12502497")
  flows.assert_clean(db)
end)

t.each_mode("an iterator may reuse one table for every row", function(db)
  local row = { 0 }
  t.ok(db:copy_rows("ledger", ID, function()
    row[1] = row[1] + 1
    return row[1] <= 3 and row or nil
  end))
  t.equal(ledger(), { 1, 2, 3 })
end)

t.each_mode("copy_rows stores what the same parameters would", function(db)
  t.sql [[DROP TABLE IF EXISTS kinds; DROP TYPE IF EXISTS suit; DROP DOMAIN IF EXISTS document;
    CREATE TYPE suit AS ENUM ('a b', 'c'); CREATE DOMAIN document AS jsonb;
    CREATE TABLE kinds (way text, n int, s text, b bytea, f float8, ok bool, d numeric,
      j document, a text[], e suit[])]]
  local columns = { "way", "n", "s", "b", "f", "ok", "d", "j", "a", "e" }
  local rows = {
    { "", 1, "a\tb\n\r\\N\\", "\0\255\\\t\n", 0.1 + 0.2, false, "1.10", { k = "\t\\\"" }, { "\\", "\n" }, { "a b" } },
    { "", 2.0, "\\.", "", -math.huge, true, 1 << 62, pg.array {}, { pg.null, "NULL", "" }, {} },
    { "", 3, "", pg.null, 0 / 0, nil, 19.99, pg.json "é", { { "a" }, { "{" } } },
    { "", 4, "\\N" },
  }
  for _, row in ipairs(rows) do
    row[1] = "insert"
    t.ok(db:execute("INSERT INTO kinds VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", row))
    row[1] = "copy"
  end
  t.ok(db:copy_rows("kinds", columns, rows))
  local SQL = "SELECT (n, s, b, f, ok, d, j, a, e) FROM kinds WHERE way = '%s' ORDER BY n"
  t.equal(t.sql(SQL:format "copy"), t.sql(SQL:format "insert"))
end)

t.test("table and column names are taken literally", function(db)
  local name, column = 'Odd "table".x; --?', "a ?, :b $1"
  t.sql(("CREATE TABLE %s (%s int)"):format(pg.ident(name), pg.ident(column)))
  t.ok(db:copy_rows(name, { column }, { { 7 } }))
  t.equal(t.sql("TABLE " .. pg.ident(name)), "7")
  t.fails("syntax_error", db:copy_rows("nowhere", ID, { { 1 } }))
  t.fails("syntax_error", db:copy_rows("ledger", { "nothing" }, { { 1 } }))
  flows.assert_clean(db)
end)

t.each_mode("copy_rows follows a column whose type another session changed", function(db)
  t.sql "DROP TABLE IF EXISTS shape; CREATE TABLE shape (v bytea)"
  t.ok(db:copy_rows("shape", { "v" }, { { "a" } }))
  t.sql "TRUNCATE shape; ALTER TABLE shape ALTER v TYPE text"
  t.ok(db:copy_rows("shape", { "v" }, { { "a" } }))
  t.equal(t.sql "TABLE shape", "a")
end)

t.test("copy_rows needs no more than the right to insert", function()
  t.sql "CREATE ROLE writer LOGIN; GRANT INSERT ON ledger TO writer"
  t.ok(t.pool({ user = "writer" }):copy_rows("ledger", ID, { { 1 } }))
end)

t.each_mode("a row that cannot be sent is named, and nothing is stored", function(db)
  for _, bad in ipairs { { 1.5 }, { print }, { 0, "surplus" }, { id = 0 }, "0" } do
    local ok, err = db:copy_rows("ledger", ID, ids_then(3000, yielding(bad)))
    t.equal({ t.fails("invalid_parameter", ok, err).index, err.maybe_applied }, { 3001, false })
  end
  flows.assert_clean(db)
  t.equal(ledger(), {})
end)

t.test("a list of rows with a hole is refused, not cut short", function(db)
  for _, rows in ipairs { { { 1 }, nil, { 3 } }, { [1] = { 1 }, [3] = { 3 } } } do
    local returned, ok = pcall(db.copy_rows, db, "ledger", ID, rows)
    t.equal({ returned and ok, ledger() }, { false, {} })
  end
end)

t.each_mode("1, x and 3 into an int column store nothing, and the connection goes on", function()
  local db = t.pool { pool_size = 1 }
  local pid = flows.pid(db)
  local err = t.fails("db_query_failed", db:copy_from(IDS_IN, yielding("1\n", "x\n", "3\n")))
  t.equal({ err.sqlstate, err.maybe_applied }, { "22P02", false })
  t.contains(err.context, "line 2")
  t.equal(t.fails("db_query_failed", db:copy_rows("ledger", ID, { { 1 }, { "x" }, { 3 } })).sqlstate, "22P02")
  flows.assert_clean(db)
  t.equal({ ledger(), flows.pid(db) }, { {}, pid })
end)

t.each_mode("chunks may split a row or a character, or be empty", function(db)
  local reader = yielding("1\t\xc3", "", "\xa9\n2", "\t\\N\n", "3\tlast")
  t.equal(t.ok(db:copy_from("COPY ledger FROM STDIN", reader)), { affected = 3 })
  t.equal({ copied_out(db, "COPY ledger TO STDOUT") }, { "1\té\n2\t\\N\n3\tlast\n", 3 })
  t.equal({ copied_out(db, "COPY (SELECT WHERE false) TO STDOUT") }, { "", 0 })
end)

t.each_mode("a table survives a trip through a file in each format", function(db)
  t.ok(db:execute "INSERT INTO ledger SELECT n, repeat(E'\"\\\\,\\n', n % 20) FROM generate_series(1, 5000) n")
  local DIGEST = "SELECT md5(string_agg(ledger::text, '' ORDER BY id)) FROM ledger"
  local digest = value(db, DIGEST)
  for _, format in ipairs { "text", "csv", "binary" } do
    local file <close> = io.tmpfile()
    t.equal(t.ok(db:copy_to(("COPY ledger TO STDOUT (FORMAT %s)"):format(format), file)), { affected = 5000 })
    t.ok(db:execute "DELETE FROM ledger")
    file:seek "set"
    t.equal(t.ok(db:copy_from(("COPY ledger FROM STDIN (FORMAT %s)"):format(format), file)), { affected = 5000 })
    t.equal(value(db, DIGEST), digest)
  end
end)

t.each_mode("a producer that fails never commits a part", function()
  local db = t.pool { pool_size = 1 }
  local endings = {
    function() error "the disk is gone" end,
    function() return nil, "the disk is gone" end,
    function() return false, "the disk is gone" end,
  }
  for _, ending in ipairs(endings) do
    for _, count in ipairs { 0, 3000 } do
      local function assert_aborted(ok, err)
        t.equal({ ok, err.maybe_applied }, { false, false })
        t.contains(err, "the disk is gone")
      end
      assert_aborted(db:copy_rows("ledger", ID, ids_then(count, ending)))
      assert_aborted(db:copy_from(IDS_IN, as_lines(ids_then(count, ending))))
    end
  end
  flows.assert_clean(db)
  t.equal(ledger(), {})
end)

t.each_mode("only a bare nil ends the input", function(db)
  for _, odd in ipairs { false, true, {} } do
    local returned, ok = pcall(db.copy_from, db, IDS_IN, yielding("1\n", odd))
    t.equal(returned and ok, false)
  end
  local returned, ok = pcall(db.copy_rows, db, "ledger", ID, yielding({ 1 }, false))
  t.equal(returned and ok, false)
  flows.assert_clean(db)
  t.equal(ledger(), {})
end)

t.each_mode("a file that cannot be read or written fails the COPY", function(db)
  local folder <close> = assert(io.open(t.tmp))
  t.contains(select(2, db:copy_from(IDS_IN, folder)), "directory")
  for _, sql in ipairs { ENDLESS_OUT, "COPY (SELECT 1) TO STDOUT" } do
    local full <close> = assert(io.open("/dev/full", "w"))
    t.contains(select(2, db:copy_to(sql, full)), "No space")
  end
  flows.assert_clean(db)
end)

t.each_mode("a writer that fails stops an endless COPY", function()
  local db = t.pool { pool_size = 1 }
  for _, writer in ipairs { function() error "enough" end, function() return nil, "enough" end } do
    local ok, err = db:copy_to(ENDLESS_OUT, writer)
    t.equal(ok, false)
    t.contains(err, "enough")
    flows.assert_clean(db)
  end
end)

t.each_mode("an error after some rows fails copy_to", function(db)
  local ok, err = db:copy_to("COPY (SELECT 1 / (50000 - generate_series(1, 90000))) TO STDOUT", function() end)
  t.equal(t.fails("db_query_failed", ok, err).sqlstate, "22012")
  flows.assert_clean(db)
end)

t.each_mode("SQL that is not that kind of COPY fails, and changes nothing", function()
  local db = t.pool { pool_size = 1 }
  local wrong = { copy_from = "COPY ledger TO STDOUT", copy_to = IDS_IN }
  for method, other_way in pairs(wrong) do
    for _, sql in ipairs { other_way, "INSERT INTO ledger VALUES (1)", "COPY nowhere FROM STDIN", "" } do
      local returned, ok = pcall(db[method], db, sql, function() end)
      t.equal(returned and ok, false, sql)
      flows.assert_clean(db)
    end
  end
  t.equal(ledger(), {})
end)

t.each_mode("readers and writers may wait, and may query", function(db)
  local next_line = yielding("1\n", "2\n")
  t.ok(db:copy_from(IDS_IN, function()
    pg.sleep(1)
    t.ok(db:ping())
    return next_line()
  end))
  t.ok(db:copy_to("COPY (SELECT 3) TO STDOUT", function(chunk)
    pg.sleep(1)
    t.ok(insert(db, tonumber(chunk)))
  end))
  t.ok(db:copy_rows("ledger", ID, t.ok(db:cursor("SELECT id + 3 FROM ledger", nil, { positional = true })):rows()))
  t.equal(ledger(), flows.range(1, 6))
end)

t.test("the budget is for each wait on the server, not for the producer's pauses", function()
  local db = t.pool { query_timeout_ms = 300 }
  local next_line = yielding("1\n", "2\n")
  t.together {
    function()
      t.ok(db:copy_from(IDS_IN, function()
        pg.sleep(#ledger() == 0 and 400 or 0)
        return next_line()
      end))
    end,
    function()
      local paused = false
      t.ok(db:copy_to("COPY (SELECT repeat('x', 1000) FROM generate_series(1, 20000)) TO STDOUT", function()
        pg.sleep(paused and 0 or 1000)
        paused = true
      end))
    end,
  }
  t.equal(ledger(), { 1, 2 })
end)

t.each_mode("a server that stops reading or writing times the COPY out", function()
  local db, line = t.pool { pool_size = 1 }, ("x"):rep(65535) .. "\n"
  flows.close_gate()
  local err = t.fails("timeout", db:copy_from("COPY sink FROM STDIN", function() return line end, { timeout_ms = 200 }))
  t.equal(err.maybe_applied, false)
  flows.assert_clean(db)
  t.fails("timeout", db:copy_to("COPY (SELECT pass_gate()) TO STDOUT", print, { timeout_ms = 200 }))
  flows.assert_clean(db)
end)

t.test("200 MB into a table whose trigger sleeps suspends the producer, and memory stays flat", function(db)
  local chunk, sent, before = (("x"):rep(9999) .. "\n"):rep(10), 0, flows.mebibytes "VmRSS"
  flows.close_gate()
  local task = flows.start(db.copy_from, db, "COPY sink FROM STDIN", function()
    sent = sent + #chunk
    if sent % 10e6 == 0 then
      flows.assert_grew_under(20, before)
    end
    return sent <= 200e6 and chunk or nil
  end, { timeout_ms = 60000 })
  flows.await_gate()
  t.eventually(function()
    local earlier = sent
    pg.sleep(100)
    return sent == earlier
  end)
  t.between(sent, 1, 50e6)
  flows.open_gate()
  t.ok(task.join())
end)

t.test("a slow consumer holds the server back, and memory stays flat", function(db)
  local before = flows.mebibytes "VmRSS"
  t.contains(select(2, db:copy_to(ENDLESS_OUT, function()
    t.eventually(function() return flows.backends "wait_event = 'ClientWrite'" == 1 end)
    pg.sleep(300)
    flows.assert_grew_under(20, before)
    return nil, "held back"
  end)), "held back")
  flows.assert_clean(db)
end)

t.test("a producer that never waits does not starve the loop", function(db)
  local ticked, line = false, ("x"):rep(100) .. "\n"
  t.ok(db:ping())
  for _, piece in ipairs { line, "" } do
    local deadline
    t.ok(db:copy_from("COPY sink FROM STDIN", function()
      if not deadline then
        ticked, deadline = false, t.now() + 10000
        pg.spawn(function()
          pg.sleep(5)
          ticked = true
        end)
      end
      assert(t.now() < deadline, "the timer never fired")
      return not ticked and piece or nil
    end))
  end
end)

t.test("a COPY whose coroutine is closed or collected stores nothing, and returns the connection", function()
  local db = t.pool { pool_size = 1 }
  local copies = {
    function(park) db:copy_rows("ledger", ID, ids_then(3000, park)) end,
    function(park) db:copy_from(IDS_IN, as_lines(ids_then(3000, park))) end,
    function(park) db:copy_to(ENDLESS_OUT, park) end,
  }
  for _, copy in ipairs(copies) do
    for _, closes in ipairs { true, false } do
      local parked, holder = false, { coroutine.create(copy) }
      assert(coroutine.resume(holder[1], function()
        parked = true
        coroutine.yield()
      end))
      t.eventually(function() return parked end)
      holder[1] = closes and assert(coroutine.close(holder[1]))
      flows.collect_until(function() return db:stats().holding == 0 end)
      flows.assert_clean(db)
    end
  end
  t.equal(ledger(), {})
end)

t.each_mode("a connection lost midway applied nothing; lost at the end, it may have", function()
  local proxy = t.proxy()
  local db = t.pool { url = proxy.url }
  local lines = as_lines(ids_then(3, function()
    proxy:reset()
    pg.sleep(20)
    return { 4 }
  end))
  t.equal(t.fails("connection_lost", db:copy_from(IDS_IN, lines)).maybe_applied, false)
  local err = t.fails("connection_lost", db:copy_from(IDS_IN, as_lines(ids_then(2, function()
    proxy:cut_down(1)
  end))))
  flows.assert_clean(db)
  t.equal(ledger(), err.maybe_applied and ledger()[1] and { 1, 2 } or {})
end)

t.each_mode("a deferred constraint fails the COPY", function(db)
  t.fails("constraint_violation", db:copy_rows("unique_at_commit", ID, { { 1 }, { 1 } }))
  t.equal(value(db, "SELECT count(*) FROM unique_at_commit"), 0)
end)

t.each_mode("a COPY belongs to its transaction", function(db)
  for _, commits in ipairs { false, true } do
    t.equal(db:transaction(function(tx)
      t.ok(tx:copy_from(IDS_IN, yielding "1\n"))
      t.ok(tx:copy_rows("ledger", ID, { { 2 } }))
      t.equal({ copied_out(tx, "COPY ledger (id) TO STDOUT") }, { "1\n2\n", 2 })
      t.equal(ledger(), {})
      return commits, "undo"
    end), commits)
    t.equal(ledger(), commits and { 1, 2 } or {})
  end
end)

t.each_mode("a producer or writer that fails fails its level, and only that", function(db)
  local failures = {
    function(tx) tx:copy_rows("ledger", ID, ids_then(3000, error)) end,
    function(tx) tx:copy_rows("ledger", ID, ids_then(3000, yielding { 1.5 })) end,
    function(tx) tx:copy_to(ENDLESS_OUT, error) end,
    function(tx) tx:copy_to("COPY (SELECT 1) TO STDOUT", error) end,
  }
  for i, fail in ipairs(failures) do
    t.equal(db:transaction(function(tx)
      insert(tx, 0)
      fail(tx)
    end), false)
    t.ok(db:transaction(function(tx)
      t.equal(tx:transaction(fail), false)
      t.ok(insert(tx, -i))
    end))
  end
  t.equal(ledger(), flows.range(-4, -1))
  flows.assert_clean(db)
end)

t.each_mode("a producer that calls its own transaction gets an error, not a deadlock", function(db)
  local started = t.now()
  local ok = db:transaction(function(tx)
    tx:copy_from(IDS_IN, function()
      assert(tx:query "SELECT 1")
    end)
  end, { timeout_ms = 30000 })
  t.equal(ok, false)
  t.between(t.now() - started, 0, 10000)
  flows.assert_clean(db)
end)

t.test("a call beside a future's COPY is refused, and the COPY goes on", function(db)
  t.ok(db:connection(function(conn)
    local began, may_end = false, false
    local copying = conn:async(conn.copy_rows, conn, "ledger", ID, ids_then(2, function()
      began = true
      t.eventually(function() return may_end end)
    end))
    t.eventually(function() return began end)
    t.raises("busy with a COPY", insert, conn, 3)
    may_end = true
    t.equal(t.ok(copying:await()).affected, 2)
    t.ok(insert(conn, 4))
  end))
  t.equal(ledger(), { 1, 2, 4 })
end)

t.test("closing the pool under a COPY stores nothing", function(db)
  local err = t.fails("closed", db:copy_rows("ledger", ID, ids_then(3000, function()
    t.equal(flows.start(db.close, db, 1).join(), false)
  end)))
  t.eventually(function() return flows.backends "true" == 0 end)
  t.equal({ err.maybe_applied, ledger() }, { false, {} })
end)

t.each_mode("rows that a COPY deleted for a writer that failed are kept, or the error says otherwise", function(db)
  local SQL = "COPY (DELETE FROM ledger RETURNING id) TO STDOUT"
  t.ok(insert(db, 1))
  t.equal(t.fails("cancelled", db:copy_to(SQL, error)).maybe_applied, false)
  t.equal(ledger(), { 1 })
  local err = t.fails("cancelled", db:connection(function(conn)
    return conn:copy_to(SQL, error)
  end))
  flows.assert_clean(db)
  assert(err.maybe_applied or ledger()[1], "the row is gone, and maybe_applied is false")
end)

t.test("a generator that queries feeds a COPY through pg.wrap, and fails it through coroutine.wrap", function(db)
  local function generate()
    for id = 1, 2 do
      coroutine.yield { id }
      db:ping()
    end
  end
  t.equal(db:copy_rows("ledger", ID, coroutine.wrap(generate)), false)
  t.equal(ledger(), {})
  t.ok(db:copy_rows("ledger", ID, pg.wrap(generate)))
  t.equal(ledger(), { 1, 2 })
end)
