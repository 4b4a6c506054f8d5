local fixture = require "orm.fixture"
local orm = require "pgev.orm"
local pg = require "pgev"
local t = require "support"

local each_way, test, column = fixture.each_way, fixture.test, fixture.column

local function uids(game, condition, attrs)
  local rs = game.players:search(condition, { order_by = "uid" }):search(nil, attrs or {})
  return column(game.get(rs, "all"), "uid")
end

each_way("all gives the rows that db:query gives", function(game)
  local rows = game.get(game.players:search(nil, { order_by = "uid" }), "all")
  t.equal(rows, t.ok(game.db:query "SELECT * FROM players ORDER BY uid"))
  t.equal(rows[3], { uid = 3, nickname = "cy", gold = 300, worth = 600 })
  t.equal(game.get(game.players:search { uid = 9 }, "all"), {})
end)

each_way("each form of condition selects what it says", function(game)
  for i, case in ipairs {
    { { gold = 300 }, { 2, 3 } },
    { { gold = 300, level = 20 }, { 2 } },
    { { gold = { ["="] = 0 } }, { 4 } },
    { { gold = { ["!="] = 300 } }, { 1, 4 } },
    { { gold = { ["<>"] = 300 } }, { 1, 4 } },
    { { level = { ["<"] = 10 } }, { 4 } },
    { { level = { ["<="] = 10 } }, { 1, 4 } },
    { { level = { [">"] = 10 } }, { 2 } },
    { { level = { [">="] = 10, ["<"] = 20 } }, { 1 } },
    { { level = { between = { 5, 10 } } }, { 1, 4 } },
    { { level = { ["not between"] = { 5, 10 } } }, { 2 } },
    { { level = pg.null }, { 3 } },
    { { level = { ["!="] = pg.null } }, { 1, 2, 4 } },
    { { uid = { 1, 3, 9 } }, { 1, 3 } },
    { { uid = {} }, {} },
    { { uid = pg.json_decode "[2, 4]" }, { 2, 4 } },
    { { level = { 5, pg.null } }, { 3, 4 } },
    { { nickname = { ["in"] = { "bob", "a,b", "NULL" } } }, { 2 } },
    { { level = { ["not in"] = { 5 } } }, { 1, 2 } },
    { { level = { ["not in"] = { 5, pg.null } } }, { 1, 2 } },
    { { level = { ["not in"] = {} } }, { 1, 2, 3, 4 } },
    { { nickname = { like = "d%" } }, {} },
    { { nickname = { ILIKE = "d%" } }, { 4 } },
    { { nickname = { ["not like"] = "___" } }, { 3 } },
    { { nickname = { ["not ilike"] = "%E" } }, { 1, 2, 3 } },
    { { ["-or"] = { { uid = 1 }, { gold = 300, level = 20 } } }, { 1, 2 } },
    { { ["-or"] = { { uid = 1 }, { uid = 2 } }, gold = 300 }, { 2 } },
    { { ["-or"] = {} }, {} },
    { { OR = { { uid = 1 }, { uid = 2 } } }, { 1, 2 } },
    { { ["-or"] = { uid = 1, level = 20 } }, { 1, 2 } },
    { { uid = { ["-not_in"] = { 1, 2 } } }, { 3, 4 } },
    { { ["-and"] = { { ["-or"] = { { uid = 1 }, { uid = 2 } } }, { uid = { 2, 3 } } } }, { 2 } },
    { { ["-not"] = { gold = 300, uid = 2 } }, { 1, 3, 4 } },
  } do
    t.equal(uids(game, case[1]), case[2], "case " .. i)
  end
end)

test("arrays, JSON and false are compared as values", function(game)
  t.sql [[UPDATE players SET tags = ARRAY['a', nickname], profile = jsonb_build_object('n', uid)]]
  t.sql [[UPDATE players SET profile = 'false' WHERE uid = 4]]
  t.equal(uids(game, { tags = { ["="] = { "a", "bob" } } }), { 2 })
  t.equal(uids(game, { tags = { { "a", "bob" }, { "a", "cy" } } }), { 2, 3 })
  t.equal(uids(game, { profile = pg.json { n = 3 } }), { 3 })
  t.equal(uids(game, { profile = { ["in"] = { { n = 1 }, { n = 2 } } } }), { 1, 2 })
  t.equal(uids(game, { profile = false }), { 4 })
  local profile = { n = 3 }
  local searched = game.players:search { profile = pg.json(profile) }
  profile.n = 1
  t.equal(t.ok(searched:single()).uid, 3)
end)

test("a list may be longer than a statement's parameters", function(game)
  local many = {}
  for i = 1, 70000 do
    many[i] = i + 2
  end
  t.equal(uids(game, { uid = many }), { 3, 4 })
end)

each_way("search sends nothing, chains with AND, and leaves its parent as it was", function(game)
  local list = { 1, 2, 3 }
  local some = game.players:search({ uid = list }, { order_by = "uid desc" })
  local rich = some:search { ["-or"] = { { gold = 300 }, { gold = 0 } } }
  local last = rich:search(nil, { order_by = "uid", rows = 1 })
  list[1] = 4
  t.equal(game.statements, {})
  t.equal(column(game.get(last, "all"), "uid"), { 2 })
  t.equal(column(game.get(rich, "all"), "uid"), { 3, 2 })
  t.equal(column(game.get(some, "all"), "uid"), { 3, 2, 1 })
  t.equal(game.get(game.players, "count"), 4)
end)

each_way("order_by, rows, offset and page pick a window, and count honours it", function(game)
  for i, case in ipairs {
    { { order_by = "gold desc, nickname DESC" }, { 3, 2, 1, 4 } },
    { { order_by = { "gold", ' "uid"  desc ' } }, { 4, 1, 3, 2 } },
    { { order_by = "level nulls first" }, { 3, 4, 1, 2 } },
    { { order_by = "level desc nulls last" }, { 2, 1, 4, 3 } },
    { { rows = 0 }, {} },
    { { rows = 6 / 2 }, { 1, 2, 3 } },
    { { offset = 3 }, { 4 } },
    { { offset = 9 }, {} },
    { { rows = 2, offset = 1 }, { 2, 3 } },
    { { rows = 3, page = 2 }, { 4 } },
    { { rows = 1, page = 2, offset = 1 }, { 3 } },
    { { rows = 4, page = math.maxinteger // 2 + 2 }, {} },
  } do
    t.equal(uids(game, nil, case[1]), case[2], "case " .. i)
    t.equal(game.get(game.players:search(nil, case[1]), "count"), #case[2], "count " .. i)
  end
end)

test("pages of tied rows never overlap", function(game)
  t.sql "INSERT INTO players (gold) SELECT 1000 FROM generate_series(1, 60)"
  for page = 1, 6 do
    local found = uids(game, nil, { order_by = "gold desc", rows = 10, page = page })
    t.equal({ found[1], found[10] }, { page * 10 - 5, page * 10 + 4 })
  end
end)

each_way("columns limits what is read", function(game)
  local rs = game.players:search({ uid = 1 }, { columns = { "nickname", "gold", "gold" } })
  t.equal(game.get(rs, "all"), { { nickname = "ann", gold = 50 } })
  t.equal(game.get(rs:search(nil, { columns = "level" }), "find", 1), { level = 10 })
end)

each_way("first gives one row or nil", function(game)
  local ranked = game.players:search(nil, { order_by = "gold desc" })
  t.equal(game.get(ranked, "first").uid, 2)
  t.equal(game.get(ranked:search(nil, { rows = 2, page = 2 }), "first").uid, 1)
  t.equal(game.get(ranked:search(nil, { rows = 0 }), "first"), nil)
  t.equal(game.get(ranked:search { uid = 9 }, "first"), nil)
end)

each_way("single fails on a second row", function(game)
  local rich = game.players:search { gold = 300 }
  t.contains(t.fails("db_query_failed", game.call(rich, "single")), "more than one row of players")
  t.equal(game.get(rich:search { level = 20 }, "single").uid, 2)
  t.equal(game.get(rich:search(nil, { rows = 1 }), "single").uid, 2)
  t.equal(game.get(rich:search { level = 1 }, "single"), nil)
end)

each_way("find reads by primary key, within the set's conditions", function(game)
  t.equal(game.get(game.players, "find", 2).nickname, "bob")
  t.equal(game.get(game.players, "find", { uid = 3 }).nickname, "cy")
  t.equal(game.get(game.players, "find", 9), nil)
  local poor = game.players:search({ gold = { ["<"] = 100 } }, { offset = 3 })
  t.equal(game.get(poor, "find", 1).nickname, "ann")
  t.equal(game.get(poor, "find", 2), nil)
end)

each_way("find raises unless it is given exactly the key", function(game)
  t.raises("never nil", game.call, game.players, "find")
  t.raises("never nil", game.call, game.players, "find", nil)
  t.raises("never nil", game.call, game.players, "find", 1, 2)
  for _, key in ipairs { {}, pg.null, { 1, 2 }, { nickname = "ann" }, { uid = 1, gold = 1 }, { [">"] = 0 } } do
    t.raises("never nil", game.call, game.players, "find", key)
  end
  t.equal(game.statements, {})
  t.fails("invalid_parameter", game.call(game.players, "find", { uid = { [">"] = 0 } }))
end)

each_way("update and delete change the matching rows only", function(game)
  local rich = game.players:search { gold = 300 }
  t.equal(game.get(rich, "update", { level = pg.null, nickname = "rich" }), { affected = 2 })
  t.equal(uids(game, { level = pg.null, nickname = "rich" }), { 2, 3 })
  t.equal(game.get(rich:search { gid = 1 }, "delete"), { affected = 1 })
  t.equal(game.get(rich, "update_all", { level = 7 }), { affected = 1 })
  t.equal(game.get(rich, "delete_all"), { affected = 1 })
  t.equal(uids(game), { 1, 4 })
  t.equal(game.get(game.players, "update_all", { gold = 1 }), { affected = 2 })
  t.equal(game.get(game.players, "delete_all"), { affected = 2 })
end)

each_way("update and delete keep to a window", function(game)
  local second = game.players:search({ gold = { [">"] = 0 } }, { order_by = "gold", rows = 1, page = 2 })
  t.equal(game.get(second, "update", { level = 99 }), { affected = 1 })
  t.equal(uids(game, { level = 99 }), { 2 })
  t.equal(game.get(game.players:search(nil, { offset = 3 }), "delete_all"), { affected = 1 })
  t.equal(uids(game), { 1, 2, 3 })
end)

test("windowed updates that race never take the same row", function(game)
  local next_rich, rival = game.players:search({ gold = 300 }, { rows = 1 }), nil
  t.ok(t.pool():transaction(function(tx)
    t.ok(next_rich:using(tx):update { gold = 1 })
    rival = next_rich:update_async { gold = 2 }
    t.eventually(function()
      return t.sql "SELECT count(*) FROM pg_locks WHERE NOT granted" == "1"
    end)
  end))
  t.ok(rival:await())
  t.equal(t.sql "SELECT gold FROM players WHERE uid IN (2, 3) ORDER BY uid", "1\n2")
end)

each_way("a nil that empties a condition never widens an update or a delete", function(game)
  local players, missing = game.players, nil
  for _, rs in ipairs {
    players,
    players:search { uid = missing },
    players:search({ uid = missing }, { rows = 1 }),
    players:search({ gid = 1 }):search { uid = missing },
    players:search(missing):search { gid = 1 },
  } do
    t.raises("update_all", game.call, rs, "update", { gold = 1 })
    t.raises("delete_all", game.call, rs, "delete")
  end
  for _, condition in ipairs {
    { ["-or"] = { { uid = 1 }, { uid = missing } } },
    { ["-and"] = { missing } },
    { ["-not"] = { uid = missing } },
  } do
    t.raises("nil", players.search, players, condition)
  end
  t.raises("holes", players.search, players, { uid = { ["not in"] = { 1, missing, 3 } } })
  t.raises("holes", players.search, players, { uid = { missing, 2 } })
  t.raises("pg.null", game.call, players:search { uid = 1 }, "update", { level = missing })
  t.equal(game.statements, {})
  t.equal(game.get(players:search { uid = { ["!="] = missing } }, "delete"), { affected = 0 })
end)

each_way("the server's errors come back as they are", function(game)
  local broken = game.players:search { no_such = 1 }
  for _, method in ipairs { "all", "first", "single", "count", "delete" } do
    t.equal(t.fails("syntax_error", game.call(broken, method)).sqlstate, "42703")
  end
  t.fails("constraint_violation", game.call(game.players, "update_all", { gold = -1 }))
end)

test("bad attributes and conditions raise, and name the cause", function(game)
  local cyclic = {}
  cyclic["-not"] = cyclic
  for _, case in ipairs {
    { "unknown key 'limit'", nil, { limit = 1 } },
    { "rows must be", nil, { rows = -1 } },
    { "rows must be", nil, { rows = "1; DROP TABLE players" } },
    { "offset must be", nil, { offset = 1.5 } },
    { "page must be", nil, { page = 0 } },
    { "for_update must be", nil, { for_update = "wait" } },
    { "at least one column", nil, { columns = {} } },
    { "no relation 'pets'", nil, { prefetch = "pets" } },
    { "items has no relation 'mail'", nil, { prefetch = { items = "mail" } } },
    { "prefetch must be", nil, { prefetch = true } },
    { "keyed by name", "uid = 1" },
    { "keyed by name", false },
    { "keyed by name", { { uid = 1 }, { uid = 2 } } },
    { "must be a table", { ["-or"] = 1 } },
    { "must be a table", { uid = { ["in"] = 1 } } },
    { "{ low, high }", { uid = { between = { 1 } } } },
    { "never true", { uid = { [">"] = pg.null } } },
    { "nested more than", cyclic },
  } do
    t.raises(case[1], game.players.search, game.players, case[2], case[3])
  end
  t.raises("page needs rows", game.call, game.players:search(nil, { page = 2 }), "all")
  for _, method in ipairs { "search", "using", "new_result", "all", "find_async" } do
    t.raises("with a colon", game.players[method], { uid = 1 })
  end
  t.raises("no table 'pets'", game.schema.resultset, game.schema, "pets")
end)

test("misuse is raised at the caller's line", function(game)
  for _, method in ipairs { "find", "find_async", "delete", "update_async", "create", "using" } do
    local line
    local raised = t.raises("", function()
      line = debug.getinfo(1, "l").currentline + 1
      game.players[method](game.players)
    end)
    t.contains(raised, ("resultsets.lua:%d:"):format(line))
  end
end)

t.test("a bad schema raises, and names the cause", function(db)
  local function related(relations)
    return { a = { primary_key = "id", has_many = relations }, b = {} }
  end
  for _, case in ipairs {
    { "unknown key 'primary'", { a = { primary = "id" } } },
    { "identifier", { a = { primary_key = { 1 } } } },
    { "no table 'c'", related { bs = { table = "c", key = "a" } } },
    { "the key of the relation a.bs", related { bs = { table = "b" } } },
    { "has 2 columns", related { bs = { table = "b", key = { "x", "y" } } } },
    { "row method", related { update = { table = "b", key = "a" } } },
    { "needs `references`", { a = { belongs_to = { up = { table = "a", key = "x" } } } } },
  } do
    t.raises(case[1], orm.schema, db, case[2])
  end
  t.raises("expected a pool", orm.schema, fixture.definitions)
end)

test("a table with no primary key can be searched, but its rows cannot be singled out", function(game)
  local row = t.ok(game.players:search({ uid = 1 }):first())
  t.equal(row.nickname, "ann")
  t.raises("needs a primary_key", game.call, game.players, "find", 1)
  t.raises("needs a primary_key", row.delete, row)
  t.raises("needs a primary_key", game.call, game.players:search(nil, { rows = 1 }), "delete_all")
end, { players = {} })

t.test("count and prefetch do not depend on how integers are decoded", function()
  local game = fixture.open { decode = { int8 = "text", int4 = "text" } }
  t.equal(t.ok(game.players:count()), 4)
  t.equal(column(t.ok(game.players:search(nil, { prefetch = "items" }):find(1)).items, "id"), { "1", "2" })
end)
