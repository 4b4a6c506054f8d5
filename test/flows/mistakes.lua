-- What users commonly get wrong, and how they are told.
local pg = require "pgev"
local t = require "support"

t.test("misuse names the caller's line, even after a tail call", function(db)
  local line = debug.getinfo(1, "l").currentline
  local calls = {
    function() return db:transaction(7) end,
    function() return pg.pool { pool_size = 0 } end,
    function() return db:query_async(7) end,
    function() return db:cursor(7) end,
  }
  for i, call in ipairs(calls) do
    t.raises(("mistakes.lua:%d:"):format(line + 1 + i), call)
  end
end)

t.test("arguments in the wrong place are named", function(db)
  t.contains(t.fails("invalid_parameter", db:query("SELECT 1", { timeout_ms = 5 })).message, "options")
  t.raises("{ a, b }", db.query, db, "SELECT ?", 5)
  t.raises("takes none", db.script, db, "SELECT ?", { 1 })
  t.raises("dot", pg.pool, pg, {})
  t.raises("password", pg.pool, { password = true })
  t.raises("timeout", pg.done(1).await, pg.done(1), 100)
end)

t.test("an error says what to use instead", function(db)
  t.contains(t.fails("syntax_error", db:query "SELECT 1; SELECT 2").message, "script")
  t.contains(t.fails("syntax_error", db:copy_rows("public.nothing", { "n" }, {})).message, "{ schema, name }")
  t.contains(tostring(t.fails("syntax_error", db:query "SELECT relnam FROM pg_class")), "relname")
end)

t.test("a table that rolls a transaction back shows in the message", function(db)
  local function rolled_back(cause)
    return t.fails("transaction_rolled_back", db:transaction(function() return false, cause end)).message
  end
  t.contains(rolled_back { code = "poor", message = "no gold" }, "poor: no gold")
  t.contains(rolled_back { code = "poor" }, '{"code":"poor"}')
end)

t.main_thread("pg.run gives its function's results, and a task's raise with the task's stack", function()
  t.equal({ pg.run(function(n) pg.sleep(1) return n, "two" end, 1) }, { 1, "two" })
  local db = t.pool { async = true }
  local line = debug.getinfo(1, "l").currentline
  local _, err = pcall(pg.run, function() assert(db:query "selec") end)
  t.equal(err.code, "syntax_error")
  t.contains(tostring(err), ("mistakes.lua:%d:"):format(line + 1))
end)

t.main_thread("a forgotten future's failure is logged by the end of pg.run", function()
  local db = t.pool { async = true }
  pg.run(function() db:query_async "selec" end)
  t.contains(table.concat(t.logs), "nobody looked")
end)

local function sleep_in_a_callback()
  table.sort({ 2, 1 }, function(a, b)
    pg.sleep(1)
    return a < b
  end)
end

t.test("a sleep that cannot yield runs the loop, but not inside a suspended transaction", function(db)
  pg.sleep(1)
  sleep_in_a_callback()
  t.contains(t.fails("transaction_rolled_back", db:transaction(sleep_in_a_callback)).message, "cannot yield")
end)

t.each_mode("a caller's own SET does not change values", function(db)
  t.ok(db:transaction(function(tx)
    t.ok(tx:execute "SET LOCAL DateStyle = 'SQL, DMY'")
    t.ok(tx:script "SET extra_float_digits = 0; SET NAMES 'LATIN1'")
    t.equal(t.ok(tx:query_one "SELECT '2031-02-03'::date d, .1::float8 + .2 f, chr(233) c"),
      { d = "2031-02-03", f = 0.1 + 0.2, c = "é" })
  end))
end)

t.test("a notice prints as one, and an integer may be a payload", function()
  local notices = {}
  local db = t.pool { on_notice = function(notice) notices[#notices + 1] = tostring(notice) end }
  t.ok(db:execute "DO $$ BEGIN RAISE NOTICE 'hi'; END $$")
  t.equal(notices, { "NOTICE: hi" })
  local sub <close> = t.ok(db:listen "gold")
  t.ok(db:notify("gold", 7))
  t.equal((t.ok(sub:wait(20000))), "7")
end)

local function refusal(code, ...)
  return t.fails(code, ...).message
end

t.each_mode("a value that cannot mean what its literal would is refused, with the cast to write", function(db)
  for _, sql in ipairs { "SELECT now() - ?", "SELECT localtimestamp - (?)", "SELECT now() - ?, ? + ?" } do
    local params = sql:find "+" and { 60, 1, 2 } or { 60 }
    t.contains(refusal("syntax_error", db:query(sql, params)), "write ?::interval, and for a Unix time ?::timestamptz")
  end
  t.contains(refusal("syntax_error", db:query("SELECT :a::int, now() - :age", { a = 1, age = 0.5 })), ":age::interval")
  t.equal(t.ok(db:query_one("SELECT now() - (now() - ?::interval) AS a, ? - to_timestamp(0) AS b, 5 - ? AS c",
    { 60, 60, 1 })), { a = "00:01:00", b = "00:01:00", c = 4 })
  t.contains(refusal("syntax_error", db:query("SELECT concat(oid, ?) FROM pg_am", { "x" })), "?::text")
  local sql = "SELECT count(*) AS n FROM generate_series(1, 9) n WHERE n < ?"
  t.contains(refusal("invalid_parameter", db:query(sql, { 4.5 })), "?::numeric")
  t.equal(t.ok(db:query_one(sql .. "::numeric", { 4.5 })).n, 4)
  t.lacks(refusal("invalid_parameter", db:query(sql .. "::int", { 4.5 })), "numeric")
end)

t.test("a list of fragments is told of pg.join, wherever it stands", function(db)
  local list = { pg.sql "1", pg.sql "2" }
  for _, sql in ipairs { "SELECT ?", "SELECT 1 WHERE 1 IN (?)", "SELECT 1 ORDER BY ?", "SELECT FROM ?" } do
    t.contains(refusal("invalid_parameter", db:query(sql, { list })), "pg.join")
  end
end)

t.test("one expression with two placeholders is told of :name", function(db)
  local bucket = pg.sql("n / ?", { 5 })
  for _, sql in ipairs {
    "SELECT ? AS b FROM generate_series(1, 9) n GROUP BY ? ORDER BY 1",
    "SELECT DISTINCT ? AS b FROM generate_series(1, 9) n ORDER BY ?",
  } do
    t.contains(refusal("syntax_error", db:query(sql, { bucket, bucket })), ":name")
    t.equal(t.ok(db:query((sql:gsub("%?", ":bucket")), { bucket = bucket })), { { b = 0 }, { b = 1 } })
  end
  local ungrouped = "SELECT n, ?::int FROM generate_series(1, 9) n GROUP BY n / 2 LIMIT ?"
  t.lacks(refusal("syntax_error", db:query(ungrouped, { 1, 2 })), ":name")
end)

t.each_mode("a script that fails on the server names the line", function(_, mode)
  local head = [[
\restrict key
CREATE TABLE notes (n int PRIMARY KEY, body text);;
COPY notes FROM stdin;
1	é;
\.
CREATE FUNCTION one() RETURNS int BEGIN ATOMIC SELECT CASE WHEN true THEN 1 END; SELECT 1; END;
CREATE RULE quiet AS ON DELETE TO notes DO INSTEAD (SELECT 1; SELECT 2);
-- ;
]]
  local db = t.pool { pooler = mode == "uncached" } -- there pgev adds statements of its own
  for tail, line in pairs {
    ["INSERT INTO notes\nVALUES (1);\nSELECT 1;"] = 9,
    ["SELECT 'é',\n  nothing FROM notes;"] = 10,
    ["SELECT 1;\n\nSELEC 1;"] = 11,
    ["COPY notes FROM stdin;\nx\ty\n\\.\n"] = 9,
  } do
    local _, err = db:script(head .. tail)
    t.equal(err.message:match "^line (%d+): ", tostring(line), err.message)
  end
  t.equal(refusal("db_query_failed", db:script "SELECT 1 / 0"), "division by zero")
end)
