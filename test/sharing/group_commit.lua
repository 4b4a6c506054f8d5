-- Writes that share a transaction keep their own results and errors.
local kit = require "sharing.kit"
local t = require "support"

local INSERT = "INSERT INTO entries VALUES (?) RETURNING id"

t.before_each(function()
  t.sql "DROP TABLE IF EXISTS entries; CREATE TABLE entries (id int PRIMARY KEY CHECK (id > 0), n int DEFAULT 0)"
end)

-- Gives how many transactions the last of several bursts of 100 inserts took.
local function transactions(db, sql, options)
  for round = 0, 5 do
    t.together(100, function(i) t.equal(t.ok(db:query_one(sql, { round * 100 + i }, options)).id, round * 100 + i) end)
  end
  local count = tonumber(t.sql "SELECT count(DISTINCT xmin::text) FROM entries WHERE id > 500")
  t.sql "DELETE FROM entries"
  return count
end

t.test("the pool or the call asks for it, and a call can opt out", function()
  local grouping = kit.pool { group_commit = true }
  t.between(transactions(grouping, INSERT), 1, 50)
  t.between(transactions(kit.pool(), INSERT, { group_commit = true }), 1, 50)
  t.equal(transactions(kit.pool(), INSERT), 100)
  t.equal(transactions(grouping, INSERT, { group_commit = false }), 100)
  t.equal(transactions(grouping, INSERT, { pipeline = false }), 100)
end)

t.test("a write that is not plain keeps its own transaction", function()
  t.equal(transactions(kit.pool { group_commit = true }, INSERT .. ", pg_notify('entries', 'same')"), 100)
end)

t.test("a failure is its caller's own, and undoes no other write", function()
  for _ = 1, 5 do
    local db = kit.pool { group_commit = true }
    transactions(db, INSERT)
    local results = t.together(60, function(i) return db:execute(INSERT, { i == 30 and -1 or math.min(i, 59) }) end)
    t.equal({ results[30][2].constraint, results[30][2].maybe_applied }, { "entries_id_check", false })
    t.equal(results[59][1], not results[60][1])
    t.equal(t.sql "SELECT count(*) FROM entries", "58")
    t.sql "DELETE FROM entries"
  end
end)

t.test("a batch in a group is all or nothing", function()
  local db = kit.pool { group_commit = true }
  transactions(db, INSERT)
  t.together(20, function(i)
    t.equal((db:batch { { INSERT, { i } }, { INSERT, { i == 10 and -1 or 100 + i } } }), i ~= 10)
  end)
  t.equal(t.sql "SELECT count(*), count(*) FILTER (WHERE id = 10) FROM entries", "38|0")
end)

t.test("two pools on the same hot rows, in opposite orders, lose no write", function()
  t.sql "INSERT INTO entries SELECT generate_series(1, 4)"
  local pools = { kit.pool { group_commit = true }, kit.pool { group_commit = true } }
  t.together(64, function(caller)
    for i = 1, 50 do
      local id = caller % 2 == 0 and 1 + (caller // 2 + i) % 4 or 4 - (caller // 2 + i) % 4
      t.ok(pools[1 + caller % 2]:execute("UPDATE entries SET n = n + 1 WHERE id = ?", { id }))
    end
  end)
  t.equal(t.sql "SELECT sum(n) FROM entries", "3200")
  t.between(pools[1]:stats().group_commit_total, 1, math.huge)
end)
