-- Ctrl-C under the stock `lua` program.
local t = require "support"

local SLEEPING = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
local PRELUDE = [[pg = require "pgev"; db = pg.pool { query_timeout_ms = 100000 }; SLOW = "SELECT pg_sleep(90)"]]

local function until_sleeping(count)
  t.eventually(function() return t.sql(SLEEPING) == count end)
end

-- Gives the program's input, and a function that sends it one SIGINT.
local function start(arguments, log)
  local pid_file = t.tmp .. "/pid"
  local preload = t.sys.sanitized and "ASAN_OPTIONS=detect_leaks=0 LD_PRELOAD=$(cc -print-file-name=libasan.so)" or ""
  local command = 'echo $$ >%s; %s exec "$PGEV_STOCK_LUA" -e %s %s >%s 2>&1'
  local input = assert(io.popen(command:format(pid_file, preload, t.shell.quote(PRELUDE), arguments, log), "w"))
  input:setvbuf "no"
  return input, function()
    t.shell.run("kill -INT " .. t.shell.read(pid_file))
  end
end

for name, script in pairs {
  ["a blocking call"] = "db:query(SLOW)",
  ["a blocking transaction"] = "db:transaction(function(tx) tx:query(SLOW) end)",
  ["a blocking call in a coroutine"] = "coroutine.wrap(table.sort)({ 1, 2 }, function() db:query(SLOW) end)",
  ["pg.run"] = "pg.run(db.query, db, SLOW)",
  ["pg.run, in a transaction"] = "pg.run(db.transaction, db, function(tx) tx:query(SLOW) end)",
  ["an await"] = "db:query_async(SLOW):await()",
  ["pg.sleep"] = "pg.spawn(db.query, db, SLOW) pg.sleep(90000)",
  ["a subscription's wait"] = "pg.spawn(db.query, db, SLOW) select(2, db:listen 'quiet'):wait()",
} do
  t.test("one Ctrl-C ends a script, and its statement, in " .. name, function()
    local log = t.tmp .. "/output"
    local input, interrupt = start("-e " .. t.shell.quote(script .. " print 'went on'"), log)
    until_sleeping "1"
    interrupt()
    until_sleeping "0"
    t.equal({ select(2, input:close()) }, { "exit", 1 })
    t.contains(t.shell.read(log), "interrupted!")
    t.lacks(t.shell.read(log), "went on")
  end)
end

t.test("at the prompt, Ctrl-C stops the statement and the pool goes on working", function()
  local log = t.tmp .. "/output"
  local input, interrupt = start("-i", log)
  input:write "db:query(SLOW)\n"
  until_sleeping "1"
  interrupt()
  until_sleeping "0"
  input:write "print('answer', select(2, db:query_one 'SELECT 6 * 7 AS n').n)\n"
  input:close()
  t.contains(t.shell.read(log), "answer\t42")
end)

t.main_thread("a debugger's hook is no Ctrl-C", function(db)
  debug.sethook(function() end, "crl", 1)
  t.defer(debug.sethook)
  t.ok(db:query "SELECT pg_sleep(0.01)")
  t.ok(db:query_async("SELECT pg_sleep(0.01)"):await())
  t.equal(require("pgev").run(db.ping, db), true)
end)
