-- A load and the changes after it make up the table.
local Cluster = require "changes.cluster"
local changes = require "changes"
local kit = require "faults.kit"
local pg = require "pgev"
local t = require "support"

local SLOTS = "SELECT count(*) FROM pg_replication_slots"

local function uids_in(handle)
  return kit.value(handle, "SELECT coalesce(string_agg(uid::text, ' ' ORDER BY uid), '') v FROM players")
end

-- The loop is at rest meanwhile, so the stream cannot come back for its slot.
local function lose_slot()
  changes.kill_walsenders()
  t.sql "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots"
end

-- Runs fn beside writers, which each repeat write() until it returns.
local function under_writers(count, write, fn)
  local running = true
  t.together(count + 1, function(i)
    if i > count then
      local _ <close> = setmetatable({}, { __close = function() running = false end })
      fn()
    end
    while running do
      write()
    end
  end)
end

t.each_mode("a snapshot sees what came before the first change, and ends with its function", function(db)
  changes.insert(1)
  local kept, loaded = {}, {}
  local function load(_, snapshot)
    changes.insert(#kept * 2 + 2)
    table.insert(loaded, uids_in(snapshot))
    table.insert(kept, snapshot)
    t.contains(uids_in(db), tostring(#kept * 2))
  end
  local _, seen = changes.follow(db, { on_start = load, on_gap = load })
  changes.await_uids(seen, "2")
  t.sql "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_replication; INSERT INTO players VALUES (3)"
  changes.await_uids(seen, "2 4")
  t.equal(loaded, { "1", "1 2 3" })
  for _, snapshot in ipairs(kept) do
    t.fails("transaction_closed", snapshot:query "SELECT 1")
  end
  t.equal({ db:stats().holding, t.sql "SELECT count(*) FROM pg_stat_activity WHERE state ~ 'in trans'" }, { 0, "0" })
end)

t.test("a snapshot is read-only, may idle, and is absent where the slot is old", function()
  local db, had = t.pool { call_timeout_ms = kit.SLACK_MS }, {}
  changes.await_idle_connection(db) -- connecting may take longer than that
  local function on_start(is_new, snapshot)
    had[is_new] = snapshot ~= nil
    if snapshot then
      pg.sleep(kit.SLACK_MS + 200)
      t.equal(t.ok(snapshot:query_one_async("SELECT 1 n"):await()), { n = 1 })
      t.ok(snapshot:transaction(uids_in))
      t.equal(select(2, snapshot:execute "DELETE FROM players").sqlstate, "25006")
    end
  end
  for _ = 1, 2 do
    changes.follow(db, { slot = "world", on_start = on_start, timeout_ms = 20000 }):close()
  end
  t.equal(had, { [true] = true, [false] = false })
end)

t.test("a function that takes no snapshot has the pool's only connection to itself", function()
  local db, loads = t.pool { pool_size = 1 }, 0
  local function load()
    uids_in(db)
    loads = loads + 1
  end
  changes.follow(db, { on_start = load, on_gap = load })
  changes.kill_walsenders()
  t.eventually(function()
    return loads == 2
  end)
end)

t.test("a snapshot works behind a pooler, and under the pool's settings", function()
  local config = { port = kit.bouncer({ "pool_mode = transaction" }).port, listen_url = t.server.url }
  config.settings = { TimeZone = "Asia/Tokyo" }
  changes.insert(1)
  local _, seen = changes.follow(t.pool(config), {
    on_start = function(_, snapshot)
      changes.insert(2)
      t.equal({ uids_in(snapshot), kit.value(snapshot, "SELECT current_setting('TimeZone') v") }, { "1", "Asia/Tokyo" })
    end,
  })
  changes.await_uids(seen, "2")
end)

t.test("a cut at any point of the snapshot's import is tried again", function()
  changes.insert(1)
  for bytes = 1, 200, 23 do
    local proxy, loaded = t.proxy(), nil
    local db <close> = t.pool { port = proxy.port, listen_url = t.server.url, sslmode = "disable" }
    t.ok(db:ping())
    proxy:cut_up(bytes)
    changes.follow(db, {
      on_start = function(_, snapshot)
        proxy:cut_up(1 << 30)
        loaded = uids_in(snapshot)
      end,
    })
    t.equal(loaded, "1")
  end
end)

t.test("a slot that is made again gives both functions the same snapshot", function(db)
  changes.follow(db, { slot = "world" }):close()
  changes.drop_slots(t.server)
  changes.insert(1)
  local loaded = {}
  local function load(_, snapshot)
    changes.insert(#loaded + 2)
    table.insert(loaded, uids_in(snapshot))
  end
  changes.await_uids(select(2, changes.follow(db, { slot = "world", on_start = load, on_gap = load })), "2 3")
  t.equal(loaded, { "1", "1" })
end)

for _, slot in ipairs { false, "world" } do
  local kind = slot and "named" or "temporary"

  t.test(("under writers, a %s slot's snapshots and changes equal the tables exactly"):format(kind), function(db)
    t.sql [[ALTER PUBLICATION game ADD TABLE others; ALTER TABLE others REPLICA IDENTITY FULL;
      INSERT INTO players SELECT n, n, repeat(md5(n::text), 100) FROM generate_series(1, 20) n]]
    local players, others, loads
    local function read(handle)
      players, others = {}, {}
      for _, row in ipairs(t.ok(handle:query "SELECT * FROM players")) do
        players[row.uid] = row
      end
      pg.sleep(5)
      for _, row in ipairs(t.ok(handle:query "SELECT n, count(*) FROM others GROUP BY n")) do
        others[row.n] = row.count
      end
    end
    local function load(_, snapshot)
      read(snapshot)
      loads = (loads or 0) + 1
    end
    local function apply(change)
      if change.table == "others" then
        local n = (change.row or change.old).n
        local count = (others[n] or 0) + (change.row and 1 or -1)
        others[n] = count ~= 0 and count or nil
      else
        local before = assert(players[change.old.uid], "a change of a row that is not there")
        t.equal({ change.unchanged, players[change.row.uid] }, { { "bio" } })
        players[before.uid], players[change.row.uid], change.row.bio = nil, change.row, before.bio
      end
    end
    local writers, statements = t.pool(), {
      "UPDATE players SET uid = (uid + 7) % 40 WHERE uid = ?",
      "INSERT INTO others VALUES (?)",
      "DELETE FROM others WHERE ctid = (SELECT min(ctid) FROM others WHERE n = ?)",
    }
    local seen
    for round = 1, 4 do
      under_writers(4, function()
        writers:execute(statements[math.random(3)], { math.random(0, 39) }) -- a key may be taken
      end, function()
        if seen then
          lose_slot()
        else
          seen = select(2, changes.follow(db, { slot = slot, on_start = load, on_gap = load }, apply))
        end
        t.eventually(function()
          return loads == round
        end)
        local before = #seen
        t.eventually(function()
          return #seen >= before + 50 or seen.ended and error(seen.ended)
        end)
      end)
      changes.await_confirmed()
      local kept = { players, others }
      read(db)
      t.equal({ kept, seen.ended }, { { players, others } })
    end
  end)

  t.test(("a %s slot's gap waits for a connection, and comes again if its snapshot is lost"):format(kind), function()
    local db, loaded = t.pool { pool_size = 1, acquire_timeout_ms = 50 }, {}
    changes.await_idle_connection(db) -- connecting may take longer than that
    local _, seen = changes.follow(db, {
      slot = slot,
      on_gap = function(_, snapshot)
        table.insert(loaded, uids_in(snapshot))
      end,
    })
    t.settle(db)
    t.ok(db:connection(function()
      lose_slot()
      t.logged "waits to import its snapshot"
      changes.kill_walsenders()
      changes.insert(1)
    end))
    t.eventually(function()
      return loaded[1]
    end)
    changes.insert(2)
    changes.await_uids(seen, "2")
    t.equal(loaded, { "1" })
  end)
end

t.test("a slot whose snapshot was not loaded is not left behind", function()
  local db = t.pool { pool_size = 1, acquire_timeout_ms = 50 }
  changes.await_idle_connection(db) -- connecting may take longer than that
  local stream = changes.follow(db, { slot = "world", on_gap = print })
  t.settle(db)
  t.ok(db:connection(function()
    lose_slot()
    t.logged "waits to import its snapshot"
    stream:close()
    kit.until_sql(SLOTS, "0")
    t.equal(db:changes({ publication = "game", slot = "other", on_start = print }, print), false)
    t.equal(t.sql(SLOTS), "0")
  end))
end)

---- Tables that get new files ----

local REWRITE = "ALTER TABLE players ALTER gold TYPE int USING gold + 1"

t.test("a snapshot keeps each table that it could read from being truncated or rewritten", function()
  t.sql [[CREATE ROLE reader LOGIN REPLICATION; CREATE SCHEMA hidden; CREATE TABLE hidden.secrets ();
    CREATE TABLE logs (n int) PARTITION BY LIST (n); CREATE TABLE log_1 PARTITION OF logs DEFAULT;
    CREATE TABLE "it's" (); CREATE PUBLICATION "a'%s" FOR TABLE "it's", logs, others, hidden.secrets;
    GRANT SELECT ON "it's", logs, hidden.secrets TO reader; GRANT SELECT (uid) ON players TO reader]]
  local locked
  changes.follow(t.pool { user = "reader" }, {
    publication = { "game", "a'%s" },
    on_start = function(_, snapshot)
      locked = kit.value(snapshot, [[SELECT array_agg(relname ORDER BY relname) v FROM pg_locks JOIN pg_class c
        ON c.oid = relation WHERE pid = pg_backend_pid() AND relkind = 'r' AND relname !~ '^pg_']])
    end,
  })
  t.equal(locked, { "it's", "log_1", "players" })
end)

-- Runs sql once a new slot has its snapshot, and before that is imported: the pool's only connection is held meanwhile.
local function overtake_snapshot(db, sql, start)
  t.ok(db:connection(function()
    start()
    kit.until_sql("SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'walsender' AND query ~ 'export'", "1")
    t.sql(sql)
  end))
end

for _, slot in ipairs { false, "world" } do
  local kind = slot and "named" or "temporary"
  t.test(("a %s slot is made again if a table is rewritten before its snapshot is imported"):format(kind), function()
    local db = t.pool { pool_size = 1, acquire_timeout_ms = 60000, query_timeout_ms = 60000 }
    local loaded, may_open = {}, false
    local function load(_, snapshot)
      table.insert(loaded, uids_in(snapshot))
    end
    changes.insert(1)
    local opening = pg.async(function()
      t.eventually(function()
        return may_open
      end)
      return true, select(2, changes.follow(db, { slot = slot, on_start = load, on_gap = load }))
    end)
    overtake_snapshot(db, REWRITE, function()
      may_open = true
    end)
    local seen = t.ok(opening:await())
    changes.insert(2)
    changes.await_uids(seen, "2")
    overtake_snapshot(db, "TRUNCATE players; INSERT INTO players VALUES (3)", lose_slot)
    t.eventually(function()
      return loaded[2]
    end)
    changes.insert(4)
    changes.await_uids(seen, "2 4")
    t.equal(loaded, { "1", "3" })
  end)
end

---- Commits that wait for a synchronous standby ----

-- Has row 1 commit just before the slot begins, and wait for a standby that never comes. Gives open's results.
local function open_around_a_waiting_commit(open, meanwhile)
  local server = t.new_server("synchronous_standby_names = absent", "synchronous_commit = local")
  t.defer(function()
    server:crash()
  end)
  changes.set_up(server)
  local function begin_writing()
    local tx = t.ok(t.pool({ port = server.port }):begin { idle_ms = 0 })
    return tx, kit.value(tx, "SELECT txid_current() v")
  end
  local function await_slot_behind(xid)
    kit.until_sql(("SELECT count(*) FROM pg_locks WHERE transactionid = '%d' AND NOT granted"):format(xid), "1", server)
  end
  local first, xid = begin_writing()
  local opening = pg.async(open, t.pool { port = server.port, query_timeout_ms = 60000 })
  -- Making a slot waits twice for the open transactions, and for none that begins after that.
  await_slot_behind(xid)
  local second
  second, xid = begin_writing()
  t.ok(first:commit())
  await_slot_behind(xid)
  local commit = t.pool({ port = server.port, settings = { synchronous_commit = "on" } })
    :execute_async("INSERT INTO players VALUES (1)", nil, { timeout_ms = 0 })
  kit.until_sql("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'SyncRep'", "1", server)
  t.ok(second:commit())
  server:sql "CHECKPOINT"
  kit.until_sql(SLOTS .. " WHERE confirmed_flush_lsn IS NOT NULL", "1", server)
  meanwhile(server, opening)
  server:sql "SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
  t.ok(commit:await())
  return opening:await()
end

t.test("a load through the pool waits for a commit that is before the slot and not yet visible", function()
  local loaded
  t.ok(open_around_a_waiting_commit(function(db)
    return db:changes({
      publication = "game",
      timeout_ms = 60000,
      on_start = function()
        loaded = uids_in(db)
      end,
    }, error)
  end, function()
    pg.sleep(200)
  end))
  t.equal(loaded, "1")
end)

t.test("a slot that is given up during that wait is not left behind", function()
  local pool
  open_around_a_waiting_commit(function(db)
    pool = db
    return db:changes({ publication = "game", slot = "world", timeout_ms = 60000 }, error)
  end, function(server, opening)
    kit.until_sql("SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'walsender' AND query ~ 'pg_locks'", "1",
      server)
    t.ok(pool:close())
    t.fails("closed", opening:await())
    kit.until_sql(SLOTS, "0", server)
  end)
end)

t.test("under writers and a synchronous standby, loads through the pool miss no row", function()
  local cluster = Cluster.new()
  local primary, proxy = cluster.primary, t.proxy(cluster.primary)
  proxy:delay(5)
  cluster.standby:sql(("ALTER SYSTEM SET primary_conninfo = 'host=127.0.0.1 port=%d user=pgev'"):format(proxy.port))
  cluster.standby:reload()
  primary:sql "ALTER SYSTEM SET synchronous_standby_names = standby"
  primary:reload()
  kit.until_sql("SELECT sync_state FROM pg_stat_replication", "sync", primary)
  local db, writers, uid = t.pool { port = primary.port }, t.pool { port = primary.port, pool_size = 6 }, 0
  for _ = 1, 20 do
    local cache, first_uid, stream = {}, uid + 1, nil
    under_writers(6, function()
      pg.sleep(math.random() * 5) -- or one answer of the standby's would release them all
      uid = uid + 1
      t.ok(writers:execute("INSERT INTO players VALUES (?)", { uid }, { pipeline = false }))
    end, function()
      pg.sleep(10)
      stream = t.ok(db:changes({
        publication = "game",
        timeout_ms = 60000,
        on_start = function()
          for _, row in ipairs(t.ok(db:query("SELECT uid FROM players WHERE uid >= ?", { first_uid }))) do
            cache[row.uid] = true
          end
        end,
      }, function(change)
        cache[change.row.uid] = true
      end))
    end)
    uid = uid + 1
    t.ok(db:execute("INSERT INTO players VALUES (?)", { uid }))
    t.eventually(function()
      return cache[uid]
    end)
    stream:close()
    for written = first_uid, uid do
      assert(cache[written], "the cache lacks a committed row")
    end
  end
end)
