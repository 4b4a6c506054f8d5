-- What a change says of its transaction, and a handler's own transactions.
local changes = require "changes"
local kit = require "faults.kit"
local pg = require "pgev"
local t = require "support"

local function pg_resetwal(server, ...)
  local program = t.shell.env "PGEV_PG_BIN" .. "/pg_resetwal"
  t.shell.run { t.shell.env "PGEV_POSTGRES", "as-owner", program, "-D", server.data, ... }
end

t.test("first, xid and committed_at are those of its transaction, and xid has its epoch", function()
  local server = t.new_server("track_commit_timestamp = on", "autovacuum = off")
  t.defer(function()
    server:crash()
  end)
  changes.set_up(server)
  server:sql "CREATE TABLE marks (xid bigint)"
  server:stop()
  pg_resetwal(server, "--epoch", 7)
  server:start()
  local db = t.pool { port = server.port }
  local _, seen = changes.follow(db)
  local want = {}
  for _, rows in ipairs { "(1), (2)", "(3)" } do
    local xid = server:sql("BEGIN; SAVEPOINT s; INSERT INTO players VALUES " .. rows
      .. "; INSERT INTO marks SELECT txid_current(); END; SELECT max(xid) FROM marks")
    local at = server:sql(("SELECT extract(epoch FROM pg_xact_commit_timestamp(xid('%s'::xid8)))"):format(xid))
    want[#want + 1] = { xid = math.tointeger(tonumber(xid)), at = tonumber(at) }
  end
  changes.await(seen, 3)
  t.equal(want[1].xid >> 32, 7)
  for i, of in ipairs { want[1], want[1], want[2] } do
    t.equal({ seen[i].first, seen[i].xid }, { i ~= 2, of.xid })
    t.between(seen[i].committed_at - of.at, -1e-6, 1e-6)
  end
end)

-- Gives each change a row in `others`, in one transaction for each of the stream's.
local function mirror_to_others(db, before_each)
  local tx
  return function(change)
    if change.first then
      tx = t.ok(db:begin { idle_ms = 0 })
    end
    t.ok(tx:execute("INSERT INTO others VALUES (?)", { change.row.uid }))
    if before_each then
      before_each(change)
    end
    if change.last then
      t.ok(tx:commit())
    end
  end
end

t.each_mode("a transaction that begins at `first` commits at `last`", function(db)
  local _, seen = changes.follow(db, nil, mirror_to_others(db))
  changes.insert(1, 3)
  changes.insert(4)
  changes.await(seen, 4)
  t.equal({ t.sql "SELECT count(*), count(DISTINCT xmin::text) FROM others", t.logs }, { "4|2", {} })
end)

t.test("one that is left open at `last` is rolled back", function(db)
  local _, seen = changes.follow(db, nil, function()
    t.ok(t.ok(db:begin()):execute "INSERT INTO others VALUES (1)")
  end)
  changes.insert(1)
  changes.insert(2)
  changes.await(seen, 2)
  t.logged "rolled back"
  t.equal(t.sql "SELECT count(*) FROM others", "0")
end)

for _, slot in ipairs { false, "world" } do
  local name = slot and "it lasts over a reconnect" or "it is rolled back ahead of a gap, whose slot would wait for it"
  t.test(name, function(db)
    local proxy = t.proxy()
    local _, seen = changes.follow(t.pool { port = proxy.port }, { slot = slot }, mirror_to_others(db))
    proxy:cut_down(2000)
    changes.insert(1, 200)
    t.eventually(function()
      return #seen == 200 or seen.gaps[1] or seen.ended
    end)
    local before = #seen
    changes.insert(201)
    changes.await(seen, before + 1)
    t.between(before, 1, 200)
    t.equal({ seen.losses, t.sql "SELECT count(*) FROM others" }, { 1, slot and "201" or "1" })
  end)
end

t.test("it is rolled back when the stream ends, and the next stream starts over at `first`", function(db)
  local pinged
  local function on_end()
    pinged = db:ping()
  end
  changes.follow(db, { slot = "world", on_end = on_end }, mirror_to_others(db, function(change)
    assert(change.row.uid ~= 2)
  end))
  changes.insert(1, 3)
  t.eventually(function()
    return pinged
  end)
  changes.await_uids(select(2, changes.follow(db, { slot = "world" }, mirror_to_others(db))), "1 2 3")
  t.equal(t.sql "SELECT count(*) FROM others", "3")
end)

t.test("a stream goes on from a position, though its slot has not got that far", function(db)
  local stream, seen
  local positions = {}
  stream, seen = changes.follow(db, {
    slot = "world",
    on_start = function(_, _, position)
      positions[0] = position
      t.sql "SELECT pg_copy_logical_replication_slot('world', 'copy')"
    end,
  }, function(change)
    positions[change.row.uid] = stream:position()
  end)
  changes.insert(1)
  changes.insert(2, 3)
  changes.insert(4)
  changes.await(seen, 4)
  t.equal(positions[2], positions[1])
  for uid, rest in pairs { [0] = "1 2 3 4", [2] = "2 3 4", [3] = "4" } do
    t.sql "SELECT pg_copy_logical_replication_slot('copy', 'again')"
    local again, got = changes.follow(db, { slot = "again", after = positions[uid] })
    changes.await_uids(got, rest)
    t.ok(again:drop())
  end

  local function open_after(position)
    return db:changes({ publication = "game", slot = "copy", after = position }, print)
  end
  t.fails("gap", open_after((positions[1]:gsub("^%x+", "1")))) -- of another server
  t.fails("gap", open_after((positions[1]:gsub("%x+$", "0000FFFF00000000"))))
  for _, bad in ipairs { "", "0/16B3748", positions[1] .. "0", positions[1]:sub(1, -2), positions[1] .. "\0" } do
    t.fails("invalid_parameter", open_after(bad))
  end
end)

---- Synchronous replication ----

local function set_standby_names(names)
  t.sql(("ALTER SYSTEM SET synchronous_standby_names = '%s'"):format(names))
  t.server:reload()
  kit.until_sql("SHOW synchronous_standby_names", names)
end

local function with_standby_names(names)
  set_standby_names(names)
  t.defer(function()
    set_standby_names ""
  end)
end

t.test("a stream that would count as a synchronous standby is refused, unless it asks to", function(db)
  with_standby_names "*"
  local err = t.fails("db_query_failed", kit.within(0, db.changes, db, { publication = "game", slot = "world" }, print))
  t.contains(err.message, "synchronous = true")
  t.equal(t.sql "SELECT count(*) FROM pg_replication_slots", "0")

  local _, seen = changes.follow(db, { synchronous = true }, function()
    pg.sleep(50)
  end)
  kit.until_sql("SELECT sync_state FROM pg_stat_replication", "sync")
  t.ok(db:execute "INSERT INTO players VALUES (1)")
  t.equal(#seen, 1)
end)

t.test("it is refused exactly where the server would count it", function()
  local name = 'Ga"me 1'
  local db = t.pool { settings = { application_name = name } }
  changes.follow(db, { synchronous = true })
  with_standby_names ""
  for names, counts in pairs {
    ['a, "ga""ME 1"'] = true,
    ['ANY 2 (a,"*")'] = true,
    ['FIRST 1("Ga""me 1" , b)'] = true,
    ['"Ga""me", Ga, "me 1", "Ga""me 12"'] = false,
    ['1 ("(*)", "a,*")'] = false,
  } do
    set_standby_names(names)
    kit.until_sql("SELECT bool_and(sync_priority > 0) FROM pg_stat_replication", counts and "t" or "f")
    local ok, stream <close> = db:changes({ publication = "game" }, print)
    t.equal(ok, not counts, names)
    assert(ok or stream.message:find "synchronous_standby_names", stream)
  end
end)

t.test("a stream ends if the server comes to count it, even while its handler waits for itself", function(db)
  local _, seen = changes.follow(db, nil, function()
    db:execute("INSERT INTO others VALUES (1)", nil, { timeout_ms = 0 })
  end)
  with_standby_names "*"
  t.sql "SET synchronous_commit = local; INSERT INTO players VALUES (1)"
  kit.until_sql("SELECT count(*) FROM pg_stat_replication", "0")
  set_standby_names ""
  t.contains(changes.await_end(seen).message, "synchronous_standby_names")
end)
