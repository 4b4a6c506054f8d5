-- What the suites of change streams share. Each test starts with an empty, published `players`.
local t = require "support"

local changes = {}

function changes.drop_slots(server)
  t.eventually(function()
    return server:sql [[
      SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots;
      SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE NOT active AND NOT temporary]] == ""
  end)
end

function changes.set_up(server)
  server:sql [[
    DROP PUBLICATION IF EXISTS game;
    DROP TABLE IF EXISTS players, others CASCADE;
    CREATE TABLE players (uid int PRIMARY KEY, gold int, bio text);
    ALTER TABLE players ALTER bio SET STORAGE EXTERNAL;
    CREATE TABLE others (n int);
    CREATE PUBLICATION game FOR TABLE players]]
end

t.before_each(function()
  changes.drop_slots(t.server)
  changes.set_up(t.server)
end)

-- Opens a stream on `game`. Gives it, and a record: the changes, with `gaps`, `losses` and `ended`.
function changes.follow(db, options, handler)
  local seen = { gaps = {}, losses = 0 }
  local merged = {
    publication = "game",
    on_lost = function()
      seen.losses = seen.losses + 1
    end,
    on_gap = function(reason)
      table.insert(seen.gaps, reason)
    end,
    on_end = function(err)
      seen.ended = err
    end,
  }
  for key, value in pairs(options or {}) do
    merged[key] = value or nil
  end
  local stream = t.ok(db:changes(merged, function(change)
    if handler then
      handler(change)
    end
    seen[#seen + 1] = change
  end))
  return stream, seen
end

function changes.await(seen, count)
  t.eventually(function()
    return #seen >= count or seen.ended and error(seen.ended)
  end)
  t.equal(#seen, count, "the number of changes")
end

function changes.await_end(seen)
  return t.eventually(function()
    return seen.ended
  end)
end

-- Waits for the changes of these keys, such as "1 2 3".
function changes.await_uids(seen, uids)
  changes.await(seen, select(2, uids:gsub("%d+", "")))
  local got = {}
  for i, change in ipairs(seen) do
    got[i] = (change.row or change.old).uid
  end
  t.equal(table.concat(got, " "), uids)
end

-- One transaction.
function changes.insert(first, last, server)
  server = server or t.server
  server:sql(("INSERT INTO players SELECT generate_series(%d, %d)"):format(first, last or first))
end

-- Waits until the server knows that all written so far has been handled.
function changes.await_confirmed(server)
  server = server or t.server
  local sql = "SELECT bool_and(confirmed_flush_lsn >= '%s') FROM pg_replication_slots WHERE plugin = 'pgoutput'"
  sql = sql:format(server:sql "SELECT pg_current_wal_lsn()")
  t.eventually(function()
    return server:sql(sql) == "t"
  end)
end

function changes.await_idle_connection(db)
  t.eventually(function()
    return db:ping()
  end)
  t.settle(db)
end

function changes.kill_walsenders()
  t.sql "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE backend_type = 'walsender'"
end

return changes
