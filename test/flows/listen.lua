local flows = require "flows"
local inbox = require "flows.inbox"
local pg = require "pgev"
local t = require "support"

t.each_mode("a handler gets the payload, the channel and the sender's pid", function()
  local db, got = t.pool { pool_size = 1 }, {}
  local _ <close> = t.ok(db:listen("news", function(...) got[#got + 1] = { ... } end))
  t.equal({ db:notify("news", "hi") }, { true })
  t.ok(db:notify "news")
  t.eventually(function() return got[2] end)
  t.equal(got, { { "hi", "news", flows.pid(db) }, { "", "news", flows.pid(db) } })
end)

t.each_mode("wait gives queued messages in order, then times out, then is closed", function(db)
  local sub = t.ok(db:listen "news")
  t.sql "NOTIFY news, 'a'; NOTIFY news, 'b'"
  local payload, channel, pid = t.ok(sub:wait(20000))
  t.equal({ payload, channel, math.type(pid) }, { "a", "news", "integer" })
  t.equal(t.ok(sub:wait()), "b")
  t.fails("timeout", sub:wait(10))
  t.ok(db:notify("news", "c"))
  t.equal(t.ok(sub:wait(20000)), "c")
  sub:close()
  sub:close()
  t.fails("closed", sub:wait())
end)

t.test("wait(0) does not wait", function(db)
  local sub <close> = t.ok(db:listen "news")
  t.fails("timeout", flows.start(sub.wait, sub, 0).join())
end)

t.test("the server is listening by the time that listen returns", function(db)
  t.together(20, function(i)
    local channel = "channel " .. i % 5
    local sub <close> = t.ok(db:listen(channel))
    t.ok(flows.witness:notify(channel, tostring(i)))
    repeat
      local payload = t.ok(sub:wait(20000))
    until payload == tostring(i)
  end)
end)

t.test("closing and reopening a channel at once loses nothing", function(db)
  local keeper <close> = t.ok(db:listen "other")
  for i = 1, 30 do
    local sub <close> = t.ok(db:listen "news")
    t.ok(flows.witness:notify("news", tostring(i)))
    t.equal(t.ok(sub:wait(20000)), tostring(i))
  end
  t.fails("timeout", keeper:wait(1))
end)

t.each_mode("names and payloads are taken literally", function(db)
  for _, channel in ipairs { "News", 'a"; UNLISTEN *; --', "*", "é ? :x $1", ("c"):rep(63) } do
    local sub <close> = t.ok(db:listen(channel))
    for _, payload in ipairs { "'\\\"\n?é", ("p"):rep(7999) } do
      t.ok(db:notify("news", "for another channel"))
      t.ok(db:notify(channel, payload))
      local got, name = t.ok(sub:wait(20000))
      t.equal({ got, name }, { payload, channel })
    end
  end
end)

t.each_mode("a name or payload that the server would cut or refuse is invalid", function(db)
  for _, channel in ipairs { ("c"):rep(64), ("é"):rep(32), "", "a\0b" } do
    t.fails("invalid_parameter", db:listen(channel))
    t.fails("invalid_parameter", db:notify(channel))
  end
  t.fails("invalid_parameter", db:notify("news", ("p"):rep(8000)))
  t.fails("invalid_parameter", db:notify("news", "a\0b"))
end)

t.test("a name that the server refuses fails that listen alone", function(db)
  local box = inbox.open(db, "news")
  local results = t.together {
    function() return db:listen "\xff" end,
    function() return inbox.open(db, "other") end,
  }
  t.equal(results[1][1], false)
  t.ok(db:notify("news", "a"))
  t.ok(db:notify("other", "b"))
  box.expect { "a" }
  results[2][1].expect { "b" }
end)

t.test("misuse raises", function(db)
  t.raises("string", db.listen, db, nil)
  t.raises("function", db.listen, db, "news", "print")
  t.raises("max_backlog", db.listen, db, "news", print, { max_backlog = 0 })
  t.raises("on_gapp", db.listen, db, "news", print, { on_gapp = print })
  t.raises("string", db.notify, db, "news", {})
  local sub <close> = t.ok(db:listen("news", print))
  t.raises("handler", sub.wait, sub, 1)
end)

t.each_mode("a transaction's notifications are sent at its commit, or not at all", function(db)
  local box = inbox.open(db, "news")
  db:transaction(function(tx)
    return false, tx:notify("news", "rolled back")
  end)
  t.ok(db:transaction(function(tx)
    t.ok(tx:notify("news", "committed"))
    tx:transaction(function(inner)
      return false, inner:notify("news", "undone")
    end)
    t.ok(flows.witness:notify("news", "first"))
  end))
  box.expect { "first", "committed" }
end)

t.test("equal notifications from callers side by side are all delivered", function(db)
  local count = 0
  local _ <close> = t.ok(db:listen("news", function() count = count + 1 end))
  for round = 1, 3 do
    t.together(50, function() t.ok(db:notify("news", "same")) end)
    t.eventually(function() return count == round * 50 end)
  end
end)

t.test("a handler may query, and still takes its messages one at a time, in order", function(db)
  local steps, expected = {}, {}
  local _ <close> = t.ok(db:listen("news", function(payload)
    steps[#steps + 1] = payload
    t.ok(db:transaction(function(tx) tx:query("SELECT pg_sleep(?)", { math.random(3) / 1000 }) end))
    steps[#steps + 1] = payload
  end))
  t.sql "SELECT pg_notify('news', n::text) FROM generate_series(1, 20) n"
  for i = 1, 40 do
    expected[i] = tostring((i + 1) // 2)
  end
  t.eventually(function() return steps[40] end)
  t.equal(steps, expected)
end)

t.test("a handler's raise is logged, and delivery goes on", function(db)
  local box = inbox.open(db, "news", nil, function(payload)
    pg.sleep(1)
    assert(payload ~= "a", "a bad message")
  end)
  t.sql "NOTIFY news, 'a'; NOTIFY news, 'b'"
  box.expect { "a", "b" }
  t.logged "a bad message"
end)

t.test("a handler that leaves a transaction open does not spoil the next message", function(db)
  local levels = {}
  local _ <close> = t.ok(db:listen("news", function()
    levels[#levels + 1] = db:transaction_level()
    t.ok(db:begin())
    error "gave up"
  end))
  t.sql "NOTIFY news, 'a'; NOTIFY news, 'b'"
  t.eventually(function() return levels[2] end)
  t.equal(levels, { 0, 0 })
end)

t.test("subscriptions to one channel each get everything, and a stuck or closed one delays nobody", function(db)
  local stuck = true
  local slow = inbox.open(db, "news", nil, function()
    t.eventually(function() return not stuck end)
  end)
  local quick, leaver = inbox.open(db, "news"), inbox.open(db, "news")
  leaver.sub:close()
  t.sql "NOTIFY news, 'a'; NOTIFY news, 'b'"
  quick.expect { "a", "b" }
  stuck = false
  slow.expect { "a", "b" }
  leaver.expect {}
end)

t.test("a handler that closes its subscription gets nothing more", function(db)
  local box
  box = inbox.open(db, "news", nil, function() box.sub:close() end)
  local other = inbox.open(db, "news")
  t.sql "NOTIFY news, 'a'; NOTIFY news, 'b'"
  other.expect { "a", "b" }
  box.expect { "a" }
end)

t.test("several waiters share the messages, and a close wakes the rest", function(db)
  local sub, waiters, got = t.ok(db:listen "news"), {}, {}
  for i = 1, 4 do
    waiters[i] = flows.start(function()
      local ok, result = sub:wait()
      got[#got + 1] = ok and result or result.code
    end)
  end
  pg.sleep(1)
  assert(coroutine.close(waiters[1].coroutine))
  t.sql "NOTIFY news, 'a'; NOTIFY news, 'b'"
  t.eventually(function() return got[2] end)
  sub:close()
  t.eventually(function() return got[3] end)
  t.equal(got, { "a", "b", "closed" })
end)

t.test("closing the pool ends its subscriptions", function(db)
  local sub = t.ok(db:listen "news")
  t.ok(db:listen("news", print))
  local waiter = flows.start(sub.wait, sub)
  t.ok(db:close())
  t.fails("closed", waiter.join())
  t.fails("closed", db:listen "news")
  t.eventually(function() return flows.backends "true" == 0 end)
end)

t.test("an open subscription, and its pool, are never collected", function()
  local subs, got = setmetatable({}, { __mode = "v" }), nil
  subs[1] = t.ok(pg.pool():listen("news", function(payload) got = payload end))
  subs[2] = t.ok(pg.pool():listen "news")
  collectgarbage()
  collectgarbage()
  t.sql "NOTIFY news, 'a'"
  t.eventually(function() return got end)
  t.equal(t.ok(subs[2]:wait(20000)), "a")
  subs[1]:close()
  subs[2]:close()
  flows.collect_until(function() return not next(subs) and flows.backends "true" == 0 end)
end)

t.main_thread("pg.run goes on while a subscription is open, and returns after its close", function(db)
  local sub, got
  sub = t.ok(db:listen("news", function(payload)
    got = payload
    sub:close()
  end))
  local sender <close> = assert(io.popen [[sleep 0.1; "$PGEV_PG_BIN/psql" -Xqc "NOTIFY news, 'bye'"]])
  pg.run()
  t.equal({ got, sender:read "a" }, { "bye", "" })
end)

t.test("a listen whose coroutine is closed leaves no subscription behind", function(db)
  local task = flows.start(db.listen, db, "news", error)
  pg.sleep(0)
  assert(coroutine.close(task.coroutine))
  local box = inbox.open(db, "news")
  t.ok(db:notify("news", "a"))
  box.expect { "a" }
  t.equal(t.logs, {})
end)

t.test("1,000 channels use one connection, beside a pool that is fully held", function()
  local db, heard = t.pool { pool_size = 1 }, 0
  t.together(1000, function(i)
    t.ok(db:listen("channel " .. i, function(payload)
      heard = heard + (payload == tostring(i) and 1 or 0)
    end))
  end)
  t.equal(flows.backends "true", 1)
  t.ok(db:connection(function()
    t.sql "SELECT pg_notify('channel ' || n, n::text) FROM generate_series(1, 1000) n"
    t.eventually(function() return heard == 1000 end)
  end))
end)

t.test("100,000 notifications from another process arrive in order, while queries run", function(db)
  local count, in_order, queries = 0, true, 0
  local _ <close> = t.ok(db:listen("flood", function(payload)
    count = count + 1
    in_order = in_order and payload == tostring(count)
  end))
  local script = t.shell.write(t.tmp .. "/flood.sql", [[DO $$ BEGIN
    FOR n IN 1..100000 LOOP
      PERFORM pg_notify('flood', n::text);
      IF n % 100 = 0 THEN COMMIT; END IF;
    END LOOP;
  END $$]])
  local sender <close> = assert(io.popen('"$PGEV_PG_BIN/psql" -Xqf ' .. t.shell.quote(script)))
  local deadline = t.now() + 100000
  while count < 100000 and t.now() < deadline do
    t.equal(flows.value(db, "SELECT ?::int", { queries }), queries)
    queries = queries + (count > 0 and 1 or 0)
  end
  t.equal({ count, in_order, t.logs, sender:read "a" }, { 100000, true, {}, "" })
  t.between(queries, 2, math.huge)
end)

t.test("behind a pooler, listen needs listen_url and uses it", function()
  local refused = t.pool { pooler = true }
  t.raises("listen_url", function()
    assert(refused:listen "news")
  end)
  local direct = t.proxy()
  local db = t.pool { pooler = true, listen_url = direct.url }
  local box = inbox.open(db, "news")
  t.ok(db:notify("news", "a"))
  box.expect { "a" }
  t.equal(direct:stats().connections, 1)
end)

t.main_thread("at the prompt, listen, notify and a sleep print the message", function()
  local typed = t.shell.write(t.tmp .. "/typed", table.concat({
    'pg = require "pgev"',
    "db = pg.pool()",
    'db:listen("c", print)',
    'db:notify("c", "hi")',
    "pg.sleep(1000)",
  }, "\n"))
  -- The system's interpreter cannot load a sanitized module.
  local command = t.sys.sanitized and '"$PGEV_LUA" ' or '"$PGEV_STOCK_LUA" -i <'
  t.contains(t.shell.run(command .. t.shell.quote(typed)), "hi\tc\t")
end)

t.test("names and payloads are UTF-8, whatever the database's encoding", function()
  t.sql "CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0"
  local db = t.pool { database = "latin" }
  local box = inbox.open(db, "café")
  t.ok(db:execute "SELECT pg_notify('caf' || chr(233), chr(252))")
  box.expect { "ü" }
end)
