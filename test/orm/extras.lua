-- Fragments, create_many, locks that do not wait, and the driver's options, through the ORM.
local fixture = require "orm.fixture"
local orm = require "pgev.orm"
local pg = require "pgev"
local t = require "support"

local column, each_way = fixture.column, fixture.each_way

each_way("a fragment is a condition, a value or a term of order_by", function(game)
  local function uids(condition, order_by)
    return column(game.get(game.players:search(condition, { order_by = order_by or "uid", rows = 9 }), "all"), "uid")
  end
  local either = pg.sql("gold = ? OR level = ?", { 50, 5 })
  t.equal(uids(either), { 1, 4 })
  t.equal(column(game.get(game.players:search(either):search { gold = 0 }, "all"), "uid"), { 4 })
  t.equal(uids { ["or"] = { either, { uid = 2 } } }, { 1, 2, 4 })
  t.equal(uids { ["-not"] = either }, { 2 })
  t.equal(uids { gold = { [">"] = pg.sql("SELECT avg(gold) * ? FROM players", { 1 }) } }, { 2, 3 })
  t.equal(uids { uid = { ["in"] = pg.sql("SELECT uid FROM items WHERE name = :n", { n = "bow" }) } }, { 2 })
  t.equal(uids { uid = { 1, pg.sql "1 + 2" } }, { 1, 3 })
  t.equal(uids({ uid = { [">"] = 1 } }, { pg.sql("abs(gold - ?)", { 290 }), "uid desc" }), { 3, 2, 4 })
  local row = game.get(game.players, "create", { nickname = pg.sql("upper(?)", { "eve" }), level = 1 })
  game.get(row, "update", { gold = pg.sql("gold + ?", { 5 }), level = 2 })
  t.equal({ row.nickname, row.gold, row.level }, { "EVE", 105, 2 })
  local richest = game.players:search(either, { order_by = pg.sql("gold * ?", { -1 }), rows = 1 })
  t.equal(game.get(richest, "update", { gold = pg.sql("gold + ?", { 7 }) }).affected, 1)
  t.equal(game.get(game.players, "find", 1).gold, 57)
end)

fixture.test("a relation may be ordered by a fragment", function(game)
  local items = { table = "items", key = "uid", order_by = pg.sql("name <> ?", { "shield" }) }
  local schema = orm.schema(game.db, { items = {}, players = { primary_key = "uid", has_many = { items = items } } })
  local row = t.ok(schema:resultset "players":find(1, { prefetch = "items" }))
  t.equal(column(row.items, "name"), { "shield", "sword" })
end)

each_way("create_many inserts and upserts, and what it returns are rows", function(game)
  t.equal(game.get(game.players, "create_many", { { nickname = "eve" }, { nickname = "fay" } }), { affected = 2 })
  local result = game.get(game.players, "create_many", { { uid = 1, gold = 1 }, { uid = 50, gold = 2 } },
    { on_conflict = "uid", update = true, returning = "*" })
  t.equal({ result.affected, result.names, column(result.rows, "nickname") }, { 2, nil, { "ann", "nobody" } })
  game.get(result.rows[2], "update", { gold = 3 })
  t.equal(game.get(game.players, "find", 50).gold, 3)
  t.equal(game.get(game.players, "create_many", {}, { returning = "*" }), { affected = 0, rows = {} })
  t.fails("constraint_violation", game.call(game.players, "create_many", { { gold = 1 }, { gold = -1 } }))
  t.equal(fixture.totals().players, 7)
  t.raises("needs on_conflict", game.call, game.players, "create_many", { { gold = 1 } }, { update = true })
end)

-- Runs body while another session has the first two players locked.
local function with_two_locked(body)
  local ok, holder <close> = t.pool { async = false }:begin()
  t.ok(ok, holder)
  t.ok(holder:query "SELECT FROM players WHERE uid <= 2 FOR UPDATE")
  body()
end

fixture.test("skip locked passes over locked rows, and nowait fails at once", function(game)
  with_two_locked(function()
    local function first(manner)
      return game.db:transaction(function(tx)
        return t.ok(game.players:using(tx):search(nil, { for_update = manner, order_by = "uid" }):first()).uid
      end)
    end
    t.equal(t.ok(first "skip locked"), 3)
    t.equal(t.fails("db_query_failed", first "nowait").sqlstate, "55P03")
    local everyone = game.players:search({ uid = { [">"] = 0 } }, { for_update = "skip locked" })
    t.equal(game.get(everyone:search(nil, { rows = 1 }), "update", { level = 77 }).affected, 1)
    t.equal(game.get(everyone, "delete").affected, 2)
    t.equal(t.fails("db_query_failed", everyone:search(nil, { for_update = "nowait" }):delete()).sqlstate, "55P03")
    t.raises("add :using(tx)", everyone.all, everyone)
  end)
  t.raises("skip locked", game.players.search, game.players, nil, { for_update = "skip" })
end)

t.test("timeout_ms bounds each statement of a set, and of its rows", function()
  local game = fixture.open { query_timeout_ms = 300000 } -- so no other budget can end a call
  local hasty = game.players:search(nil, { timeout_ms = 300 })
  local row = t.eventually(function() -- on a busy machine this may time out too
    local ok, found = hasty:find(1)
    return ok and found
  end)
  with_two_locked(function()
    local began = t.now()
    t.fails("timeout", hasty:search { uid = 1 }:update { gold = 1 })
    t.fails("timeout", row:delete())
    t.fails("timeout", hasty:create_many({ { uid = 1, gold = 1 } }, { on_conflict = "uid", update = true }))
    t.fails("timeout", hasty:search(pg.sql "pg_sleep(9) IS NULL"):count())
    t.between(t.now() - began, 1200, math.huge)
  end)
  t.raises("must be a number", game.players.search, game.players, nil, { timeout_ms = "soon" })
end)

t.test("a tag reaches every statement that a set makes", function()
  local untagged, count = {}, 0
  local db = t.pool { on_query = function(call)
    count, untagged[#untagged + 1] = count + 1, call.tag ~= "shop" and call.sql or nil
  end }
  local players = orm.schema(db, fixture.definitions):resultset "players"
  t.ok(players:find(1, { tag = "shop", prefetch = "items" }))
  t.ok(players:search(nil, { tag = "shop" }):create { items = { { name = "axe" } } })
  t.equal({ untagged, count }, { {}, 6 })
end)

fixture.test("empty lists are arrays in JSON", function(game)
  t.equal(pg.json_encode(game.get(game.players:search { uid = 0 }, "all")), "[]")
  t.equal(pg.json_encode(t.ok(game.db:batch {})), "[]")
  local cursor <close> = t.ok(game.db:cursor "SELECT 1")
  t.ok(cursor:fetch())
  t.equal(pg.json_encode(t.ok(cursor:fetch())), "[]")
end)
