local fixture = require "orm.fixture"
local pg = require "pgev"
local t = require "support"

local each_way, test, column = fixture.each_way, fixture.test, fixture.column

t.sql [[
  CREATE EXTENSION citext;
  CREATE TYPE mood AS ENUM ('calm', 'wild');
  CREATE TYPE pair AS (a int, b text);
  CREATE DOMAIN code AS text NOT NULL CHECK (VALUE <> '');
  CREATE TABLE realms (zone text, slot int, rank int, PRIMARY KEY (zone, slot));
  CREATE TABLE camps (zone text, slot bigint, n int, PRIMARY KEY (zone, slot, n));
  CREATE TABLE tents (id serial PRIMARY KEY, z text, s int, c int);
  CREATE TABLE flags (id serial PRIMARY KEY, zone varchar(9), slot smallint);
]]

local REALM = { "zone", "slot" }
local WORLD = {
  realms = {
    primary_key = REALM,
    has_many = { camps = { table = "camps", key = REALM }, flags = { table = "flags", key = REALM } },
  },
  camps = {
    primary_key = { "zone", "slot", "n" },
    has_many = { tents = { table = "tents", key = { "z", "s", "c" } } },
  },
  tents = { primary_key = "id" },
  flags = { primary_key = "id", belongs_to = { realm = { table = "realms", key = REALM } } },
}

-- Pairs such as ("a", 11) and ("a1", 1) would be confused by keys joined as text.
local function seed_world()
  t.sql(([[
    TRUNCATE realms, camps, tents, flags;
    SELECT setseed(%f);
    INSERT INTO realms SELECT z, s, random() * 5
      FROM unnest(ARRAY['a', 'a1', 'a,', '"', '', 'NULL']) z, generate_series(1, 12) s WHERE random() < 0.7;
    INSERT INTO camps SELECT zone, slot, n FROM realms, generate_series(1, 3) n WHERE random() + n * slot * 0 < 0.4;
    INSERT INTO tents (z, s, c) SELECT zone, slot, n FROM camps, generate_series(1, 2) g
      WHERE random() + g * n * 0 < 0.6;
    INSERT INTO flags (zone, slot) SELECT zone, nullif(slot + g, 7) FROM realms, generate_series(0, 1) g
      WHERE random() + g * slot * 0 < 0.5;
  ]]):format(math.random()))
end

local WORLD_IN_SQL = [[
  SELECT r.*,
    (SELECT coalesce(jsonb_agg(f ORDER BY id), '[]') FROM flags f WHERE (f.zone, f.slot) = (r.zone, r.slot)) AS flags,
    (SELECT coalesce(jsonb_agg(c ORDER BY n), '[]') FROM (
      SELECT camps.*, (SELECT coalesce(jsonb_agg(tents ORDER BY id), '[]') FROM tents
        WHERE (z, s, c) = (camps.zone, camps.slot, camps.n)) AS tents
      FROM camps WHERE (camps.zone, camps.slot) = (r.zone, r.slot)) c) AS camps
  FROM realms r WHERE rank >= ? ORDER BY rank DESC, zone, slot LIMIT ? OFFSET ?]]

each_way("two has-many relations and a nested one agree with plain SQL on random data", function(game)
  seed_world()
  local childless, grandchildren = 0, 0
  for _ = 1, 25 do
    local rank, rows, offset = math.random(0, 5), math.random(0, 30), math.random(0, 8)
    local page = math.random(2) == 1 and math.random(3) or nil
    rows = (page or math.random(3) > 1) and rows or nil
    local skipped = offset + (page and (page - 1) * rows or 0)
    local want = t.ok(game.db:query(WORLD_IN_SQL, { rank, rows, skipped }))
    local rs = game.realms:search({ rank = { [">="] = rank } }, {
      order_by = (rows or offset > 0) and "rank desc" or "rank desc, zone, slot", -- only a window breaks ties
      rows = rows,
      offset = offset,
      page = page,
      prefetch = { "flags", camps = "tents" },
    })
    t.equal(game.get(rs, "all"), want)
    t.equal(game.get(rs, "count"), #want)
    t.equal(game.get(rs, "first"), want[1])
    for _, realm in ipairs(want) do
      childless = childless + (realm.camps[1] and 0 or 1)
      grandchildren = grandchildren + (realm.camps[1] and #realm.camps[1].tents or 0)
    end
  end
  assert(childless > 0 and grandchildren > 0)
end, WORLD)

each_way("belongs_to with a composite key agrees with plain SQL, NULLs and orphans included", function(game)
  seed_world()
  local want = t.ok(game.db:query [[
    SELECT f.*, (SELECT to_jsonb(r) FROM realms r WHERE (r.zone, r.slot) = (f.zone, f.slot)) AS realm
    FROM flags f ORDER BY id]])
  t.equal(game.get(game.flags:search(nil, { order_by = "id", prefetch = "realm" }), "all"), want)
end, WORLD)

each_way("rows with a composite key are created, found, updated and deleted", function(game)
  t.sql "TRUNCATE realms, camps, tents, flags; INSERT INTO realms VALUES ('a', 2, 0), ('b', 1, 0)"
  local realm = game.get(game.realms, "create", { zone = "a", slot = 1, camps = { { n = 4, tents = { {} } } } })
  t.equal(t.sql "SELECT z, s, c FROM tents", "a|1|4")
  game.get(realm, "update", { rank = 3 })
  local want = { zone = "a", slot = 1, rank = 3 }
  t.equal(game.get(game.realms, "find", "a", 1), want)
  t.equal(game.get(game.realms, "find", { "a", 1 }), want)
  t.equal(game.get(game.realms, "find", { slot = 1, zone = "a" }), want)
  t.raises("never nil", game.call, game.realms, "find", { zone = "a" })
  t.raises("never nil", game.call, game.realms, "find", nil, 1)
  game.get(realm, "delete")
  game.get(game.realms:search({ rank = 0 }, { rows = 1 }), "update", { rank = 1 })
  t.equal(t.sql "SELECT * FROM realms ORDER BY zone", "a|2|1\nb|1|0")
end, WORLD)

test("one parent and 70,000 take the same number of statements", function(game)
  t.sql [[
    TRUNCATE realms, camps, tents, flags;
    INSERT INTO realms SELECT 'z', g FROM generate_series(1, 70000) g;
    INSERT INTO camps SELECT 'z', g, 1 FROM generate_series(1, 70000, 3) g;
    INSERT INTO tents (z, s, c) VALUES ('z', 70000, 1)]]
  local rs = game.realms:search(nil, { order_by = "slot", prefetch = { "flags", camps = "tents" } })
  t.equal(#t.ok(rs:first()).camps, 1)
  t.equal(#game.statements, 4)
  local realms = t.ok(rs:all())
  t.equal(#game.statements, 8)
  t.equal({ #realms, realms[69999].camps, realms[70000].camps[1].tents[1].s }, { 70000, {}, 70000 })
end, WORLD)

t.test("first reads one parent and its children, and no other rows", function()
  local counts = {}
  local db = t.pool {
    on_query = function(event)
      counts[#counts + 1] = event.rows
    end,
  }
  local players = require("pgev.orm").schema(db, fixture.definitions):resultset "players"
  t.equal(column(t.ok(players:search(nil, { prefetch = "items" }):first()).items, "name"), { "sword", "shield" })
  t.equal(counts, { 1, 2 })
end)

each_way("single and find count parents, not children", function(game)
  local rs = game.players:search(nil, { prefetch = "items" })
  t.equal(#game.get(rs:search { uid = 1 }, "single").items, 2)
  t.equal(game.get(rs, "find", 3).items, {})
  t.equal(game.get(rs, "find", 9), nil)
  t.equal(#game.statements, 5)
end)

test("rows that have the same owner share its object, and a NULL key has none", function(game)
  local items = t.ok(game.items:search(nil, { order_by = "id", prefetch = { owner = "guild" } }):all())
  assert(items[1].owner == items[2].owner and items[1].owner.guild == items[3].owner.guild)
  t.equal({ items[3].owner.nickname, items[3].owner.guild.title, items[4].owner }, { "bob", "Owls" })
end)

test("prefetches add up along a chain, and children follow the relation's order_by", function(game)
  t.sql "INSERT INTO mail (uid) VALUES (1), (1), (1)"
  local shallow = game.players:search(nil, { prefetch = "items" })
  local deep = shallow:search(nil, { prefetch = { { items = { "gems" } } } })
  deep = deep:search(nil, { prefetch = { "mail", "items" } })
  local ann = t.ok(deep:find(1))
  t.equal({ column(ann.mail, "id"), column(ann.items[1].gems, "color") }, { { 3, 2, 1 }, { "red", "blue" } })
  t.equal(t.ok(shallow:find(1)).items[1].gems, nil)
end)

test("a table may be related to itself, by a column that is not its primary key", function(game)
  local rs = game.players:search(nil, { order_by = "uid", columns = "uid", prefetch = "peers" })
  local players = t.ok(rs:all())
  t.equal({ column(players[1].peers, "uid"), column(players[3].peers, "uid") }, { { 1 }, { 2, 3 } })
end, {
  players = { primary_key = "uid", has_many = { peers = { table = "players", key = "gold", references = "gold" } } },
})

each_way("a failure in a relation fails the whole read", function(game)
  t.fails("syntax_error", game.call(game.players:search(nil, { prefetch = { items = "lost" } }), "all"))
end, {
  players = { primary_key = "uid", has_many = { items = { table = "items", key = "uid" } } },
  items = { primary_key = "id", has_many = { lost = { table = "lost", key = "id" } } },
  lost = {},
})

-- The type, two keys, and how a child spells the first key, if not the same way.
local KEY_TYPES = {
  { "int8", "9007199254740993", "9007199254740992" },
  { "bool", "false", "true" },
  { "float8", "NaN", "0.30000000000000004" },
  { "float4", "0.1", "Infinity" },
  { "numeric", "12345678901234567890.10", "1.50", "12345678901234567890.1" },
  { "text", 'a"\\,{', "NULL" },
  { "citext", "Ann", "bob", "aNN" },
  { "char(4)", "ab", "abc", "ab " },
  { "bytea", "\\x00ff5c", "\\x" },
  { "bit(3)", "101", "100" },
  { "uuid", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a12" },
  { "timestamptz", "2031-02-03 04:05:06.000001+02", "infinity" },
  { "interval", "1 day", "1 hour", "24 hours" },
  { "mood", "wild", "calm" },
  { "code", "x", "y" },
  { "pair", "(1,a)", '(1,"b c")' },
  { "int4range", "[1,3)", "empty" },
  { "int[]", "{1,2}", "{}" },
  { "jsonb", '{"a": [1]}', "[]" },
}

local function keyed_by(key)
  return {
    keyed = { primary_key = key, has_many = { children = { table = "keyed_children", key = key } } },
    keyed_children = { primary_key = "n", belongs_to = { parent = { table = "keyed", key = key } } },
  }
end

for _, case in ipairs(KEY_TYPES) do
  local type_name, first, second, alias = table.unpack(case)
  t.test(("a key may be of type %s, alone or in a composite"):format(type_name), function()
    t.sql(([[
      DROP TABLE IF EXISTS keyed, keyed_children;
      CREATE TABLE keyed (n int, k %s PRIMARY KEY, other int DEFAULT 0);
      CREATE TABLE keyed_children (LIKE keyed INCLUDING DEFAULTS);
      INSERT INTO keyed VALUES (1, '%s'), (2, '%s');
      INSERT INTO keyed_children VALUES (1, '%s'), (2, '%s'), (3, '%s')
    ]]):format(type_name, first, second, first, second, alias or first))
    for _, key in ipairs { "k", { "other", "k" } } do
      local game = fixture.open(nil, keyed_by(key))
      local parents = t.ok(game.keyed:search(nil, { order_by = "n", prefetch = "children" }):all())
      t.equal({ column(parents[1].children, "n"), column(parents[2].children, "n") }, { { 1, 3 }, { 2 } })
      local children = t.ok(game.keyed_children:search(nil, { order_by = "n", prefetch = "parent" }):all())
      t.equal(column(column(children, "parent"), "n"), { 1, 2, 1 })
      -- The server cannot compare a column of a row type with a parameter.
      for n, parent in ipairs(type_name == "pair" and {} or parents) do
        t.equal(t.ok(game.keyed:search({ k = pg.array { parent.k } }):single()).n, n)
        t.equal(t.ok(game.keyed:find(key == "k" and { parent.k } or { 0, parent.k })).n, n)
        t.equal(t.ok(parent:update { other = 0 }).n, n)
      end
    end
  end)
end

t.test("the loop has turns while many rows are joined to their parents", function(db)
  t.sql [[
    CREATE TABLE many_parents AS SELECT generate_series(1, 10000) AS id;
    CREATE TABLE many_children AS SELECT id, id AS parent FROM many_parents
  ]]
  local pauses = 0
  local counting = {
    query = function(_, ...) return db:query(...) end,
    pause = function(_, ms)
      pauses = pauses + 1
      db:pause(ms)
    end,
  }
  local schema = require("pgev.orm").schema(counting, {
    many_parents = { primary_key = "id", has_many = { children = { table = "many_children", key = "parent" } } },
    many_children = { primary_key = "id" },
  })
  local parents = t.ok(schema:resultset("many_parents"):search(nil, { order_by = "id", prefetch = "children" }):all())
  t.equal({ #parents, parents[10000].children[1].id }, { 10000, 10000 })
  t.between(pauses, 5, 100)
end)
