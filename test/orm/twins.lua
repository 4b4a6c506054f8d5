-- What the `_async` methods add to their plain twins.
local fixture = require "orm.fixture"
local pg = require "pgev"
local t = require "support"

local test = fixture.test

t.sql "CREATE VIEW gated AS SELECT 1 AS id, pg_advisory_xact_lock_shared(1)::text AS passed"
t.sql "CREATE VIEW slow AS SELECT 1 AS id, pg_sleep(0.2)::text AS slept"

-- Each method that reaches the server, as { object, name, argument }.
local function every_method(game)
  local one, none = game.players:search { uid = 1 }, game.players:search { uid = 9 }
  return {
    { one, "all" },
    { one, "first" },
    { one, "single" },
    { one, "count" },
    { one, "find", 1 },
    { one, "create", { items = { { name = "axe" } } } },
    { one, "update", { gold = 1 } },
    { none, "update_all", { gold = 1 } },
    { none, "delete" },
    { none, "delete_all" },
    { one:new_result {}, "insert" },
    { t.ok(game.players:find(2)), "update", { gold = 1 } },
    { t.ok(game.players:find(3)), "delete" },
  }
end

local function start(case)
  return case[1][case[2] .. "_async"](case[1], case[3])
end

local function starts_pending()
  for _, case in ipairs(every_method(fixture.open())) do
    local future = start(case)
    t.equal(future:is_ready(), false, case[2])
    t.ok(future:await())
  end
end

t.test("under async = true every future is pending on return", starts_pending)
t.main_thread("on the main thread too, every future is pending on return", starts_pending)

t.test("under async = immediate every future is settled on return", function()
  for _, case in ipairs(every_method(fixture.open { async = "immediate" })) do
    local future = start(case)
    t.equal({ future:is_ready(), future:is_failed() }, { true, false }, case[2])
  end
end)

t.test("under async = false every twin raises, and sends nothing", function()
  local game = fixture.open { async = false }
  local cases = every_method(game)
  local sent = #game.statements
  for _, case in ipairs(cases) do
    t.raises("not an async connection", start, case)
  end
  t.equal(#game.statements, sent)
end)

test("three futures run on the server at the same time", function(game)
  local ok, gate <close> = t.pool():begin()
  assert(ok)
  t.ok(gate:query "SELECT pg_advisory_xact_lock(1)")
  local all = pg.all { game.gated:all_async(), game.gated:first_async(), game.gated:find_async(1) }
  fixture.await_running('"gated"', 3)
  t.ok(gate:commit())
  t.equal(#t.ok(all:await()), 3)
end, { gated = { primary_key = "id" } })

test("three 200 ms queries under pg.all take about 200 ms", function(game)
  -- A loaded machine can delay any one round, but none can be this quick if they ran in turn.
  t.eventually(function()
    local started = t.now()
    t.ok(pg.all({ game.slow:all_async(), game.slow:all_async(), game.slow:all_async() }):await())
    t.between(t.now() - started, 200, math.huge)
    return t.now() - started < 390
  end)
end, { slow = {} })

test("arguments are read before a twin returns", function(game)
  local ann, draft = t.ok(game.players:find(1)), game.players:new_result { nickname = "fay", tags = { "kept" } }
  local values = { profile = pg.json { list = { "kept" } } }
  local nested = { tags = { "kept" }, items = { { name = "kept", gems = { { color = "kept" } } } } }
  local key = { uid = 3 }
  local all = pg.all {
    game.players:find_async(key),
    ann:update_async(values),
    game.players:search({ uid = 2 }):update_async(values),
    game.players:create_async(nested),
    draft:insert_async(),
  }
  key.uid, ann.uid, values.profile.value.list[1], draft.tags[1] = 4, 4, "changed", "changed"
  nested.items[1].gems[1].color, nested.items[1].name, nested.items[2] = "changed", "changed", {}
  nested.tags[1] = "changed"
  t.equal(t.ok(all:await())[1].uid, 3)
  t.equal(t.sql [[SELECT uid FROM players WHERE profile = '{"list": ["kept"]}' ORDER BY uid]], "1\n2")
  t.equal(t.sql "SELECT name, color FROM items LEFT JOIN gems ON item = items.id WHERE uid > 4", "kept|kept")
  t.equal(t.sql "SELECT tags FROM players WHERE uid > 4", "{kept}\n{kept}")
end)

test("cancelling a nested insert halfway stops it and leaves nothing", function(game)
  local ok, blocker <close> = t.pool():begin()
  assert(ok)
  t.ok(blocker:execute "LOCK gems IN SHARE MODE")
  local eve = game.players:new_result { items = { { name = "axe", gems = { { color = "jade" } } } } }
  local future = eve:insert_async()
  fixture.await_running('INSERT INTO "gems"', 1)
  future:cancel()
  t.fails("cancelled", future:await())
  fixture.await_running('INSERT INTO "gems"', 0)
  t.ok(blocker:commit())
  t.eventually(function()
    return game.db:stats().holding == 0
  end)
  t.equal(fixture.totals(), fixture.SEEDED)
  t.equal(eve, { items = { { name = "axe", gems = { { color = "jade" } } } } })
end)

test("twins that nobody awaits finish before their transaction commits", function(game)
  t.ok(game.db:transaction(function(tx)
    game.players:using(tx):create_async { items = { { name = "axe", gems = { { color = "jade" } } } } }
    game.guilds:using(tx):create_async { title = "Foxes" }
  end))
  t.equal(fixture.totals(), { guilds = 2, players = 5, items = 5, gems = 3 })
end)
