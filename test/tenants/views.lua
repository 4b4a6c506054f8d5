-- db:with: which options a view's calls get, and what a view is.
local kit = require "tenants.kit"
local pg = require "pgev"
local shield = require "pgev.shield"
local t = require "support"

-- Both outlast the view's timeout, and neither outlasts the pool's.
local SLEEP, NAP = "SELECT pg_sleep(30)", "SELECT pg_sleep(0.4)"

t.test("settings merge by name, whatever its case, and the innermost win", function(db)
  local realm = db:with { settings = kit.as(1) }
  local narrowed = realm:with { settings = { ["App.Tenant"] = 2 } }
  t.equal({ kit.who(narrowed), kit.who(realm), kit.who(db) }, { "player/2", "player/1", "pgev" })
  t.equal(kit.who(narrowed, { settings = { ROLE = "auditor" } }), "auditor/2")
  t.equal(kit.who(narrowed:with { tag = 1 }:with { settings = {} }, { settings = {} }), "player/2")
  for tenant = 1, 1000 do
    narrowed = narrowed:with { settings = { ["app.tenant"] = tenant } }
  end
  t.equal(kit.who(narrowed), "player/1000")
end)

t.test("settings are copied before a call waits", function()
  local db, settings = kit.pool { pool_size = 1 }, kit.as(1)
  local options = { settings = settings }
  local view = db:with(options)
  local futures = {
    db:execute_async(kit.VISIT, { 1 }, options),
    db:transaction_async(function(tx) tx:execute(kit.VISIT, { 2 }) end, options),
    db:insert_async("visits", { { id = 3 }, { id = 3 } },
      { settings = settings, on_conflict = "id", update = { "id" } }),
  }
  settings["app.tenant"], settings.role = 2, nil
  collectgarbage()
  t.ok(pg.all(futures):await())
  t.equal({ kit.visitors(), kit.who(view) }, { "player/1", "player/1" })
end)

t.test("a view keeps its pool and its options through collections", function()
  local view = pg.pool():with { settings = kit.as(("x"):rep(100)), order_key = ("k"):rep(100) }:with {}
  collectgarbage()
  collectgarbage()
  t.equal(kit.who(view), "player/" .. ("x"):rep(100))
end)

t.test("a view's timeout is the default of its calls, and of those in its leases", function()
  local db = kit.pool()
  local hasty = db:with { timeout_ms = 50 }:with { tag = "narrowed" }
  local function sleep(on)
    return on:query(SLEEP)
  end
  t.fails("timeout", sleep(hasty))
  t.fails("timeout", hasty:query_async(SLEEP):await())
  t.fails("timeout", hasty:script(SLEEP))
  t.fails("timeout", hasty:copy_to("COPY (" .. SLEEP .. ") TO STDOUT", tostring))
  t.fails("timeout", hasty:transaction(sleep))
  t.fails("timeout", hasty:connection(sleep))
  t.fails("timeout", db:connection(function(conn) return conn:transaction(sleep) end, { timeout_ms = 50 }))
  t.ok(hasty:query(NAP, nil, { timeout_ms = 0 }))
  t.ok(hasty:transaction(function(tx) return tx:query(NAP) end, { timeout_ms = 0 }))
end)

t.test("a view's group_commit replaces the pool's, and a call's replaces that", function()
  local db, id = kit.pool { pool_size = 1 }, 0
  local function grouped(on, options)
    local before = db:stats().group_commit_total
    for _ = 1, 6 do
      t.together(12, function()
        id = id + 1
        t.ok(on:execute(kit.VISIT, { id }, options))
      end)
    end
    return db:stats().group_commit_total > before
  end
  local saves = db:with { group_commit = true }
  t.eventually(function() return grouped(saves) end)
  t.equal({ grouped(db), grouped(saves, { group_commit = false }), grouped(saves:with { group_commit = false }) },
    { false, false, false })
end)

t.test("a view's order_key orders its calls, inserts and transactions, through retries", function(db)
  t.sql "CREATE TABLE steps (at serial, step int)"
  local STEP, view, tries = "INSERT INTO steps (step) SELECT ? FROM pg_sleep(?)", db:with { order_key = 7 }, 0
  t.ok(pg.all {
    view:execute_async(STEP, { 1, 0.1 }),
    view:transaction_async(function(tx) tx:execute(STEP, { 2, 0.05 }) end),
    view:transaction_async(function(tx)
      tries = tries + 1
      tx:execute(tries < 3 and "DO $$ BEGIN RAISE serialization_failure; END $$" or pg.sql(STEP, { 3, 0 }))
    end, { attempts = 3 }),
    view:insert_async("steps", { { step = 4 } }),
    db:execute_async(STEP, { 5, 0 }, { order_key = "7" }),
  }:await())
  t.equal(t.sql "SELECT string_agg(step::text, '' ORDER BY at) FROM steps", "12345")
end)

t.test("a view has each method of its pool, and the same statistics", function(db)
  local view = db:with { settings = kit.as(1) }
  for name in pairs(getmetatable(db).__index) do
    t.equal(type(view[name]), "function", name)
  end
  t.ok(view:ping())
  t.settle(db)
  t.equal(view:stats(), db:stats())
  t.equal(tostring(view), ("pgev.view of %s"):format(tostring(db):match '".*"'))
end)

t.test("inside a transaction, a view is as forbidden as its pool", function(db)
  local view = db:with { settings = kit.as(1) }
  t.ok(view:transaction(function()
    t.equal({ view:transaction_level(), db:transaction_level() }, { 1, 1 })
    for _, on in ipairs { db, view } do
      t.raises("forbidden inside a transaction", on.query, on, kit.ASK)
      t.raises("forbidden inside a transaction", on.query_async, on, kit.ASK)
    end
  end))
end)

t.test("a view cannot close its pool, and is closed with it", function()
  local db = kit.pool()
  local view = db:with { settings = kit.as(1) }
  t.raises("closing a view is forbidden", view.close, view)
  do
    local _ <close> = view
  end
  local subscription = t.ok(view:listen "news")
  t.ok(view:notify("news", "hello"))
  t.equal(t.ok(subscription:wait(20000)), "hello")
  t.ok(db:close())
  t.fails("closed", view:ping())
  t.fails("closed", subscription:wait(0))
end)

t.test("a view with settings has no change stream, and one without has", function(db)
  t.sql "CREATE PUBLICATION news FOR TABLE visits"
  local view, seen = db:with { settings = kit.as(1) }:with { tag = 1 }, nil
  t.raises("row security does not apply", view.changes, view, { publication = "news" }, print)
  local _ <close> = t.ok(db:with { tag = 1 }:changes({ publication = "news" }, function(change) seen = change.row end))
  t.ok(view:execute(kit.VISIT, { 1 }))
  t.equal(t.eventually(function() return seen end).who, "player/1")
end)

t.test("a view follows its pool's async key", function()
  local blocking = kit.pool { async = false }:with { settings = kit.as(1) }
  t.equal(kit.who(blocking), "player/1")
  t.raises("not an async connection", blocking.query_async, blocking, kit.ASK)
  local future = kit.pool { async = "immediate" }:with { settings = kit.as(2) }:query_one_async(kit.ASK)
  t.equal({ future:is_ready(), t.ok(future:await()).who }, { true, "player/2" })
end)

t.test("a view of Shield's proxy takes a dot, and its calls pass through the host", function(db)
  local passed = {}
  local view = shield.proxy(db, function(name, method, ...)
    passed[#passed + 1] = name
    return method(...)
  end).with { settings = kit.as(1) }.with { settings = { ["app.tenant"] = 2 } }
  t.equal(t.ok(view.query_one(kit.ASK)).who, "player/2")
  t.equal(t.ok(view.transaction(function(tx) return t.ok(tx.query_one(kit.ASK)).who end)), "player/2")
  t.equal(passed, { "query_one", "transaction" })
end)
