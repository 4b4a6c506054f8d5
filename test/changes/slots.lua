-- What a slot keeps, what is confirmed, and how a slot ends.
local changes = require "changes"
local kit = require "faults.kit"
local pg = require "pgev"
local t = require "support"

local NAMED = { slot = "world" }
local SLOTS = "SELECT count(*) FROM pg_replication_slots"

t.each_mode("a named slot keeps what happens while no stream is open, and repeats nothing", function(db)
  for uid = 1, 6, 2 do
    local stream, seen = changes.follow(db, NAMED)
    changes.insert(uid)
    changes.await_uids(seen, uid == 1 and "1" or ("%d %d"):format(uid - 1, uid))
    stream:close()
    changes.insert(uid + 1)
  end
  t.equal(t.logs, {})
end)

t.test("a transaction is confirmed only once the handler has returned for all of it", function(db)
  local stuck = false
  local stream = changes.follow(db, NAMED, function(change)
    stuck = change.row.uid == 3
    t.eventually(function()
      return not stuck
    end)
  end)
  changes.insert(1)
  changes.insert(2, 3)
  t.eventually(function()
    return stuck
  end)
  t.sql "INSERT INTO others VALUES (1)"
  pg.sleep(200)
  stream:close()
  stuck = false
  changes.await_uids(select(2, changes.follow(db, NAMED)), "2 3")
end)

t.test("a handler that raises ends the stream, with nothing confirmed past it", function(db)
  local reason = {}
  local _, seen = changes.follow(db, NAMED, function(change)
    assert(change.row.uid ~= 3, reason)
  end)
  changes.insert(1)
  changes.insert(2, 3)
  changes.insert(4)
  local err = changes.await_end(seen)
  t.equal({ err.code, rawequal(err.cause, reason), #seen }, { "closed", true, 2 })
  t.contains(err.traceback, "slots.lua")
  t.logged "error: a change stream has ended: closed: the handler raised"
  changes.await_uids(select(2, changes.follow(db, NAMED)), "2 3 4")
end)

t.test("an idle stream confirms past the writes to other tables", function(db)
  local _, seen = changes.follow(db, NAMED)
  for _ = 1, 2 do
    t.sql "INSERT INTO others SELECT generate_series(1, 20000)"
    changes.await_confirmed()
  end
  t.equal({ #seen, db:stats().stream_lag_ms }, { 0, 0 })
end)

t.each_mode("close removes a temporary slot, and drop a named one", function(db)
  local temporary, named = changes.follow(db), changes.follow(db, NAMED)
  t.equal(t.sql(SLOTS), "2")
  temporary:close()
  kit.until_sql(SLOTS, "1")
  t.ok(named:drop())
  t.equal(t.sql(SLOTS), "0")
  t.ok(named:drop())
  t.ok(temporary:drop())
end)

t.main_thread("a closed stream's session ends though the loop is not run again", function(db)
  changes.follow(db):close()
  local deadline = t.now() + 20000
  while t.sql(SLOTS) ~= "0" do
    assert(t.now() < deadline, "the temporary slot has stayed")
  end
end)

t.test("drop works after a close, and amid a large transaction", function(db)
  local stream = changes.follow(db, NAMED)
  stream:close()
  t.ok(stream:drop())
  local dropped
  stream = changes.follow(db, NAMED, function()
    dropped = { stream:drop() }
  end)
  changes.insert(1, 100000)
  t.eventually(function()
    return dropped
  end)
  t.equal({ dropped, t.sql(SLOTS) }, { { true }, "0" })
end)

t.test("drop leaves alone a slot that another stream has taken", function(db)
  local first = changes.follow(db, NAMED)
  first:close()
  local second = changes.follow(db, NAMED)
  t.contains(t.fails("timeout", first:drop(kit.SLACK_MS)).message, "in use")
  kit.until_sql("SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'walsender'", "1")
  second:close()
  kit.until_sql(SLOTS .. " WHERE NOT active", "1")
  t.ok(db:close())
  t.fails("closed", first:drop())
end)

t.test("a slot whose making timed out is not left behind", function(db)
  local tx <close> = t.ok(t.pool():begin { idle_ms = 60000 })
  t.ok(tx:execute "INSERT INTO others VALUES (1)")
  local options = { publication = "game", slot = "world", timeout_ms = kit.SLACK_MS }
  local err = t.fails("timeout", db:changes(options, print))
  t.contains(err.message, "waits for the open transactions")
  kit.until_sql(SLOTS, "0")
end)

-- With no cancel request, each try's walsender keeps the slot until the next try ends it.
t.test("a slot is made once the open transactions end, however long past the call budget", function()
  local tx <close> = t.ok(t.pool():begin { idle_ms = 0 })
  t.ok(tx:execute "INSERT INTO others VALUES (1)")
  local proxy, is_new = t.proxy(), nil
  proxy:delay_cancel(100000)
  local opening = pg.async(changes.follow, t.pool { port = proxy.port, call_timeout_ms = 100 }, {
    slot = "world",
    timeout_ms = 0,
    on_start = function(new)
      is_new = new
    end,
  })
  local holder = ""
  for _ = 1, 4 do
    holder = t.eventually(function()
      local pid = t.sql "SELECT active_pid FROM pg_replication_slots"
      return pid ~= "" and pid ~= holder and pid
    end, 60000)
  end
  t.ok(tx:commit())
  local seen = select(-1, opening:await())
  changes.insert(1)
  changes.await_uids(seen, "1")
  t.equal({ is_new, seen.gaps }, { true, {} })
end)

t.test("a raise in on_start removes a new slot, and keeps an old one", function(db)
  local options = { publication = "game", slot = "world", on_start = function() error "no load" end }
  t.contains(t.fails("closed", db:changes(options, print)).message, "no load")
  t.equal(t.sql(SLOTS), "0")
  changes.follow(db, NAMED):close()
  t.fails("closed", db:changes(options, print))
  t.equal(t.sql(SLOTS), "1")
end)

---- Lost slots ----

-- The loop is at rest meanwhile, so the stream cannot come back for its slot.
local function behind_its_back(sql)
  changes.kill_walsenders()
  changes.insert(1)
  t.sql(sql)
end

local function invalidate_slots()
  t.sql "ALTER SYSTEM SET max_slot_wal_keep_size = 0"
  t.server:reload()
  while t.sql "SELECT bool_and(wal_status = 'lost') FROM pg_replication_slots" ~= "t" do
    t.sql "INSERT INTO others VALUES (1); SELECT pg_switch_wal(); CHECKPOINT"
  end
  t.sql "ALTER SYSTEM RESET max_slot_wal_keep_size"
  t.server:restart()
end

local LOSSES = {
  dropped = function()
    behind_its_back "SELECT pg_drop_replication_slot('world')"
  end,
  replaced = function()
    behind_its_back "SELECT pg_drop_replication_slot('world'), pg_create_logical_replication_slot('world', 'pgoutput')"
  end,
  advanced = function()
    behind_its_back "SELECT pg_replication_slot_advance('world', pg_current_wal_lsn())"
  end,
  invalidated = function()
    behind_its_back "SELECT"
    invalidate_slots()
  end,
}

for how, lose in pairs(LOSSES) do
  t.test(("a slot that was %s is a gap, which on_gap handles before later changes"):format(how), function(db)
    local events = {}
    local _, seen = changes.follow(db, {
      slot = "world",
      on_gap = function(reason)
        changes.insert(2)
        pg.sleep(50)
        events[#events + 1] = reason
      end,
    }, function(change)
      events[#events + 1] = change.row.uid
    end)
    lose()
    changes.await(seen, 1)
    t.equal(events, { "slot", 2 })
  end)

  t.test(("a slot that was %s ends a stream that has no on_gap"):format(how), function(db)
    local _, seen = changes.follow(db, { slot = "world", on_gap = false })
    lose()
    local err = changes.await_end(seen)
    t.equal({ err.code, #seen }, { "gap", 0 })
    t.contains(t.logged "gap", '"world" was lost')
    t.equal(t.sql(SLOTS), how == "dropped" and "0" or "1")
  end)
end

t.test("a raise in on_gap removes the new slot, so that the next stream knows of the gap", function(db)
  local _, seen = changes.follow(db, { slot = "world", on_gap = error })
  LOSSES.dropped()
  t.contains(changes.await_end(seen).message, "on_gap raised")
  t.equal(t.sql(SLOTS), "0")
end)

t.test("a slot that is lost already is refused, and its replacement is a gap", function(db)
  t.sql "SELECT pg_create_logical_replication_slot('world', 'pgoutput')"
  invalidate_slots()
  local err = t.fails("gap", kit.within(0, db.changes, db, { publication = "game", slot = "world" }, print))
  t.contains(err.message, "pg_drop_replication_slot")
  t.sql "SELECT pg_drop_replication_slot('world')"
  local _, seen = changes.follow(db, NAMED)
  changes.insert(1)
  changes.await(seen, 1)
  t.equal(seen.gaps, { "slot" })
end)

t.test("a slot that vanished between two streams is a gap, unless the first dropped it", function(db)
  t.ok(changes.follow(db, NAMED):drop())
  changes.follow(db, { slot = "world", on_gap = false }):close()
  changes.drop_slots(t.server)
  t.equal(t.logs, {})
  changes.follow(db, { slot = "world", on_gap = false })
  t.logged "a gap: slot"
end)
