local app = require "host.app"
local t = require "support"

local ECHO = {
  "echo",
  [[
  function M.echo(...) return ... end
  function M.slow(ms) shield.sleep(ms) return "late" end
  function M.raise(what) error(what) end
  function M.unsendable() return print end
  function M.on_secret() end
  M.constant = 1
  ]],
}

t.test("a call gives true and every result, nils and false included", function()
  app.scenario({ ECHO }, [[
    t.equal(table.pack(shield.call("echo", "echo", nil, false, nil)), { true, nil, false, nil, n = 4 })
    t.equal(table.pack(shield.call("echo", "echo")), { true, n = 1 })
  ]])
end)

t.test("values are copied whole", function()
  app.scenario({ ECHO }, [==[
    local value = {
      [1] = 1, [2] = 2.0, [7] = "a\0\255", [-1.5] = true, [true] = false, ["7"] = math.mininteger,
      nan = 0 / 0, huge = -math.huge, nested = { {}, { { pg.null } } }, long = ("x"):rep(1e6),
    }
    local copy = t.ok(shield.call("echo", "echo", value))
    t.equal(copy, value)
    assert(copy ~= value and copy.nested[2][1][1] == pg.null)

    local json = '[{},[],null,18446744073709551617]'
    t.equal(pg.json_encode(t.ok(shield.call("echo", "echo", pg.json_decode(json)))), json)
    local marked = t.ok(shield.call("echo", "echo", { pg.object { [3] = 1 }, pg.json "text" }))
    t.equal(pg.json_encode(marked), '[{"3":1},"text"]')
    local deep = ("["):rep(500) .. ("]"):rep(500)
    t.equal(pg.json_encode(t.ok(shield.call("echo", "echo", pg.json_decode(deep)))), deep)
  ]==])
end)

t.test("an error is still an error after the trip", function()
  app.scenario({ ECHO }, [[
    local _, err = db:query "SELECT 1/0"
    local copy = t.ok(shield.call("echo", "echo", err))
    assert(pg.is_error(copy))
    t.equal({ copy.code, copy.sqlstate, copy.retryable, tostring(copy) }, { err.code, "22012", false, tostring(err) })
    _, err = db:transaction(function() return false, { why = 1 } end)
    t.equal(t.ok(shield.call("echo", "echo", err)).cause, { why = 1 })
  ]])
end)

t.test("what cannot be copied is encode_failed, going or coming", function()
  app.scenario({ ECHO }, [[
    local cycle = {}
    cycle[1], cycle[2] = cycle, cycle
    for _, value in ipairs { db, print, coroutine.running(), io.stdout, cycle, { [print] = 1 }, pg.done(1) } do
      t.equal(t.fails("encode_failed", shield.call("echo", "echo", { value })).maybe_applied, false)
      t.fails("encode_failed", shield.send("echo", "echo", value))
    end
    t.ok(db:transaction(function(tx) t.fails("encode_failed", shield.call("echo", "echo", tx)) end))
    t.contains(t.fails("encode_failed", shield.call("echo", "unsendable")), "function")
  ]])
end)

t.test("each way that a call fails has its code", function()
  local output = app.scenario({ ECHO }, [[
    t.fails("service_not_found", shield.call("nobody", "echo"))
    t.fails("service_not_found", shield.send("nobody", "echo"))
    t.fails("service_not_found", shield.call("pgev-host", "exit"))
    for _, method in ipairs { "missing", "on_secret", "constant" } do
      t.fails("method_not_found", shield.call("echo", method))
    end
    t.contains(t.fails("handler_error", shield.call("echo", "raise", "boom")).message, "boom")
    t.fails("handler_error", shield.call("echo", "raise", {}))
    t.equal(t.ok(shield.call("echo", "echo", 1)), 1)
  ]])
  t.contains(output, "stack traceback")
end)

t.test("a late answer never reaches a later call", function()
  app.scenario({ ECHO }, [[
    local err = t.fails("timeout", shield.call_timeout(20, "echo", "slow", 300))
    t.equal({ err.retryable, err.maybe_applied }, { true, true })
    t.equal(t.ok(shield.call("echo", "echo", "mine")), "mine")
    t.equal(t.ok(shield.call("echo", "slow", 400)), "late")
    t.equal(t.fails("timeout", shield.call_timeout(-5, "echo", "echo")).maybe_applied, false)
  ]])
end)

t.test("misuse raises at the script's line", function()
  app.scenario({ ECHO }, [[
    t.contains(t.raises("must be a number", function() shield.call_timeout("echo", "echo") end), "tester.lua:")
    t.contains(t.raises("must be a string", function() shield.send("echo") end), "tester.lua:")
    t.raises("above 0", shield.timer, 0, print)
    t.raises("cannot yield", table.sort, { 1, 2 }, function() shield.call("echo", "echo") end)
  ]])
end)

t.test("a method gets the context if it names it, unless pass_ctx says otherwise", function()
  local methods = [[
    function M.named(ctx, x) return ctx, x end
    function M.unused(_ctx, x) return x end
    function M.plain(x) return x end
    function M:method(ctx, x) return self == M, ctx.sender, x end
  ]]
  app.scenario({
    { "auto", methods },
    { "always", methods .. "M.pass_ctx = true" },
    { "never", methods .. "M.pass_ctx = false" },
  }, [[
    local before = shield.monotonic()
    local ctx, x = t.ok(shield.call_timeout(9000, "auto", "named", 5))
    t.equal({ ctx.sender, x }, { "tester", 5 })
    t.between(ctx.deadline, before + 9000, shield.monotonic() + 9000)
    t.equal(t.ok(shield.call("auto", "unused", 5)), 5)
    t.equal(t.ok(shield.call("auto", "plain", 5)), 5)
    t.equal({ t.ok(shield.call("auto", "method", 5)) }, { true, "tester", 5 })
    t.equal(t.ok(shield.call("always", "plain", 5)).sender, "tester")
    t.equal(t.ok(shield.call("never", "named", 5)), 5)
  ]])
end)

t.test("messages wait for on_init, and start in the order sent", function()
  app.scenario({
    { "log", [[
      local seen
      function M.on_init() shield.sleep(100) seen = {} end
      function M.add(n) seen[#seen + 1] = n end
      function M.seen() return seen end
    ]] },
  }, [[
    local sent = {}
    for n = 1, 20000 do
      sent[n] = n
      t.ok(shield.send("log", "add", n))
      if n % 1000 == 0 then shield.sleep(10) end
    end
    t.equal(t.ok(shield.call_timeout(60000, "log", "seen")), sent)
  ]])
end)

t.test("a call works in a future, a generator, a notification's handler and its own service", function()
  app.scenario({ ECHO, { "selfish", [[
    function M.inner() return 7 end
    function M.outer() return t.ok(shield.call("selfish", "inner")) end
  ]] } }, [[
    t.equal(t.ok(pg.async(shield.call, "echo", "echo", 1):await()), 1)
    t.equal(pg.wrap(function() coroutine.yield(t.ok(shield.call("echo", "echo", 2))) end)(), 2)
    local heard
    t.ok(db:listen("c", function(payload) heard = t.ok(shield.call("echo", "echo", payload)) end))
    t.ok(db:notify("c", "3"))
    repeat shield.sleep(5) until heard
    t.equal(heard, "3")
    t.equal(t.ok(shield.call("selfish", "outer")), 7)
  ]])
end)

t.test("timers repeat past a raise, never overlap, and stop when cancelled", function()
  local output = app.scenario({}, [[
    local beats, inside, once, id = 0, false, 0
    id = shield.timer(2, function()
      assert(not inside, "overlap")
      inside, beats = true, beats + 1
      shield.sleep(7)
      inside = false
      if beats == 5 then assert(shield.cancel_timer(id)) end
      error("beat " .. beats)
    end)
    local fired = shield.timer_once(0, function() once = once + 1 end)
    assert(shield.cancel_timer(shield.timer_once(1, function() once = 100 end)))
    repeat shield.sleep(5) until beats >= 5
    shield.sleep(60)
    t.equal({ beats, once, shield.cancel_timer(id), shield.cancel_timer(fired) }, { 5, 1, false, false })
  ]])
  t.contains(output, "beat 5")
  t.lacks(output, "overlap")
end)

t.test("forks start in order, once the forker waits", function()
  app.scenario({}, [[
    local seen = {}
    for n = 1, 3 do shield.fork(table.insert, seen, n) end
    t.equal(seen, {})
    repeat shield.sleep(1) until #seen == 3
    t.equal(seen, { 1, 2, 3 })
  ]])
end)

t.test("a timer fires while a service floods itself with messages", function()
  app.scenario({
    { "spinner", [[
      local spinning = true
      function M.on_init() shield.send("spinner", "spin") end
      function M.spin() if spinning then shield.send("spinner", "spin") end end
      function M.on_shutdown() spinning = false end
    ]] },
  }, [[shield.sleep(30) t.ok(db:ping())]])
end)

t.test("a log entry has its level and service, and its text cannot pass for another", function()
  local output = app.scenario({}, [[shield.log.warn("100%s", 1, "two\nlines\r")]])
  t.contains(output, "Z warn  [tester] 100%s 1 two\n    lines?\n")
end)

t.test("each instance of an actor has its own name, state and options", function()
  app.scenario({
    { "room", [[
      local me, hits = nil, 0
      function M.on_init(args) me = args end
      function M.hit() hits = hits + 1 return me.name, hits, me.config end
    ]], "instances: 2, options: { size: 8, open: true, host: '${PGHOST}' }" },
    { "spare", "", "instances: 0" },
  }, [[
    t.ok(shield.call("room.1", "hit"))
    t.equal({ shield.call("room.2", "hit") }, { true, "room.2", 1, { size = 8, open = true, host = "127.0.0.1" } })
    t.fails("service_not_found", shield.call("spare", "hit"))
  ]])
end)
