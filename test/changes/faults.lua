-- A stream's connection fails.
local changes = require "changes"
local kit = require "faults.kit"
local pg = require "pgev"
local t = require "support"

local NAMED = { slot = "world" }

t.test("a temporary slot reports its loss, and then the gap", function(db)
  local _, seen = changes.follow(db)
  changes.kill_walsenders()
  changes.insert(1)
  t.eventually(function()
    return seen.gaps[1]
  end)
  changes.insert(2)
  changes.await_uids(seen, "2")
  t.equal({ seen.losses, seen.gaps }, { 1, { "reconnect" } })
end)

t.test("with no on_gap, a temporary slot's gap is logged", function(db)
  changes.follow(db, { on_gap = false })
  changes.kill_walsenders()
  t.logged "changes may have been missed"
end)

for _, how in ipairs { "restart", "crash" } do
  t.test(("a named slot misses nothing and repeats nothing over a %s"):format(how), function(db)
    local _, seen = changes.follow(db, NAMED)
    changes.insert(1)
    changes.await(seen, 1)
    -- In the background, since a clean shutdown waits for the stream's last confirmation.
    local action = how == "crash" and "crash" or "stop"
    local stopping <close> = assert(io.popen(('"$PGEV_POSTGRES" %s "$PGEV_SERVER"'):format(action)))
    t.eventually(function()
      return seen.losses == 1
    end)
    stopping:read "a"
    pg.sleep(100)
    t.between(db:stats().stream_lag_ms, 100, math.huge)
    t.server:start()
    changes.insert(2)
    changes.await_uids(seen, "1 2")
    t.equal(seen.gaps, {})
  end)
end

t.test("a handler that waits for the server does not keep it from shutting down", function(db)
  local may_query = false
  local _, seen = changes.follow(db, NAMED, function()
    t.eventually(function()
      return may_query and db:ping()
    end, 60000)
  end)
  changes.insert(1, 5)
  t.eventually(function()
    return db:stats().change_total == 1
  end)
  local stopping <close> = assert(io.popen '"$PGEV_POSTGRES" stop "$PGEV_SERVER"')
  t.logged "a change stream's connection is down"
  stopping:read "a"
  t.server:start()
  may_query = true
  changes.await_uids(seen, "1 2 3 4 5")
end)

t.test("a cut at any byte neither drops nor repeats a change", function()
  local proxy = t.proxy()
  local _, seen = changes.follow(t.pool { port = proxy.port }, NAMED)
  local uids = {}
  for round = 0, 29 do
    proxy:cut_down(1 + round * 11 + math.random(10))
    changes.insert(round * 5 + 1, round * 5 + 5)
    for uid = round * 5 + 1, round * 5 + 5 do
      uids[uid] = uid
    end
    changes.await_uids(seen, table.concat(uids, " "))
    t.equal(seen[#seen].last, true)
  end
  t.between(seen.losses, 20, 30)
  t.equal(seen.gaps, {})
end)

t.test("a cut at any point of the start is tried again", function()
  for bytes = 1, 1500, 67 do
    local proxy, is_new = t.proxy(), nil
    proxy:cut_down(bytes)
    local stream, seen = changes.follow(t.pool { port = proxy.port, sslmode = "disable" }, {
      slot = "world",
      on_start = function(new)
        is_new = new
      end,
    })
    changes.insert(bytes)
    changes.await_uids(seen, tostring(bytes))
    t.equal({ is_new, seen.gaps }, { true, {} })
    proxy:cut_down(1 << 30)
    t.ok(stream:drop())
  end
end)

t.test("a silent connection is replaced, though the server still holds its slot", function()
  local proxy = t.proxy()
  local db = t.pool { port = proxy.port, call_timeout_ms = kit.SLACK_MS }
  local _, seen = changes.follow(db, { slot = "world", timeout_ms = 20000 })
  pg.sleep(2 * kit.SLACK_MS + 500)
  t.equal(seen.losses, 0)
  proxy:silence()
  changes.insert(1)
  changes.await_uids(seen, "1")
  t.equal({ seen.losses, seen.gaps }, { 1, {} })
end)

t.test("a slow handler holds the server back, and outlasts wal_sender_timeout", function()
  local db = t.pool { settings = { wal_sender_timeout = "2s" } }
  local held, count = true, 0
  t.sql "INSERT INTO players SELECT n, 0, repeat('x', 1000) FROM generate_series(1, 30000) n"
  local _, seen = changes.follow(db, nil, function(change)
    while held do
      pg.sleep(10)
    end
    change.row, count = nil, count + 1
  end)
  local heap = kit.heap()
  t.ok(db:script("UPDATE players SET gold = 1", { timeout_ms = 60000 }))
  t.eventually(function()
    return t.ok(db:query_one "SELECT FROM pg_stat_activity WHERE wait_event = 'WalSenderWriteData'")
  end)
  pg.sleep(4000)
  t.between(kit.heap() - heap, -math.huge, 2 * kit.MB, "the heap's growth")
  held = false
  changes.await(seen, 30000)
  t.equal({ count, seen.losses }, { 30000, 0 })
end)

t.test("so does a handler whose queries block", function()
  local db = t.pool { settings = { wal_sender_timeout = "2s" }, async = false, query_timeout_ms = 60000 }
  local _, seen = changes.follow(db, nil, function(change)
    t.ok(db:query("SELECT pg_sleep(?::int)", { change.row.uid }))
  end)
  for count, seconds in ipairs { 3, 0 } do
    t.ok(db:execute("INSERT INTO players VALUES (?)", { seconds }))
    changes.await(seen, count)
  end
  t.equal(seen.losses, 0)
end)

t.test("a stream outlasts a refused login", function()
  t.sql "CREATE ROLE bob LOGIN REPLICATION"
  local _, seen = changes.follow(t.pool { user = "bob" }, NAMED)
  t.sql "ALTER ROLE bob NOLOGIN"
  changes.kill_walsenders()
  changes.insert(1)
  t.eventually(function()
    return t.server:log():find 'role "bob" is not permitted to log in'
  end)
  t.sql "ALTER ROLE bob LOGIN"
  changes.await_uids(seen, "1")
end)

t.test("a publication that is dropped ends the stream, with no change skipped in silence", function(db)
  local _, seen = changes.follow(db, NAMED)
  changes.insert(1)
  t.sql "DROP PUBLICATION game"
  changes.insert(2)
  t.sql "CREATE PUBLICATION game FOR TABLE players"
  changes.insert(3)
  t.contains(changes.await_end(seen).message, '"game"')
  t.equal(#seen, 1)
end)

t.main_thread("the child of a fork leaves its parent's stream and slot alone", function(db)
  local _, seen = changes.follow(db, NAMED)
  for uid, runs_loop in ipairs { false, true } do
    local pid = kit.probe.fork()
    if pid == 0 then
      t.sys.watchdog(60)
      os.exit(not runs_loop or select(2, pcall(changes.await_end, seen)).code == "connection_lost", true)
    end
    t.equal(kit.probe.wait(pid), 0, "the child's status")
    changes.insert(uid)
    changes.await(seen, uid)
  end
  t.equal(seen.losses, 0)
end)
