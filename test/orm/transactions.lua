local fixture = require "orm.fixture"
local pg = require "pgev"
local t = require "support"

local each_way, test, column = fixture.each_way, fixture.test, fixture.column

each_way("using(tx) sends reads, prefetches, writes and rows through the transaction", function(game)
  local err = t.fails("transaction_rolled_back", game.db:transaction(function(tx)
    local players = game.players:using(tx):search(nil, { prefetch = "items" })
    game.get(players, "create", { nickname = "eve", items = { { name = "axe" } } })
    local eve = game.get(players, "find", 5)
    game.get(eve.items[1], "update", { name = "pick" })
    game.get(players:new_result { nickname = "fay" }, "insert")
    game.get(game.get(players, "find", 1), "delete")
    t.equal(game.get(players, "count"), 5)
    t.equal(game.get(players, "find", 5).items[1].name, "pick")
    t.equal(fixture.totals(), fixture.SEEDED)
    return false, "enough"
  end))
  t.equal(err.cause, "enough")
  t.equal(fixture.totals(), fixture.SEEDED)
end)

each_way("inside a transaction, what is not bound to it raises, unless it is passed tx", function(game)
  local ann, eve = game.get(game.players, "find", 1), game.players:new_result {}
  t.ok(game.db:transaction(function(tx)
    t.raises("forbidden", game.call, game.players, "all")
    t.raises("forbidden", game.call, game.players, "create", { items = { { name = "axe" } } })
    t.raises("forbidden", game.call, ann, "update", { gold = 1 })
    game.get(ann, "update", { gold = 2 }, tx)
    game.get(eve, "insert", tx)
    t.equal(t.sql "SELECT sum(gold) FROM players", "650")
  end))
  game.get(ann, "update", { level = 3 })
  game.get(eve, "update", { gold = 0 })
  t.equal(t.sql "SELECT sum(gold) FROM players", "602")
end)

each_way("rows pass to the pool when their transaction commits, and not when it rolls back", function(game)
  local players, kept, lost
  t.ok(game.db:transaction(function(tx)
    players = game.players:using(tx)
    kept = game.get(players, "create", {})
    t.fails("transaction_rolled_back", tx:transaction(function(inner)
      lost = game.get(game.players:using(inner), "create", {})
      return false, "undo"
    end))
  end))
  t.equal(game.get(kept, "update", { gold = 1 }).worth, 2)
  t.fails("transaction_closed", game.call(lost, "update", { gold = 1 }))
  t.fails("transaction_closed", game.call(players, "all"))
  t.fails("transaction_closed", game.call(players, "create", {}))
end)

test("rows from a transaction's future pass to the pool too", function(game)
  local future = t.ok(game.db:transaction(function(tx)
    return tx:async(function()
      return game.players:using(tx):create {}
    end)
  end))
  t.ok(t.ok(future:await()):delete())
end)

test("rows from another pool's transaction never pass to this pool", function(game)
  local row = t.ok(t.pool():transaction(function(tx)
    return t.ok(game.players:using(tx):find(1))
  end))
  t.fails("transaction_closed", row:delete())
end)

each_way("a nested create that fails inside a transaction undoes only itself", function(game)
  t.ok(game.db:transaction(function(tx)
    local players = game.players:using(tx)
    t.fails("constraint_violation", game.call(players, "create", { items = { { name = "axe" }, {} } }))
    game.get(players, "create", { nickname = "fay", items = { { name = "cap" } } })
  end))
  t.equal(t.sql "SELECT nickname, name FROM players LEFT JOIN items USING (uid) WHERE uid > 4", "fay|cap")
end)

test("two coroutines that create in their own transactions do not mix", function(game)
  local arrived = {}
  local function meet(place)
    arrived[place] = (arrived[place] or 0) + 1
    t.eventually(function()
      return arrived[place] == 2
    end)
  end
  local results = t.together(2, function(i)
    return game.db:transaction(function(tx)
      local players = game.players:using(tx)
      local row = t.ok(players:create { nickname = "p" .. i, items = { { name = "first" .. i } } })
      meet "created"
      t.ok(game.items:using(tx):create { name = "second" .. i, owner = row })
      t.equal(t.ok(players:search({ nickname = { like = "p_" } }):count()), 1)
      meet "counted"
      t.ok(row:update { level = i })
      return i == 2, "undo"
    end)
  end)
  t.equal(results[1][2].cause, "undo")
  t.equal(results[2][1], true)
  local rows = t.sql "SELECT nickname, level, name FROM players JOIN items USING (uid) WHERE uid > 4 ORDER BY id"
  t.equal(rows, "p2|2|first2\np2|2|second2")
end)

test("nested creates that overlap, some of them failing, keep to their own rows", function(game)
  local function create_all(players)
    local futures = {}
    for i = 1, 20 do
      local items = { { name = "a" .. i }, { name = i % 2 == 0 and "b" .. i or pg.null } }
      futures[i] = players:create_async { level = 100 + i, items = items }
    end
    t.equal(t.fails("constraint_violation", pg.all(futures):await()).index, 1)
  end
  local function check_and_clear()
    local rs = game.players:search({ level = { [">"] = 100 } }, { order_by = "level", prefetch = "items" })
    local players = t.ok(rs:all())
    t.equal(#players, 10)
    for i, player in ipairs(players) do
      t.equal(column(player.items, "name"), { "a" .. 2 * i, "b" .. 2 * i })
    end
    t.ok(rs:delete())
  end
  create_all(game.players)
  check_and_clear()
  t.ok(game.db:transaction(function(tx)
    create_all(game.players:using(tx))
  end))
  check_and_clear()
end)

each_way("for_update needs a transaction, and locks the parents", function(game)
  local locking = game.players:search(nil, { for_update = true, prefetch = "items" })
  t.raises("using(tx)", game.call, locking, "all")
  t.raises("using(tx)", game.call, locking, "find", 1)
  t.raises("using(tx)", game.call, locking:using(game.db), "first")
  t.ok(game.db:transaction(function(tx)
    game.get(locking:using(tx), "first")
    game.get(locking:using(tx), "find", 3)
    t.equal(t.sql "SELECT uid FROM players ORDER BY uid FOR UPDATE SKIP LOCKED", "2\n4")
  end))
end)

test("for_update keeps racing debits from being lost", function(game)
  t.together(30, function()
    t.ok(game.db:transaction(function(tx)
      local bob = t.ok(game.players:using(tx):search(nil, { for_update = true }):find(2))
      t.ok(bob:update { gold = bob.gold - 1 })
    end))
  end)
  t.equal(t.sql "SELECT gold FROM players WHERE uid = 2", "270")
end)

each_way("a result set may use a connection of its own", function(game)
  t.ok(game.db:connection(function(conn)
    t.ok(conn:execute "CREATE TEMP TABLE gems (id serial, item int, color text)")
    local items = game.items:using(conn)
    game.get(items, "create", { name = "axe", gems = { { color = "jade" } } })
    t.equal(column(game.get(game.gems:using(conn), "all"), "color"), { "jade" })
    t.raises("using(tx)", game.call, items:search(nil, { for_update = true }), "all")
  end))
end)
