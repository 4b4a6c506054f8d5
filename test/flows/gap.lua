-- A subscriber is told whenever it may have missed something.
local flows = require "flows"
local inbox = require "flows.inbox"
local pg = require "pgev"
local t = require "support"

-- Its on_gap sends "probe" at once, which arrives only if LISTEN was active by then.
local function probing(db, channel, server)
  return inbox.open(db, channel, nil, function(event)
    if event == "gap" then
      (server or t.server):sql(("NOTIFY %s, 'probe'"):format(channel))
    end
  end)
end

local RECOVERY = { "lost", "gap", "probe" }

t.test("a killed backend gives each subscription on_lost, then one on_gap once it listens again", function(db)
  local first, second = probing(db, "first"), probing(db, "second")
  flows.kill "true"
  t.sql "NOTIFY first, 'missed'"
  first.expect(RECOVERY)
  second.expect(RECOVERY)
  t.equal(type(first.reason), "string")
  flows.kill "true"
  first.expect { "lost", "gap", "probe", "lost", "gap", "probe" }
end)

t.test("a server restart gives one on_lost and one on_gap", function()
  local server = t.new_server()
  local box = probing(t.pool { url = server.url }, "news", server)
  server:stop()
  box.expect { "lost" }
  pg.sleep(300)
  server:start()
  box.expect(RECOVERY)
end)

t.test("a connection that goes silent is found out and replaced", function()
  local proxy = t.proxy()
  local box = probing(t.pool { url = proxy.url, query_timeout_ms = 500, connect_timeout_ms = 1000 }, "news")
  proxy:silence()
  box.expect(RECOVERY)
end)

t.test("a quiet connection that is healthy is kept", function()
  local db = t.pool { query_timeout_ms = 500, idle_timeout_ms = 100, max_lifetime_ms = 100 }
  local box = inbox.open(db, "news")
  pg.sleep(1500)
  t.sql "NOTIFY news, 'a'"
  box.expect { "a" }
end)

t.test("reconnects back off, and however many fail there is one on_lost and one on_gap", function()
  local proxy = t.proxy()
  local box = probing(t.pool { url = proxy.url }, "news")
  proxy:hang_up()
  proxy:clear()
  proxy:disconnect()
  t.eventually(function() return proxy:stats().connections >= 2 end)
  pg.sleep(1000)
  t.between(proxy:stats().connections, 2, 20)
  box.expect { "lost" }
  proxy:forward()
  box.expect(RECOVERY)
end)

t.test("subscriptions opened and closed during an outage are honoured after it", function()
  local proxy = t.proxy()
  local db = t.pool { url = proxy.url, query_timeout_ms = 20000, connect_timeout_ms = 20000 }
  local stayer, leaver = probing(db, "stayer"), probing(db, "leaver")
  proxy:hang_up()
  proxy:disconnect()
  leaver.expect { "lost" }
  leaver.sub:close()
  local joining = flows.start(inbox.open, db, "joiner")
  proxy:forward()
  stayer.expect(RECOVERY)
  local joiner = joining.join()
  t.sql "NOTIFY leaver, 'a'; NOTIFY joiner, 'a'"
  joiner.expect { "a" }
  leaver.expect { "lost" }
end)

t.each_mode("listen fails in time when the server cannot be reached, and works later", function()
  local proxy = t.proxy()
  local db = t.pool { url = proxy.url, connect_timeout_ms = 200, query_timeout_ms = 300 }
  proxy:refuse()
  t.fails("connection_failed", db:listen "news")
  proxy:forward()
  t.eventually(function() return db:listen "news" end)
end)

t.test("wait gives gap between the messages from before and after it", function(db)
  local sub <close> = t.ok(db:listen "news")
  local box = inbox.open(db, "news")
  t.sql "NOTIFY news, 'before'"
  box.expect { "before" }
  flows.kill "true"
  box.expect { "before", "lost", "gap" }
  t.sql "NOTIFY news, 'after'"
  t.equal(t.ok(sub:wait(20000)), "before")
  t.fails("gap", sub:wait(20000))
  t.equal(t.ok(sub:wait(20000)), "after")
end)

t.test("with no handler, the hooks run though nobody waits", function(db)
  local events = {}
  local _ <close> = t.ok(db:listen("news", nil, {
    on_lost = function() events[#events + 1] = "lost" end,
    on_gap = function() events[#events + 1] = "gap" end,
  }))
  flows.kill "true"
  t.eventually(function() return events[2] end, 5000)
  t.equal(events, { "lost", "gap" })
end)

t.test("without on_gap, a gap is logged", function(db)
  local _ <close> = t.ok(db:listen("news", print))
  flows.kill "true"
  t.contains(t.logged "news", "warn")
end)

t.test("hooks may query, and their raises are logged", function(db)
  local box = inbox.open(db, "news", nil, function(event)
    t.ok(db:query "SELECT 1")
    error("raised after " .. event)
  end)
  flows.kill "true"
  t.logged "raised after lost"
  t.logged "raised after gap"
  t.sql "NOTIFY news, 'a'"
  box.expect { "lost", "gap", "a" }
end)

t.test("on_lost does not wait for a handler that is stuck", function(db)
  local stuck = true
  local box = inbox.open(db, "news", nil, function(event)
    t.eventually(function() return event ~= "a" or not stuck end)
  end)
  t.sql "NOTIFY news, 'a'"
  box.expect { "a" }
  flows.kill "true"
  box.expect { "a", "lost" }
  stuck = false
  box.expect { "a", "lost", "gap" }
end)

t.test("a slow handler hits max_backlog and is told after the last loss, in bounded memory", function(db)
  local COUNT, stuck, heard = 10000, true, 0
  local box = inbox.open(db, "flood", 100, function()
    t.eventually(function() return not stuck end, 100000)
  end)
  local _ <close> = t.ok(db:listen("flood", function() heard = heard + 1 end))
  local before = flows.mebibytes "VmRSS"
  t.ok(db:execute("SELECT pg_notify('flood', rpad(n::text, 7000)) FROM generate_series(1, ?::int) n", { COUNT },
    { timeout_ms = 0 }))
  t.eventually(function() return heard == COUNT end, 100000)
  flows.assert_grew_under(30, before)
  stuck = false
  t.eventually(function() return box.reason end)
  t.ok(db:notify("flood", "end"))
  t.eventually(function() return box.events[#box.events] == "end" end)
  t.contains(box.reason, "backlog")
  local kept, others = {}, {}
  for _, event in ipairs(box.events) do
    table.insert(tonumber(event) and kept or others, tonumber(event) or event)
  end
  t.between(#kept, 100, 101)
  t.equal({ kept, others }, { flows.range(1, #kept), { "gap", "end" } })
end)
