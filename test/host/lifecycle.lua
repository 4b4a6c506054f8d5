local app = require "host.app"
local t = require "support"

t.before_each(function()
  t.sql "DROP TABLE IF EXISTS saves; CREATE TABLE saves (n int PRIMARY KEY)"
end)

local function saved()
  return t.sql "SELECT count(*) FROM saves"
end

local KEEPER = { "keeper", [[function M.save(n) t.ok(db:execute("INSERT INTO saves VALUES (?)", { n })) end]] }

local WAYS_TO_SAVE = {
  { "messages", [[shield.send("keeper", "save", n)]] },
  { "futures", [[db:execute_async("INSERT INTO saves VALUES (?)", { n })]] },
  { "forks of two steps", [[shield.fork(function() db:ping() shield.call_timeout(60000, "keeper", "save", n) end)]] },
  { "transactions", [[db:transaction_async(function(tx) tx:execute("INSERT INTO saves VALUES (?)", { n }) end)]] },
}

for _, way in ipairs(WAYS_TO_SAVE) do
  t.test("SIGTERM with 5000 saves queued as " .. way[1] .. " loses none", function(db)
    local tx = t.ok(db:begin { idle_ms = 60000 })
    t.ok(tx:execute "LOCK saves")
    local host = app.start {
      KEEPER,
      { "game", "function M.on_init() for n = 1, 5000 do " .. way[2] .. " end print 'queued' end" },
    }
    host:wait_for "queued"
    host:signal "TERM"
    host:wait_for "stopping"
    t.ok(tx:commit())
    host:expect(0)
    t.equal(saved(), "5000")
  end)
end

t.test("on_shutdown runs last service first, may query and call, and precedes every on_exit", function()
  local hooks = [[
    local name
    function M.on_init(args) name = args.name print(name .. " is up") end
    function M.on_shutdown(ctx)
      t.ok(db:ping())
      t.ok(shield.call("keeper", "save", #name))
      print("> shutdown " .. name .. " " .. ctx.reason)
    end
    function M.on_exit(reason)
      db:execute_async("INSERT INTO saves SELECT ?::int FROM pg_sleep(0.1)", { -#name })
      print("> exit " .. name .. " " .. reason)
    end
  ]]
  local host = app.start { { "a", hooks }, { "bb", hooks }, KEEPER }
  host:wait_for "bb is up"
  host:signal "INT"
  local order = {}
  for step in host:expect(0):gmatch "> ([^\n]*)" do
    order[#order + 1] = step
  end
  t.equal(order, { "shutdown bb stopping", "shutdown a stopping", "exit bb stopping", "exit a stopping" })
  t.equal(saved(), "4")
end)

for _, signal in ipairs { "TERM", "HUP" } do
  t.test(("on SIG%s timers stop before on_shutdown, so what it saves is final"):format(signal), function()
    local host = app.start { { "player", [[
      local level = 0
      local function level_up_slowly()
        t.ok(db:query "SELECT pg_sleep(0.05)")
        level = level + 1
        shield.timer_once(0, level_up_slowly)
        print "playing"
      end
      function M.on_init()
        shield.timer(1, function() level = level + 1 end)
        shield.timer_once(0, level_up_slowly)
      end
      function M.on_shutdown()
        local own_timer_fired
        shield.timer_once(1, function() own_timer_fired = true end)
        t.ok(db:execute("INSERT INTO saves SELECT ?::int FROM pg_sleep(0.2)", { level }))
        assert(own_timer_fired)
      end
      function M.on_exit() print("level " .. level) end
    ]] } }
    host:wait_for "playing"
    host:signal(signal)
    t.equal(host:expect(0):match "level (%d+)", t.sql "TABLE saves")
  end)
end

t.test("a timer's callback that never ends leaves time for on_shutdown", function()
  local output = app.scenario({ yaml = "shutdown_timeout_ms: 2000" }, [[
    shield.timer_once(0, function() shield.sleep(1e9) end)
    shield.sleep(20)
    function M.on_shutdown() t.ok(db:execute "INSERT INTO saves VALUES (1)") end
  ]])
  t.contains(output, "still running")
  t.equal(saved(), "1")
end)

t.test("timers, subscriptions and sleeping forks do not hold up the stop", function()
  app.scenario({ yaml = "shutdown_timeout_ms: 600000" }, [[
    shield.timer(1, db.ping)
    shield.timer_once(1e9, print)
    t.ok(db:listen("again", function() db:notify "again" end))
    t.ok(db:notify "again")
    for _ = 1, 50 do
      shield.fork(function() while true do db:ping() shield.sleep(1) end end)
    end
  ]])
end)

t.test("a change stream whose handler keeps it busy does not hold up the stop", function()
  t.sql "CREATE PUBLICATION saving FOR TABLE saves"
  app.scenario({ yaml = "shutdown_timeout_ms: 600000" }, [[
    local handled = 0
    t.ok(db:changes({ publication = "saving" }, function()
      handled = handled + 1
      db:execute "INSERT INTO saves SELECT max(saves.n) + 1 FROM saves, pg_sleep(0.01)"
      db:execute_async "SELECT pg_sleep(0.05)"
    end))
    t.ok(db:execute "INSERT INTO saves VALUES (1)")
    repeat shield.sleep(5) until handled > 2
  ]])
  t.sql "DROP PUBLICATION saving"
end)

t.test("the host ends when its last service has exited", function()
  local output = app.start({
    { "first", [[
      function M.quit() shield.exit "tired" return "bye" end
      function M.on_shutdown() print "never" end
      function M.on_exit(reason) print("first " .. reason) end
    ]] },
    { "second", [[
      function M.on_init()
        t.equal(t.ok(shield.call("first", "quit")), "bye")
        t.fails("service_not_found", shield.call("first", "quit"))
        shield.sleep(50)
        t.fails("service_not_found", shield.send("first", "quit"))
        db:execute_async "INSERT INTO saves SELECT 1 FROM pg_sleep(0.1)"
        shield.exit()
      end
      function M.on_exit(reason) print("second " .. reason) end
    ]] },
  }):expect(0)
  t.contains(output, "first tired")
  t.contains(output, "second normal")
  t.lacks(output, "never")
  t.equal(saved(), "1")
end)

t.test("a service that exits keeps its queued saves, and the others go on", function()
  app.scenario({
    { "leaver", [[function M.quit()
      t.ok(db:listen("news", print))
      for n = 1, 500 do db:execute_async("INSERT INTO saves VALUES (?)", { n }) end
      shield.exit()
    end]] },
  }, [[
    t.ok(shield.call("leaver", "quit"))
    repeat shield.sleep(50) until t.ok(db:query_one "SELECT count(*) n FROM saves").n == 500
    shield.sleep(100)
    t.ok(db:ping())
  ]])
end)

t.test("a failed on_init stops the host, after the others' on_shutdown", function()
  for _, failure in ipairs { [[error "no map"]], [[return false, "no map"]], [[return nil, "no map"]] } do
    local output = app.start({
      { "good", "function M.on_shutdown() print 'good saved' end" },
      { "bad", "function M.on_init() " .. failure .. " end function M.on_exit() print 'never' end" },
    }):expect(1)
    t.contains(output, "actors[2]: on_init of bad failed: ")
    t.contains(output, "no map")
    t.contains(output, "good saved")
    t.lacks(output, "never")
  end
end)

t.test("a script that raises or returns no table stops the start before any on_init", function()
  local good = { "good", "function M.on_init() print 'never' end" }
  for body, problem in pairs { ["error 'typo'"] = "bad.lua:1: typo", ["M = nil"] = "must return a table" } do
    local output = app.start({ good, { "bad", body } }):expect(1)
    t.contains(output, "app.yaml: actors[2].script: ")
    t.contains(output, problem)
    t.lacks(output, "never")
  end
end)

local STUCK = {
  "stuck",
  [[function M.on_init()
    db:transaction_async(function(tx)
      tx:execute "INSERT INTO saves VALUES (1)"
      print "stuck now"
      tx:query "SELECT pg_sleep(50)"
    end)
  end]],
}

local function expect_rollback(host, message)
  t.contains(host:expect(1), message)
  t.eventually(function()
    return t.sql "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'" == "0"
  end)
  t.equal(saved(), "0")
end

t.test("work that outlasts shutdown_timeout_ms is stopped, counted, and fails the exit", function()
  local host = app.start { STUCK, yaml = "shutdown_timeout_ms: 300" }
  host:wait_for "stuck now"
  host:signal "TERM"
  expect_rollback(host, "unfinished")
end)

t.test("a second signal ends the wait", function()
  local host = app.start { STUCK, yaml = "shutdown_timeout_ms: 600000" }
  host:wait_for "stuck now"
  host:signal "TERM"
  host:wait_for "stopping"
  host:signal "TERM"
  expect_rollback(host, "a second signal")
end)

t.test("the game's demo ends with its report, and its books balance", function()
  local output = t.shell.run { "bash", t.root .. "/docs/examples/game/demo.sh" }
  t.contains(output, "gave `timeout`")
  local stored, heard = output:match "(%d+) stored, (%d+) heard"
  t.equal({ stored, heard }, { t.sql "SELECT count(*) FROM purchases", stored })
  t.between(tonumber(stored), 1, math.huge)
  t.between(tonumber(output:match "answered (%d+) other"), 1, math.huge)
  t.equal(t.sql "SELECT sum(10000 - gold) - (SELECT sum(price) FROM purchases) FROM players", "0")
end)
