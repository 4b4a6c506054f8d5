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
