-- What a handler gets, and when.
local changes = require "changes"
local pg = require "pgev"
local t = require "support"

local function without_lsn(seen)
  local list = {}
  for i, change in ipairs(seen) do
    t.equal({ change.schema, math.type(change.lsn) }, { "public", "integer" })
    list[i] = { change.op, change.table, change.row, change.old, change.last, change.unchanged }
  end
  return list
end

t.each_mode("each kind of change arrives with its rows", function(db)
  local _, seen = changes.follow(db)
  t.sql [[INSERT INTO players VALUES (1, 10, 'é'); UPDATE players SET gold = NULL; UPDATE players SET uid = 2;
    DELETE FROM players; INSERT INTO others VALUES (1); TRUNCATE players]]
  changes.await(seen, 5)
  t.equal(without_lsn(seen), {
    { "insert", "players", { uid = 1, gold = 10, bio = "é" }, nil, false },
    { "update", "players", { uid = 1, bio = "é" }, nil, false },
    { "update", "players", { uid = 2, bio = "é" }, { uid = 1 }, false },
    { "delete", "players", nil, { uid = 2 }, false },
    { "truncate", "players", nil, nil, true },
  })
end)

t.test("old is the whole row under REPLICA IDENTITY FULL", function(db)
  t.sql "INSERT INTO players VALUES (1, 10, 'a'); ALTER TABLE players REPLICA IDENTITY FULL"
  local _, seen = changes.follow(db)
  t.sql "UPDATE players SET gold = 11; DELETE FROM players"
  changes.await(seen, 2)
  t.equal({ seen[1].old, seen[2].old }, { { uid = 1, gold = 10, bio = "a" }, { uid = 1, gold = 11, bio = "a" } })
end)

t.test("a large column that did not change is named, and is not taken for NULL", function(db)
  local _, seen = changes.follow(db)
  t.sql [[INSERT INTO players VALUES (1, 1, repeat('x', 3000000));
    UPDATE players SET gold = 2; UPDATE players SET bio = NULL]]
  changes.await(seen, 3)
  t.equal({ #seen[1].row.bio, seen[1].unchanged }, { 3000000 })
  t.equal({ seen[2].row, seen[2].unchanged }, { { uid = 1, gold = 2 }, { "bio" } })
  t.equal({ seen[3].row, seen[3].unchanged }, { { uid = 1, gold = 2 } })
end)

t.test("a large value that did not change is filled in where old has it", function(db)
  t.sql [[CREATE TABLE notes (title text PRIMARY KEY, body text, n int); ALTER PUBLICATION game ADD TABLE notes;
    ALTER TABLE notes ALTER title SET STORAGE EXTERNAL, ALTER body SET STORAGE EXTERNAL;
    INSERT INTO notes VALUES (repeat('t', 2500), repeat('b', 9000), 0)]]
  local _, seen = changes.follow(db)
  t.sql "UPDATE notes SET n = 1; ALTER TABLE notes REPLICA IDENTITY FULL; UPDATE notes SET n = 2"
  changes.await(seen, 2)
  local title, body = ("t"):rep(2500), ("b"):rep(9000)
  t.equal({ seen[1].row, seen[1].unchanged }, { { title = title, n = 1 }, { "body" } })
  t.equal({ seen[2].row, seen[2].unchanged }, { { title = title, body = body, n = 2 } })
end)

t.test("a stream ignores grants and row security, and its snapshot obeys them", function()
  t.sql [[CREATE ROLE eve LOGIN REPLICATION; GRANT SELECT (uid) ON players TO eve; INSERT INTO players VALUES (1, 1);
    ALTER TABLE players ENABLE ROW LEVEL SECURITY]]
  local _, seen = changes.follow(t.pool { user = "eve" }, {
    on_start = function(_, snapshot)
      t.equal(#t.ok(snapshot:query "SELECT uid FROM players"), 0)
      t.equal(select(2, snapshot:query "SELECT gold FROM players").sqlstate, "42501")
    end,
  })
  t.sql "INSERT INTO players VALUES (2, 7)"
  changes.await(seen, 1)
  t.equal(seen[1].row, { uid = 2, gold = 7 })
end)

t.test("under publish_via_partition_root, truncating one partition sends nothing", function(db)
  t.sql [[CREATE TABLE logs (n int) PARTITION BY LIST (n); CREATE TABLE log_1 PARTITION OF logs DEFAULT;
    ALTER PUBLICATION game ADD TABLE logs; ALTER PUBLICATION game SET (publish_via_partition_root)]]
  local _, seen = changes.follow(db)
  t.sql "TRUNCATE log_1; INSERT INTO log_1 VALUES (1)"
  changes.await(seen, 1)
  t.equal({ seen[1].op, seen[1].table }, { "insert", "logs" })
end)

t.test("transactions come in commit order, and what was rolled back never does", function(db)
  local _, seen = changes.follow(db)
  local slow <close> = t.ok(t.pool():begin())
  t.ok(slow:execute "INSERT INTO players VALUES (1), (2)")
  t.sql "BEGIN; INSERT INTO players VALUES (8); ROLLBACK"
  t.sql "BEGIN; INSERT INTO players VALUES (3); SAVEPOINT s; INSERT INTO players VALUES (9); ROLLBACK TO s; COMMIT"
  t.ok(slow:commit())
  changes.await_uids(seen, "3 1 2")
  t.equal({ seen[1].last, seen[2].last, seen[3].last }, { true, false, true })
  t.equal({ seen[1].lsn < seen[2].lsn, seen[2].lsn == seen[3].lsn }, { true, true })
end)

t.test("names are taken literally, and several publications are followed at once", function(db)
  t.sql [[CREATE SCHEMA "Odd one"; CREATE TABLE "Odd one"."a""b" ("C d" int); CREATE TABLE "Odd one".bare ();
    CREATE PUBLICATION "it's ""a"", \ B" FOR TABLE "Odd one"."a""b", "Odd one".bare]]
  local _, seen = changes.follow(db, { publication = { "game", [[it's "a", \ B]] } })
  t.sql [[INSERT INTO "Odd one"."a""b" VALUES (1); INSERT INTO "Odd one".bare DEFAULT VALUES;
    TRUNCATE players, "Odd one"."a""b"]]
  changes.await(seen, 4)
  t.equal({ seen[1].schema, seen[1].table, seen[1].row, seen[2].row }, { "Odd one", 'a"b', { ["C d"] = 1 }, {} })
  t.equal({ seen[3].table, seen[3].last, seen[4].table, seen[4].last }, { "players", false, 'a"b', true })
end)

t.test("each change has the columns that its table had at the time", function(db)
  local _, seen = changes.follow(db)
  t.sql [[INSERT INTO players VALUES (1, 7); ALTER TABLE players ADD level int DEFAULT 3, DROP bio;
    INSERT INTO players VALUES (2, 7); ALTER TABLE players ALTER gold TYPE text; INSERT INTO players VALUES (3, 7)]]
  changes.await(seen, 3)
  t.equal({ seen[1].row, seen[2].row, seen[3].row },
    { { uid = 1, gold = 7 }, { uid = 2, gold = 7, level = 3 }, { uid = 3, gold = "7", level = 3 } })
end)

t.each_mode("a handler may query and sleep, and gets one change at a time", function()
  local db, inside = t.pool { pool_size = 1 }, false
  local _, seen = changes.follow(db, nil, function(change)
    assert(not inside)
    inside = true
    pg.sleep(2)
    t.ok(db:transaction(function(tx)
      t.ok(tx:execute("INSERT INTO others VALUES (?)", { change.row.uid }))
    end))
    inside = false
  end)
  changes.insert(1, 5)
  changes.await_uids(seen, "1 2 3 4 5")
  t.equal(t.sql "SELECT sum(n) FROM others", "15")
end)

t.test("a slow stream delays no other", function(db)
  local held = true
  changes.follow(db, nil, function()
    t.eventually(function()
      return not held
    end)
  end)
  local _, seen = changes.follow(db)
  changes.insert(1, 3)
  changes.await_uids(seen, "1 2 3")
  held = false
end)

t.test("on_start runs before the first change, and says whether the slot is new", function(db)
  local events = {}
  local function open()
    return changes.follow(db, {
      slot = "world",
      on_start = function(is_new)
        changes.insert(#events)
        pg.sleep(50)
        events[#events + 1] = is_new
      end,
    }, function(change)
      events[#events + 1] = change.row.uid
    end)
  end
  for _ = 1, 2 do
    local stream <close>, seen = open()
    changes.await(seen, 1)
    t.equal(stream.slot, "world")
  end
  t.equal(events, { true, 0, false, 2 })
end)

t.test("a handler may close its stream, and gets nothing more", function(db)
  local stream, seen
  stream, seen = changes.follow(db, nil, function()
    t.ok(stream:close())
  end)
  changes.insert(1, 3)
  changes.await(seen, 1)
  pg.sleep(50)
  t.equal({ #seen, seen.ended, stream:close(), t.logs }, { 1, nil, true, {} })
end)

t.test("an open stream is never collected, and ends with its pool", function()
  local db = t.pool()
  local seen = select(2, changes.follow(db))
  collectgarbage()
  collectgarbage()
  changes.insert(1)
  changes.await(seen, 1)
  t.ok(db:close())
  t.eventually(function()
    return t.sql "SELECT count(*) FROM pg_replication_slots" == "0"
  end)
  t.equal({ seen.ended, t.logs }, { nil, {} })
  t.fails("closed", db:changes({ publication = "game" }, print))
end)

t.test("a stream outlives a hot reload", function(db)
  local stream, seen = changes.follow(db, { slot = "world" }, function()
    t.ok(db:ping())
  end)
  for name in pairs(package.loaded) do
    if name:find "^pgev" then
      package.loaded[name] = nil
    end
  end
  local reloaded <close> = require("pgev").pool()
  local _, later = changes.follow(reloaded)
  changes.insert(1)
  changes.await(seen, 1)
  changes.await(later, 1)
  t.ok(stream:drop())
end)

t.main_thread("pg.run lasts as long as a stream", function(db)
  local stream, seen
  stream, seen = changes.follow(db, nil, function()
    stream:close()
  end)
  changes.insert(1)
  pg.run()
  t.equal(#seen, 1)
end)

t.test("stats and metrics give the lag of a stream that is behind", function()
  local db, held = t.pool { name = "lagging" }, true
  local stream, seen = changes.follow(db, nil, function()
    t.eventually(function()
      return not held
    end)
  end)
  t.equal({ db:stats().streams, db:stats().stream_lag_ms }, { 1, 0 })
  local began = t.now()
  changes.insert(1, 2)
  t.eventually(function()
    return db:stats().stream_lag_ms >= 250
  end)
  t.between(db:stats().stream_lag_ms, 250, t.now() - began + 250)
  t.between(tonumber(pg.metrics():match 'pgev_pool_stream_lag_seconds{pool="lagging"} (%S+)'), 0.25, 20)
  held = false
  changes.await(seen, 2)
  t.equal({ db:stats().stream_lag_ms, db:stats().change_total }, { 0, 2 })
  stream:close()
  t.equal(db:stats().streams, 0)
end)
