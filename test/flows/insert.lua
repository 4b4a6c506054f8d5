-- db:insert: any number of rows, all or nothing.
local pg = require "pgev"
local t = require "support"

t.sql [[
  CREATE TABLE players (uid int PRIMARY KEY, name text DEFAULT 'nobody', gold bigint CHECK (gold >= 0), version int);
  CREATE TABLE kinds (small int2, ints int[], words text[]);
  CREATE SCHEMA "odd ?";
  CREATE TYPE "odd ?"."a 'type'" AS ENUM ('?');
  CREATE TABLE "odd ?"."a.""b" ("$1 ?" "odd ?"."a 'type'", ":x %s" int[], "select" int);
  CREATE TABLE path (n int DEFAULT 7);
]]
t.before_each(function()
  t.sql "TRUNCATE players, kinds, path RESTART IDENTITY"
end)

local function players(count, gold)
  local rows = {}
  for i = 1, count do
    rows[i] = { uid = i, name = "p" .. i, gold = gold or i }
  end
  return rows
end

local function totals()
  return t.sql "SELECT count(*), coalesce(sum(gold), 0) FROM players"
end

-- Too many for one statement; for one chunk.
local SOME, MANY = 200, 30000

local function repeated(row, count)
  local rows = {}
  for i = 1, count do
    rows[i] = row
  end
  return rows
end

t.each_mode("it inserts any number of rows", function(db)
  for _, count in ipairs { 0, 1, 2, 100, MANY } do
    t.sql "TRUNCATE players"
    t.equal(t.ok(db:insert("players", players(count))), { affected = count })
    t.equal(totals(), ("%d|%d"):format(count, count * (count + 1) // 2))
  end
end)

t.test("names are taken literally", function(db)
  local row = { ["$1 ?"] = "?", [":x %s"] = { 1 }, select = 2 }
  for _, rows in ipairs { { row }, repeated(row, SOME) } do
    t.equal(t.ok(db:insert({ "odd ?", 'a."b' }, rows, { returning = "*" })).rows, rows)
  end
  t.equal(t.ok(db:insert("path", { {}, {} }, { returning = "n" })).rows, { { n = 7 }, { n = 7 } })
  t.equal(t.fails("syntax_error", db:insert("nothing", players(SOME))).sqlstate, "42P01")
  t.equal(t.fails("syntax_error", db:insert("players", repeated({ nope = { 2 } }, SOME))).sqlstate, "42703")
end)

t.each_mode("on_conflict skips, update overwrites, and where decides", function(db)
  t.ok(db:insert("players", players(3, 10)))
  t.equal(t.ok(db:insert("players", players(4, 20), { on_conflict = "uid", returning = { "uid", "gold" } })),
    { affected = 1, rows = { { uid = 4, gold = 20 } } })
  t.equal(t.ok(db:insert("players", players(5, 30), { on_conflict = { "uid" }, update = true })).affected, 5)
  t.equal(totals(), "5|150")
  local renamed = { { uid = 1, name = "ann", gold = 0 }, { uid = 2, name = "bob", gold = 0 } }
  t.ok(db:insert("players", renamed, { on_conflict = "uid", update = { "name" } }))
  t.equal(t.sql "SELECT name, gold FROM players WHERE uid = 2", "bob|30")
  local newer = { on_conflict = "uid", update = true, returning = "uid" }
  newer.where = pg.sql("coalesce(players.version, :first) < excluded.version", { first = 5 })
  t.equal(t.ok(db:insert("players", { { uid = 1, version = 5 }, { uid = 2, version = 6 } }, newer)).rows,
    { { uid = 2 } })
  t.equal(t.ok(db:insert("players", { { uid = 2, version = 6 } }, newer)), { affected = 0, rows = {} })
  t.equal(t.ok(db:insert("players", { { uid = 1 }, { uid = 9 } }, { on_conflict = "uid", update = true })).affected, 1)
  t.equal(pg.json_encode(t.ok(db:insert("players", {}, { returning = "*" })).rows), "[]")
end)

t.test("returning gives every row, in order", function(db)
  local rows = t.ok(db:insert("players", players(MANY), { returning = "uid" })).rows
  t.equal(#rows, MANY)
  for i, row in ipairs(rows) do
    assert(row.uid == i)
  end
end)

t.test("with columns an absent key is NULL, and other keys are not read", function(db)
  local rows = { { uid = 1, session = print }, { uid = 2, name = "bob" } }
  t.equal(t.ok(db:insert("players", rows, { columns = { "uid", "name" }, returning = "name" })).rows,
    { {}, { name = "bob" } })
end)

t.test("a value may be a fragment", function(db)
  local rows = players(3000)
  rows[2].name, rows[3000].gold = pg.sql "DEFAULT", pg.sql("? * 2", { 4 })
  t.equal(t.ok(db:insert("players", rows)).affected, 3000)
  t.equal(t.sql "SELECT name, gold FROM players WHERE uid IN (2, 3000) ORDER BY uid", "nobody|2\np3000|8")
end)

t.each_mode("a bad row stores nothing, and is named", function(db)
  local proxy = setmetatable({}, { __index = { uid = 1, name = "a", gold = 1 } })
  for _, count in ipairs { 5, SOME, MANY } do
    for problem, bad in pairs {
      ["has other keys"] = { uid = count, name = "x" },
      ["other keys than row 1"] = { uid = count, name = "x", gold = 1, version = 1 },
      ["keyed by column"] = { count, "x", 1 },
      ["metatable"] = proxy,
      ['column "gold": the number is not an integer'] = { uid = count, name = "x", gold = 1.5 },
      ['column "name": cannot send a function'] = { uid = count, name = print, gold = 1 },
      ['column "uid": the server expects int4'] = { uid = { 1 }, name = "x", gold = 1 },
    } do
      local rows = players(count)
      rows[count] = bad
      local err = t.fails("invalid_parameter", db:insert("players", rows))
      t.contains(err.message, problem)
      t.equal({ err.index, err.message:match "^row (%d+)" }, { count, tostring(count) })
    end
    local rows = players(count)
    rows[count].gold = -1
    t.equal(t.fails("constraint_violation", db:insert("players", rows)).maybe_applied, false)
    t.equal(totals(), "0|0")
  end
  t.contains(t.fails("invalid_parameter", db:insert("players", { { uid = 1.5 } })).message, 'row 1, column "uid"')
  local lists = repeated({ ints = { 1 }, words = { "a" } }, SOME)
  lists[2] = { ints = { 1 }, words = { "a", print } }
  t.contains(t.fails("invalid_parameter", db:insert("kinds", lists)).message, 'row 2, column "words"[2]')
end)

t.test("it is part of a transaction, and atomic on a connection", function(db)
  t.fails("invalid_parameter", db:transaction(function(tx)
    t.ok(tx:insert("players", players(MANY)))
    tx:insert("players", { { uid = -1 }, { name = "x" } })
  end))
  local rows = players(MANY)
  rows[MANY].uid = 1
  t.ok(db:connection(function(conn)
    t.fails("constraint_violation", conn:insert("players", rows))
  end))
  t.equal(totals(), "0|0")
  t.ok(db:transaction(function(tx)
    tx:insert_async("players", players(MANY, 1))
  end))
  t.equal(totals(), MANY .. "|" .. MANY)
end)

t.test("a future has its rows once it is made, and a cancelled one stores nothing", function(db)
  local rows = players(100, 1)
  local pending = db:insert_async("players", rows)
  rows[1].gold, rows[100] = 999, nil
  t.equal(t.ok(pending:await()).affected, 100)
  t.equal(totals(), "100|100")
  t.sql "TRUNCATE players"
  rows = players(MANY, 1)
  pending = db:insert_async("players", rows)
  table.move({}, 1, MANY, 1, rows)
  t.equal(t.ok(pending:await()).affected, MANY)
  t.sql "TRUNCATE players"
  local statements = 0
  local watched = t.pool { on_query = function() statements = statements + 1 end }
  pending = watched:insert_async("players", players(10 * MANY))
  t.eventually(function() return statements > 2 end)
  assert(pending:cancel())
  t.ok(watched:close())
  t.equal(totals(), "0|0")
end)

t.test("a future keeps its place in a transaction, and fails it", function(db)
  t.equal(t.ok(db:transaction(function(tx)
    tx:insert_async("players", players(SOME))
    tx:insert_async("players", players(2 * SOME), { on_conflict = "uid" })
    return t.ok(tx:execute "DELETE FROM players").affected
  end)), 2 * SOME)
  t.fails("constraint_violation", db:transaction(function(tx)
    t.ok(tx:insert("players", players(1)))
    t.fails("constraint_violation", tx:insert_async("players", players(SOME)):await())
  end))
  t.equal(totals(), "0|0")
end)

t.test("closing the pool waits for an insert that has begun", function(db)
  local pending = db:insert_async("players", players(SOME, 1))
  t.ok(db:close())
  t.ok(pending:await())
  t.equal(totals(), SOME .. "|" .. SOME)
end)

t.test("it makes few statements, whatever the counts of rows", function()
  local db = t.pool { pool_size = 1 }
  local rows = {}
  for count = 1, 200 do
    rows[count] = { small = count, ints = { count } }
    t.ok(db:insert("kinds", rows))
    t.ok(db:insert("players", players(count), { on_conflict = "uid" }))
  end
  local sql = "SELECT count(*) FROM pg_prepared_statements WHERE statement LIKE 'INSERT%'"
  t.between(t.ok(db:query_one(sql)).count, 2, 6)
end)

t.test("a column's new type is used at once", function(db)
  t.sql "CREATE TABLE changing (v int)"
  t.ok(db:insert("changing", repeated({ v = 1 }, SOME)))
  t.sql "TRUNCATE changing; ALTER TABLE changing ALTER v TYPE text"
  t.equal(t.ok(db:insert("changing", repeated({ v = "007" }, SOME), { returning = "v" })).rows[1].v, "007")
end)

t.test("it needs only the INSERT privilege", function()
  t.sql "CREATE ROLE writer LOGIN; GRANT INSERT ON players TO writer"
  t.equal(t.ok(t.pool { username = "writer" }:insert("players", players(SOME))).affected, SOME)
end)

t.test("misuse raises", function(db)
  for problem, arguments in pairs {
    ["a list with no holes"] = { "players", { uid = 1 } },
    ["with no holes"] = { "players", { [1] = { uid = 1 }, [5] = { uid = 5 } } },
    ["{ schema, name }"] = { { "players" }, players(1) },
    ["needs on_conflict"] = { "players", players(1), { update = true } },
    ["needs update"] = { "players", players(1), { on_conflict = "uid", where = pg.sql "true" } },
    ["pg.sql fragment"] = { "players", players(1), { on_conflict = "uid", update = true, where = "true" } },
    ["'version'"] = { "players", players(1), { on_conflict = "uid", update = { "version" } } },
    ["at least one column"] = { "players", players(1), { returning = {} } },
    ["unknown option 'conflict'"] = { "players", players(1), { conflict = "uid" } },
  } do
    t.raises(problem, db.insert, db, table.unpack(arguments))
    t.raises(problem, db.insert_async, db, table.unpack(arguments))
  end
end)

t.each_mode("a transaction that an insert fails gives the insert's own error", function(db)
  for _, count in ipairs { 3, 200 } do
    local rows = players(count)
    rows[count - 1].gold = 1.5
    local err = t.fails("invalid_parameter", db:transaction(function(tx) tx:insert("players", rows) end))
    t.equal(err.index, count - 1)
    t.contains(err.message, ('row %d, column "gold"'):format(count - 1))
  end
end)
