-- After a promotion, either nothing is missing and nothing extra, or there is a gap.
local Cluster = require "changes.cluster"
local changes = require "changes"
local kit = require "faults.kit"
local pg = require "pgev"
local t = require "support"

local KEEPS_SLOTS = Cluster.KEEPS_SLOTS
local GAP_UNLESS_KEPT = KEEPS_SLOTS and {} or { "slot" }
local SLOT = { slot = "world", failover = KEEPS_SLOTS }

-- Keeps `copy.uids` equal to the table's, and counts a row that comes twice.
local function follow(cluster, handler)
  local copy = { gaps = {} }
  local function load(_, snapshot)
    copy.uids = {}
    for i, row in ipairs(t.ok(snapshot:query "SELECT uid FROM players")) do
      copy.uids[i] = row.uid
    end
  end
  copy.stream, copy.seen = changes.follow(t.pool { url = cluster.url }, {
    slot = "world",
    failover = KEEPS_SLOTS,
    on_start = load,
    on_gap = function(reason, snapshot)
      load(reason, snapshot)
      table.insert(copy.gaps, reason)
    end,
  }, function(change)
    table.insert(copy.uids, change.row.uid)
    return handler and handler(change)
  end)
  cluster:copy_slots()
  return copy
end

-- A last row shows that all before it has come.
local function assert_equal_to_table(copy, server)
  changes.insert(1000000, nil, server)
  t.eventually(function()
    return copy.uids[#copy.uids] == 1000000 or copy.seen.ended and error(copy.seen.ended)
  end)
  table.sort(copy.uids)
  local want = server:sql "SELECT count(*), md5(string_agg(uid::text, ' ' ORDER BY uid)) FROM players"
  local digest = t.shell.run { "md5sum", t.shell.write(t.tmp .. "/uids", table.concat(copy.uids, " ")) }
  t.equal(#copy.uids .. "|" .. digest:match "%x+", want)
end

t.test("a standby that is level repeats nothing, though its copy of the slot lags", function()
  local cluster = Cluster.new()
  local copy = follow(cluster)
  changes.insert(1, 2, cluster.primary)
  changes.insert(3, 3, cluster.primary)
  changes.await(copy.seen, 3)
  cluster:await_replay()
  cluster:fail_over()
  assert_equal_to_table(copy, cluster.standby)
  t.equal(copy.gaps, GAP_UNLESS_KEPT)
end)

t.test("a standby that lacks a row which the stream gave is a gap", function()
  local cluster = Cluster.new()
  local copy = follow(cluster)
  changes.insert(1, 1, cluster.primary)
  cluster:cut_off_standby()
  changes.insert(2, 2, cluster.primary)
  changes.await(copy.seen, 2)
  cluster:fail_over()
  changes.insert(3, 5000, cluster.standby) -- its WAL is now the longer
  assert_equal_to_table(copy, cluster.standby)
  t.equal(copy.gaps, { "slot" })
  if KEEPS_SLOTS then
    t.equal(cluster.standby:sql "SELECT failover FROM pg_replication_slots", "t")
  end
end)

t.test("a standby that lacks only other tables' writes misses none of its own", function()
  local cluster = Cluster.new()
  local copy = follow(cluster)
  changes.insert(1, 1, cluster.primary)
  cluster:cut_off_standby()
  cluster.primary:sql "INSERT INTO others SELECT generate_series(1, 20000)"
  changes.await_confirmed(cluster.primary)
  cluster:fail_over()
  changes.insert(2, 2, cluster.standby) -- at an LSN that the stream had passed
  assert_equal_to_table(copy, cluster.standby)
  t.equal(copy.gaps, GAP_UNLESS_KEPT)
end)

for _, has_it in ipairs { true, false } do
  t.test(("a promotion amid a transaction that the standby %s"):format(has_it and "has" or "lacks"), function()
    local cluster, held, firsts = Cluster.new(), true, 0
    local copy = follow(cluster, function(change)
      firsts = firsts + (change.first and change.row.uid < 1000000 and 1 or 0)
      while held and change.row.uid == 100 do
        pg.sleep(5)
      end
    end)
    if not has_it then
      cluster:cut_off_standby()
    end
    -- It is larger than the sockets' buffers, so the rest cannot come from the old primary.
    cluster.primary:sql "INSERT INTO players SELECT n, 0, repeat('x', 1000) FROM generate_series(1, 30000) n"
    t.eventually(function()
      return #copy.uids == 100
    end)
    if has_it then
      cluster:await_replay()
    end
    cluster:fail_over()
    held = false
    assert_equal_to_table(copy, cluster.standby)
    t.equal({ copy.gaps, firsts, copy.seen.losses }, { has_it and GAP_UNLESS_KEPT or { "slot" }, 1, 1 })
  end)
end

t.test("a stream waits for a promotion that comes late", function()
  local cluster = Cluster.new()
  local copy = follow(cluster)
  cluster.primary:crash()
  pg.sleep(1500)
  t.equal({ copy.gaps, copy.seen.ended, copy.seen.losses }, { {}, nil, 1 })
  cluster.standby:promote()
  assert_equal_to_table(copy, cluster.standby)
  t.equal(copy.gaps, GAP_UNLESS_KEPT)
end)

t.test("a stream that needs the primary passes over a standby that is listed first", function()
  local cluster = Cluster.new()
  local db = t.pool { host = "127.0.0.1,127.0.0.1", port = cluster.standby.port .. "," .. cluster.primary.port }
  local stream, seen = changes.follow(db, SLOT)
  changes.insert(1, 1, cluster.primary)
  changes.await_uids(seen, "1")
  t.ok(stream:drop())
  t.equal(cluster.primary:sql "SELECT slot_name FROM pg_replication_slots", "standby")

  -- The pool is on the standby, which knows nothing of the primary's snapshots.
  local options = { publication = "game", slot = "world", failover = KEEPS_SLOTS, on_start = print }
  t.contains(t.fails("connection_lost", db:changes(options, print)).message, "another server")
  t.equal(cluster.primary:sql "SELECT slot_name FROM pg_replication_slots", "standby")
end)

t.test("a new stream goes on from a position that the promoted standby has, and from no other", function()
  local cluster, positions = Cluster.new(), {}
  local copy
  copy = follow(cluster, function(change)
    positions[change.row.uid] = copy.stream:position()
  end)
  changes.insert(1, 1, cluster.primary)
  changes.insert(2, 2, cluster.primary)
  cluster:cut_off_standby()
  changes.insert(3, 3, cluster.primary)
  changes.await(copy.seen, 3)
  copy.stream:close()
  cluster:fail_over()
  changes.insert(4, 4, cluster.standby)

  local db = t.pool { url = cluster.url }
  local function options_after(uid)
    return { publication = "game", slot = "world", after = positions[uid], on_gap = print }
  end
  t.fails("gap", db:changes(options_after(3), print))
  if KEEPS_SLOTS then
    changes.await_uids(select(2, changes.follow(db, options_after(1))), "2 4")
  else
    t.fails("gap", db:changes(options_after(1), print))
    t.equal(cluster.standby:sql "SELECT count(*) FROM pg_replication_slots", "0")
  end
end)

t.test("a standby serves a stream and its snapshot, from PostgreSQL 16 on", function()
  local cluster, loaded = Cluster.new(), nil
  changes.insert(1, 1, cluster.primary)
  cluster:await_replay()
  local db = t.pool { port = cluster.standby.port }
  if tonumber(t.sql "SHOW server_version_num") < 160000 then
    local options = { publication = "game", timeout_ms = kit.SLACK_MS }
    t.contains(t.fails("connection_failed", db:changes(options, print)).message, "standby")
    return
  end
  local opening = pg.async(changes.follow, db, {
    timeout_ms = 30000,
    on_start = function(_, snapshot)
      changes.insert(2, 2, cluster.primary)
      cluster:await_replay()
      loaded = t.ok(snapshot:query "SELECT uid FROM players")
    end,
  })
  t.eventually(function()
    cluster.primary:sql "SELECT pg_log_standby_snapshot()" -- which the new slot waits for
    return loaded
  end)
  changes.await_uids(select(-1, opening:await()), "2")
  t.equal(loaded, { { uid = 1 } })
end)

t.test("failover is set on a slot that lacked it, or refused by a server that is too old", function(db)
  changes.follow(db, { slot = "world" }):close()
  local options = { publication = "game", slot = "world", failover = true }
  if KEEPS_SLOTS then
    local _ <close> = t.ok(db:changes(options, print))
    t.equal(t.sql "SELECT failover FROM pg_replication_slots", "t")
  else
    t.contains(t.fails("db_query_failed", kit.within(0, db.changes, db, options, print)).message, "PostgreSQL 17")
  end
end)
