local fixture = require "orm.fixture"
local pg = require "pgev"
local t = require "support"

local each_way, test = fixture.each_way, fixture.test

each_way("create stores back generated and default columns", function(game)
  local values = { nickname = "eve", level = pg.null }
  t.equal(game.get(game.players, "create", values), { uid = 5, nickname = "eve", gold = 100, worth = 200 })
  t.equal(values, { nickname = "eve", level = pg.null })
  t.equal(game.get(game.players, "create", {}).nickname, "nobody")
  t.equal(#game.statements, 2)
end)

each_way("new_result sends nothing until insert, which fills in the same object", function(game)
  local row = game.players:new_result { nickname = "eve" }
  row.gold = 7
  t.raises("not in the database", game.call, row, "update", { gold = 1 })
  t.raises("not in the database", game.call, row, "delete")
  t.equal(game.statements, {})
  assert(game.get(row, "insert") == row)
  t.equal(row, { uid = 5, nickname = "eve", gold = 7, worth = 14 })
  t.raises("in the database already", game.call, row, "insert")
end)

each_way("update writes the given columns only, and stores back the whole row", function(game)
  local row = game.get(game.players, "find", 1)
  row.note = "mine"
  t.sql "UPDATE players SET nickname = 'anne' WHERE uid = 1"
  assert(game.get(row, "update", { gold = 60, level = pg.null }) == row)
  t.equal(row, { uid = 1, nickname = "anne", gold = 60, worth = 120, gid = 1, note = "mine" })
  t.equal(t.sql "SELECT uid, level IS NULL FROM players WHERE gold = 60", "1|t")
  t.raises("the values to update", game.call, row, "update")
end)

each_way("update may change the primary key", function(game)
  local row = game.get(game.players, "find", 4)
  game.get(row, "update", { uid = 40 })
  game.get(row, "update", { level = 41 })
  t.equal(t.sql "SELECT uid FROM players WHERE level = 41", "40")
end)

each_way("a failed update leaves the row as it was", function(game)
  local row = game.get(game.players, "find", 1)
  local before = row:to_table()
  t.fails("constraint_violation", game.call(row, "update", { gold = -1, nickname = "x" }))
  t.equal(row, before)
end)

each_way("a row that is gone can be neither updated nor deleted", function(game)
  local row = game.get(game.items, "find", 3)
  t.equal(game.get(row, "delete"), { affected = 1 })
  t.equal(game.get(game.items, "count"), 3)
  t.contains(t.fails("db_query_failed", game.call(row, "delete")), "no row of items was deleted")
  t.contains(t.fails("db_query_failed", game.call(row, "update", { name = "x" })), "was updated")
end)

test("a row that was read without its key cannot be written", function(game)
  local row = t.ok(game.players:search(nil, { columns = "gold" }):first())
  t.raises("key 'uid'", row.update, row, { gold = 1 })
  t.raises("key 'uid'", row.delete, row)
  t.raises("with a colon", row.update, { gold = 1 })
end)

test("marked and nested values are written whole", function(game)
  local big = pg.number "18446744073709551617"
  local profile = { a = pg.array {}, o = pg.object { [7] = pg.null }, j = pg.json "s", n = big }
  t.ok(game.players:create { uid = 9, profile = profile, tags = { "x", pg.null } })
  local want = [[{"a": [], "j": "s", "n": 18446744073709551617, "o": {"7": null}}|{x,NULL}]]
  t.equal(t.sql "SELECT profile, tags FROM players WHERE uid = 9", want)
end)

test("values that the driver refuses are refused here too", function(game)
  local cyclic, deep = {}, {}
  cyclic.a, cyclic.b = cyclic, cyclic
  for _ = 1, 300000 do
    deep = { deep }
  end
  for _, profile in ipairs { cyclic, deep, print } do
    t.fails("invalid_parameter", game.players:create { profile = profile })
  end
end)

test("to_table gives a plain, deep copy that encodes as JSON", function(game)
  local attrs = { columns = "nickname", prefetch = { items = "gems" } }
  local row = t.ok(game.players:search(nil, attrs):find(2))
  local copy = row:to_table()
  t.equal(copy, { uid = 2, nickname = "bob", items = { { id = 3, uid = 2, name = "bow", gems = {} } } })
  t.equal({ copy.update, copy.items[1].update }, {})
  t.contains(pg.json_encode(copy), '"gems":[]')
  t.equal(pg.json_decode(pg.json_encode(row)), copy)
  copy.items[1].name = "changed"
  t.equal(row.items[1].name, "bow")
end)

each_way("create inserts owners and children, at any depth, with their keys", function(game)
  local eve = game.get(game.players, "create", {
    nickname = "eve",
    guild = { title = "Foxes" },
    items = { { name = "axe", gems = { { color = "jade" }, { color = "onyx" } } }, { name = "cap", gems = {} } },
    mail = {},
  })
  local prefetch = { "guild", "mail", items = "gems" }
  t.equal(eve, game.get(game.players:search(nil, { prefetch = prefetch }), "find", 5))
  t.equal({ eve.gid, eve.items[1].uid, eve.items[1].gems[2] }, { 2, 5, { id = 4, item = 5, color = "onyx" } })
  game.get(eve.items[1].gems[1], "update", { color = "opal" })
  t.equal(t.sql "SELECT color FROM gems WHERE id = 3", "opal")
end)

each_way("an owner that exists is referred to, not inserted", function(game)
  local bob = game.get(game.players, "find", 2)
  local item = game.get(game.items, "create", { name = "axe", owner = bob })
  assert(item.owner == bob)
  t.equal({ item.uid, fixture.totals().players }, { 2, 4 })
end)

each_way("a nested insert that fails leaves nothing, in the database or on the rows", function(game)
  for _, last in ipairs {
    { name = "cap", gems = { { color = "red" }, { color = pg.null } } },
    { name = "axe" }, -- fails at COMMIT
  } do
    local axe, guild = game.items:new_result { name = "axe" }, game.guilds:new_result { title = "Foxes" }
    local eve = game.players:new_result { nickname = "eve", guild = guild, items = { axe, last } }
    local before = eve:to_table()
    t.fails("constraint_violation", game.call(eve, "insert"))
    t.equal(eve, before)
    t.equal(fixture.totals(), fixture.SEEDED)

    eve.items[2] = nil
    game.get(eve, "insert")
    assert(eve.items[1] == axe and eve.guild == guild)
    t.equal({ axe.uid, eve.gid }, { eve.uid, assert(guild.gid) })
    game.get(eve, "delete")
    game.get(guild, "delete")
  end
end)

test("an insert that a trigger skips is a failure", function(game)
  t.sql [[
    CREATE FUNCTION skip() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
    CREATE TRIGGER skip BEFORE INSERT ON gems FOR EACH ROW WHEN (NEW.color = 'none') EXECUTE FUNCTION skip()]]
  t.contains(t.fails("db_query_failed", game.gems:create { color = "none" }), "no row of gems was inserted")
  local err = t.fails("transaction_rolled_back", game.items:create { name = "axe", gems = { { color = "none" } } })
  t.contains(err, "no row of gems was inserted")
  t.equal(fixture.totals(), fixture.SEEDED)
end)

test("bad nested rows raise before anything is sent", function(game)
  local sword, axe = t.ok(game.items:find(1)), game.items:new_result { name = "axe" }
  local cyclic = { name = "ring" }
  cyclic.owner = { items = { cyclic } }
  for _, case in ipairs {
    { "must be a list", { name = "axe" } },
    { "keyed by name", { "axe" } },
    { "identifier", { { [""] = 1 } } },
    { "a new row of items", { sword } },
    { "a new row of items", { game.mail:new_result {} } },
    { "given once", { axe, axe } },
    { "nested more than", { cyclic } },
  } do
    t.raises(case[1], game.players.create_async, game.players, { items = case[2] })
  end
  t.equal(#game.statements, 1)
end)
