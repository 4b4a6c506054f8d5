-- Awkward names work, and hostile input stays data or is refused.
local fixture = require "orm.fixture"
local orm = require "pgev.orm"
local pg = require "pgev"
local t = require "support"

local each_way, test, column = fixture.each_way, fixture.test, fixture.column

local ODD = [[a "b", c? :d $1 ?? 'e' %s \ é --]]

t.sql(([[
  CREATE SCHEMA "Other Realm";
  CREATE TABLE "Other Realm"."order" ("select" serial PRIMARY KEY, "MixedCase" text, "or" int, %s int);
  CREATE TABLE "Other Realm"."a.b?" ("user" serial PRIMARY KEY, "from :x?" int, related text, parent text);
  CREATE TABLE point (id int PRIMARY KEY, "update" text, "delete" bool, "insert" int, to_table int);
]]):format('"' .. ODD:gsub('"', '""') .. '"'))

local AWKWARD = {
  ["Other Realm.order"] = { primary_key = "select", has_many = { ["group"] = { table = "lines", key = "from :x?" } } },
  lines = {
    schema = "Other Realm",
    table = "a.b?",
    primary_key = "user",
    belongs_to = { order = { table = "Other Realm.order", key = "from :x?" } },
  },
  point = { primary_key = "id", has_many = { twins = { table = "point", key = "id" } } },
}

each_way("names may be reserved words, in mixed case, full of punctuation or in another schema", function(game)
  t.sql [[TRUNCATE "Other Realm"."order", "Other Realm"."a.b?" RESTART IDENTITY]]
  local orders = game["Other Realm.order"]
  game.get(orders, "create", { MixedCase = "x", ["or"] = 1, [ODD] = 5, group = { { related = "r", parent = "p" } } })
  local second = game.get(orders, "create", { MixedCase = "x", ["or"] = 1, [ODD] = 6 })
  game.get(second, "update", { [ODD] = 7 })
  local rs = orders:search({ ["or"] = 1, [ODD] = { 5, 7 } }, {
    columns = { "MixedCase", ODD },
    order_by = "MixedCase, " .. pg.ident(ODD) .. " desc, or",
    prefetch = "group",
  })
  t.equal(game.get(rs, "all"), {
    { select = 2, MixedCase = "x", [ODD] = 7, group = {} },
    { select = 1, MixedCase = "x", [ODD] = 5, group = { { user = 1, ["from :x?"] = 1, related = "r", parent = "p" } } },
  })
  t.equal(game.get(game.lines:search(nil, { prefetch = "order" }), "find", 1).order[ODD], 5)
  t.equal(game.get(rs:search(nil, { rows = 1 }), "update", { ["or"] = 2 }), { affected = 1 })
  t.equal(game.get(rs, "count"), 1)
  t.equal(game.get(second, "delete"), { affected = 1 })
  t.equal(game.get(rs, "delete"), { affected = 1 })
end, AWKWARD)

test("a column takes its name from a row method, even where it is NULL", function(game)
  t.sql [[TRUNCATE point; INSERT INTO point VALUES (1, 'u', false, 2, 3), (2, NULL, NULL, NULL, NULL)]]
  local empty = t.ok(game.point:search(nil, { prefetch = "twins" }):find(2))
  t.equal({ empty.update, empty.delete, empty.insert, empty.to_table, empty.twins[1].delete }, {})
  local full = t.ok(game.point:find(1))
  t.equal({ full.update, full.delete, full.insert, full.to_table }, { "u", false, 2, 3 })
  t.ok(orm.Row.update(full, { delete = true, update = pg.null }))
  t.equal(orm.Row.to_table(full), { id = 1, delete = true, insert = 2, to_table = 3 })
  t.ok(orm.Row.delete_async(full):await())
  t.ok(game.point:create { id = 3, insert = 4 })
  t.equal(t.sql [[SELECT id, "insert" FROM point ORDER BY id]], "2|\n3|4")
end, AWKWARD)

test("a relation that has a column's name raises instead of hiding it", function(game)
  t.raises("players.level has a column's name", game.players.all, game.players)
end, { players = { primary_key = "uid", belongs_to = { level = { table = "players", key = "gid" } } } })

local HOSTILE = {
  "'; DELETE FROM items; --",
  '"; DELETE FROM items; --',
  'uid" > 0 OR "uid',
  "uid) OR (TRUE",
  "1 OR 1=1",
  "\\' OR TRUE --",
  "(SELECT 1)",
  "pg_sleep(9)",
  "uid; DELETE FROM items",
  "uid /* */",
  "players.uid",
  "$1 ? :name ??",
  "%s%d",
  "*",
}

each_way("hostile values stay data", function(game)
  for _, text in ipairs(HOSTILE) do
    local row = game.get(game.players, "create", { nickname = text, items = { { name = text } } })
    game.get(row, "update", { tags = { text } })
    for _, condition in ipairs { text, { text }, { ["="] = text }, { between = { text, text } } } do
      local found = game.get(game.players:search({ nickname = condition }, { prefetch = "items" }), "single")
      t.equal({ found.uid, found.tags[1], found.items[1].name }, { row.uid, text, text })
    end
    t.equal(t.fails("db_query_failed", game.call(game.players, "find", text)).sqlstate, "22P02")
    game.get(game.players:search { nickname = text }, "delete")
  end
  t.equal(fixture.totals(), fixture.SEEDED)
  t.lacks(table.concat(game.statements), "DELETE FROM items")
end)

test("a hostile key is only ever an unknown column", function(game)
  local players = game.players
  for _, text in ipairs(HOSTILE) do
    for _, result in ipairs {
      { players:search({ [text] = 1 }):delete() },
      { players:search(nil, { columns = text }):all() },
      { players:search(nil, { order_by = pg.ident(text) }):all() },
      { players:update_all { [text] = 1 } },
      { players:create { [text] = 1 } },
    } do
      local err = t.fails("syntax_error", table.unpack(result))
      t.equal(err.sqlstate, "42703")
      t.contains(err.message, text)
    end
  end
  t.equal(fixture.totals(), fixture.SEEDED)
end)

test("hostile operators and orders are refused", function(game)
  local players = game.players
  for _, text in ipairs(HOSTILE) do
    t.raises("unknown operator", players.search, players, { uid = { [text] = 1 } })
    t.raises("order_by", players.search, players, nil, { order_by = text })
    t.raises("order_by", players.search, players, nil, { order_by = { "gold desc, " .. text } })
  end
  for _, order in ipairs { "", "uid,", "uid down", "uid desc desc", '"uid', '"uid"desc', "uid using <", { 1 } } do
    t.raises("order_by", players.search, players, nil, { order_by = order })
  end
  t.equal(game.statements, {})
  t.equal(t.fails("syntax_error", players:search(nil, { order_by = "1" }):all()).sqlstate, "42703")
end)

test("a name that the server would cut short is refused", function(game)
  for _, name in ipairs { "", "uid\0x", ("n"):rep(64) } do
    t.raises("identifier", game.players.search, game.players, { [name] = 1 })
    t.raises("identifier", game.players.create, game.players, { [name] = 1 })
  end
end)

test("under =, a table from outside is a value and not an operator", function(game)
  t.fails("invalid_parameter", game.players:search({ nickname = { ["="] = { ["!="] = "" } } }):all())
  t.equal(column(t.ok(game.players:search({ nickname = { ["="] = "cy" } }):all()), "uid"), { 3 })
end)
