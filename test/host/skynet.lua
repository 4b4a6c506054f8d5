-- pgev.skynet, in the real skynet.
local run_skynet = require "support.skynet"
local t = require "support"

if not os.getenv "PGEV_SKYNET" then
  t.skip "PGEV_SKYNET does not name a built skynet"
end

local PRELOAD = t.sys.sanitized and "ASAN_OPTIONS=detect_leaks=0 LD_PRELOAD=$(cc -print-file-name=libasan.so)" or ""

-- Every service has these. Its commands are the functions of M.
local SERVICE = [[local orm, pg, skynet, t = require "pgev.orm", require "pgev.skynet", require "skynet", ]]
  .. [[require "support.check"; local db, M = pg.pool { query_timeout_ms = 60000 }, {}; ]]
  .. [[local function until_true(fn) while not fn() do skynet.sleep(1) end end %s
function M.echo(...) return ... end
skynet.start(function()
  skynet.dispatch("lua", function(_, _, name, ...) skynet.retpack(M[name](...)) end)
end)]]

local MAIN = [[local skynet = require "skynet.manager"
skynet.start(function()
  local ok, err = pcall(function() skynet.call(skynet.newservice "tester", "lua", "test", skynet.newservice "peer") end)
  print(ok and "PASSED" or err)
  skynet.sleep(2) -- for the logger
  skynet.abort()
end)]]

-- Runs body as a command of one service. `peer` is another, whose source is given. Gives the log.
local function run(body, peer, top)
  local status, output = run_skynet({
    main = MAIN,
    tester = SERVICE:format((top or "") .. " function M.test(peer) " .. body .. " end"),
    peer = SERVICE:format(peer or ""),
  }, 4, PRELOAD)
  if status ~= 0 or not output:find "PASSED" or output:find "lua call %[" then
    error(("skynet ended with status %d:\n%s"):format(status, output), 2)
  end
  return output
end

local function scenario(name, ...)
  local arguments = { ... }
  t.main_thread(name, function() run(table.unpack(arguments)) end)
end

t.sql(t.shell.read "docs/examples/schema.sql" .. "; CREATE TABLE marks (n int PRIMARY KEY)")
t.before_each(function() t.sql "TRUNCATE marks" end)

scenario("many callers each get their own answer, while a slow query holds up nobody", [[
  local slow, left = db:query_async "SELECT pg_sleep(50)", 500
  for n = 1, left do
    skynet.fork(function()
      t.equal(skynet.call(peer, "lua", "number", n), n)
      t.equal(t.ok(db:query_one("SELECT ?::int n", { n })).n, n)
      left = left - 1
    end)
  end
  until_true(function() return left == 0 end)
  t.equal(slow:cancel(), true)
  t.fails("timeout", db:query("SELECT pg_sleep(50)", nil, { timeout_ms = 50 }))
]], [[function M.number(n) return t.ok(db:query_one("SELECT ?::int n", { n })).n end]])

scenario("futures, handlers and bodies may use skynet.call and skynet.sleep", [[
  local function mixed(executor)
    skynet.sleep(1)
    local n = t.ok(executor:query_one("SELECT ?::int n", { skynet.call(peer, "lua", "echo", 3) })).n
    return skynet.call(peer, "lua", "echo", n + 1)
  end
  local heard, spawned, after
  local subscription <close> = t.ok(db:listen("news", function() heard = mixed(db) end))
  pg.spawn(function() spawned = mixed(db) end)
  local all = pg.all {
    pg.async(mixed, db),
    db:transaction_async(mixed),
    db:query_async("SELECT 1"):and_then(function() return mixed(db) end),
    db:async(function() return db:transaction(function(tx) return t.ok(tx:async(mixed, tx):await()) end) end),
  }
  t.equal(t.ok(db:transaction(function(tx)
    tx:after_commit(function() after = mixed(db) end)
    return mixed(tx)
  end)), 4)
  t.equal(t.ok(all:await()), { 4, 4, 4, 4, n = 4 })
  t.ok(db:notify "news")
  until_true(function() return heard and spawned end)
  t.equal({ heard, spawned, after }, { 4, 4, 4 })
]])

scenario("a change stream's handler may call other services and query", [[
  t.ok(db:script "CREATE PUBLICATION marks FOR TABLE marks")
  local sum = 0
  local stream = t.ok(db:changes({ publication = "marks", slot = "marks" }, function(change)
    sum = sum + t.ok(db:query_one("SELECT ?::int n", { skynet.call(peer, "lua", "echo", change.row.n) })).n
  end))
  t.ok(db:execute "INSERT INTO marks SELECT generate_series(1, 100)")
  until_true(function() return sum == 5050 end)
  t.ok(stream:drop())
]])

scenario("cursors, COPY, the ORM, large results and nested coroutines work", [[
  local given = 0
  t.ok(db:copy_from("COPY marks FROM STDIN", function()
    given = skynet.call(peer, "lua", "echo", given + 1)
    return given <= 10 and given .. "\n" or nil
  end))
  local cursor <close> = t.ok(db:cursor "SELECT n FROM marks ORDER BY n")
  t.equal(t.ok(cursor:fetch(2)), { { n = 1 }, { n = 2 } })
  local marks = orm.schema(db, { marks = { primary_key = "n" } }):resultset "marks"
  t.equal(t.ok(marks:count_async():await()), 10)
  t.equal(skynet.call(peer, "lua", "echo", t.ok(marks:find(3))), { n = 3 })
  t.equal(#t.ok(db:query "SELECT generate_series(1, 200000)"), 200000)
  t.equal(#t.ok(db:query_async("SELECT generate_series(1, 200000)"):await()), 200000)
  t.equal(pg.wrap(function() return db:ping() end)(), true)
  t.equal(require("skynet.coroutine").wrap(function()
    local tx = t.ok(db:begin())
    t.ok(tx:execute "DELETE FROM marks")
    return tx:commit()
  end)(), true)
]])

scenario("a password function and a change stream's handler may use skynet.call", [[
  local asked, seen = 0, {}
  local own = pg.pool { min_size = 2, password = function()
    asked = asked + 1
    return skynet.call(peer, "lua", "echo", "secret")
  end }
  until_true(function() return own:stats().size == 2 end)
  t.equal(asked, 2)
  t.ok(own:execute "CREATE PUBLICATION marking FOR TABLE marks")
  local stream <close> = t.ok(own:changes({ publication = "marking" }, function(change)
    skynet.sleep(1)
    table.insert(seen, skynet.call(peer, "lua", "echo", change).row.n)
  end))
  t.ok(own:insert("marks", { { n = 1 }, { n = 2 }, { n = 3 } }))
  until_true(function() return seen[3] end)
  t.equal(seen, { 1, 2, 3 })
]])

scenario("rows and errors cross services, and a NULL stays one", [[
  local row = t.ok(skynet.call(peer, "lua", "row"))
  t.equal(row, { list = { 1, pg.null }, doc = { none = pg.null, big = { value = "12345678901234567890123" } } })
  t.equal(t.ok(db:query_one("SELECT (?::int[])::text v", { row.list })).v, "{1,NULL}")
  local ok, err = skynet.call(peer, "lua", "fail")
  t.equal({ ok, err.code, err.sqlstate, err.maybe_applied }, { false, "syntax_error", "42601", false })
]], [=[
  function M.row() return db:query_one [[
    SELECT ARRAY[1, NULL] list, '{"none": null, "big": 12345678901234567890123}'::jsonb doc]]
  end
  function M.fail() return db:query "SELEC 1" end
]=])

t.main_thread("a handler that returns with a transaction open spoils no later message", function()
  local output = run([[
    for n = 1, 10 do
      skynet.call(peer, "lua", "forget", n)
      t.equal(skynet.call(peer, "lua", "count"), 0)
    end
  ]], [[
    function M.forget(n) t.ok(t.ok(db:begin()):execute("INSERT INTO marks VALUES (?)", { n })) skynet.yield() end
    function M.count() return t.ok(db:query_one "SELECT count(*) n FROM marks").n end
  ]])
  t.equal(select(2, output:gsub("pgev: warn[^\n]*rolled back", "")), 10)
end)

scenario("cancelling a future, or killing a thread, stops its work and upsets nothing", [[
  local went_on = false
  local future = db:transaction_async(function(tx)
    t.ok(tx:execute "INSERT INTO marks VALUES (1)")
    skynet.call(peer, "lua", "nap")
    tx:execute "INSERT INTO marks VALUES (2)"
    went_on = true
  end)
  until_true(function() return skynet.call(peer, "lua", "is_napping") end)
  future:cancel()
  local thread = skynet.fork(db.query, db, "SELECT pg_sleep(50)")
  skynet.sleep(40)
  skynet.killthread(thread)
  until_true(function() return db:stats().in_use == 0 end)
  t.equal({ went_on, t.ok(db:query_one "SELECT count(*) n FROM marks").n }, { false, 0 })
]], [[
  local napping
  function M.nap() napping = true skynet.sleep(20) end
  function M.is_napping() return napping end
]])

scenario("an idle service gets no message, and pgev starts no thread", [[
  local subscription <close> = t.ok(db:listen "news")
  t.ok(db:ping())
  skynet.sleep(50)
  local before = skynet.stat "message"
  skynet.sleep(100)
  t.between(skynet.stat "message" - before, 1, 2)
  t.equal(io.open("/proc/self/status"):read("a"):match "Threads:%s*(%d+)", "8") -- main, 3 of skynet's, 4 workers
]])

scenario("a service may exit with calls in flight, and leaves no descriptor behind", [[
  local function descriptors() return #io.popen("ls /proc/$PPID/fd"):read("a"):gsub("[^\n]", "") end
  t.ok(db:ping())
  local before
  for _ = 1, 6 do
    local leaver = skynet.newservice "peer"
    skynet.call(leaver, "lua", "start")
    skynet.send(leaver, "lua", "leave")
    local sleeping = "SELECT count(*) n FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND query LIKE '%(51)'"
    until_true(function() return t.ok(db:query_one(sleeping)).n == 0 end)
    skynet.sleep(30)
    collectgarbage()
    before = before or descriptors()
  end
  t.between(descriptors(), 0, before + 3)
]], [[
  function M.start()
    t.ok(db:listen("news", print))
    pg.spawn(db.transaction, db, function(tx) tx:query "SELECT pg_sleep(51)" end)
    skynet.sleep(10)
  end
  M.leave = skynet.exit
]])

t.main_thread("a service with no pool holds no AIO context, and can still wait", function()
  local status, output = run_skynet({ main = [[
    local pg, skynet = require "pgev.skynet", require "skynet.manager"
    local function contexts() return select(2, io.open("/proc/self/maps"):read("a"):gsub("%[aio%]", "")) end
    skynet.start(function()
      skynet.sleep(1)
      local before = contexts()
      pg.sleep(1)
      print(("contexts: %d, then %d"):format(before, contexts()))
      skynet.abort()
    end)]] }, 2, PRELOAD)
  t.equal(status, 0, output)
  t.contains(output, "contexts: 0, then 1")
end)

t.main_thread("a service that is killed with calls in flight is told to close its pool", function()
  local output = run([[
    for _ = 1, 3 do skynet.send(peer, "lua", "hang") end
    skynet.call(peer, "lua", "echo")
    require("skynet.manager").kill(peer)
    skynet.sleep(50)
  ]], [[function M.hang() db:query "SELECT pg_sleep(50)" end]])
  t.contains(output, "a service must call db:close()")
  t.lacks(output, "pg.run")
end)

scenario("a service may query as it loads, and reload pgev in a handler", [[
  local future = db:query_one_async "SELECT 2 n"
  for name in pairs(package.loaded) do
    if name:find "^pgev" then package.loaded[name] = nil end
  end
  local again = require "pgev.orm"
  assert(require "pgev.skynet" == pg)
  t.equal(t.ok(again.schema(db, { marks = { primary_key = "n" } }):resultset("marks"):count_async():await()), 0)
  t.equal({ early, t.ok(future:await()).n }, { 1, 2 })
]], "", [[local early = t.ok(db:query_one "SELECT 1 n").n]])

scenario("the manual's example works", [[
  local players = skynet.newservice "db_player"
  local gold = t.ok(skynet.call(players, "lua", "load", 1)).gold
  t.ok(skynet.call(players, "lua", "buy", 1, "map", 20))
  t.equal(select(2, skynet.call(players, "lua", "buy", 1, "castle", 1000000)).cause, "not enough gold")
  t.equal(t.ok(skynet.call(players, "lua", "load", 1)).gold, gold - 20)
]])
