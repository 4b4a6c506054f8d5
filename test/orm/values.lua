-- What the ORM writes is what it was given, and what it says of a write is true.
local fixture = require "orm.fixture"
local pg = require "pgev"
local t = require "support"

local each_way = fixture.each_way

t.sql [[
  CREATE TABLE saves (id serial PRIMARY KEY, doc jsonb, plain json, docs jsonb[], note text);
  CREATE TABLE inbox (id int PRIMARY KEY, body text);
  CREATE TABLE archive (id int, body text);
  CREATE FUNCTION divert() RETURNS trigger LANGUAGE plpgsql AS
    'BEGIN INSERT INTO archive VALUES (coalesce(NEW.id, OLD.id), TG_OP); RETURN NULL; END';
  INSERT INTO inbox VALUES (1, 'kept');
  CREATE TRIGGER divert BEFORE INSERT OR UPDATE OR DELETE ON inbox FOR EACH ROW EXECUTE FUNCTION divert()]]
t.before_each(function()
  t.sql "TRUNCATE saves, archive RESTART IDENTITY"
end)

local DEFINITIONS = { saves = { primary_key = "id" }, inbox = { primary_key = "id" } }

each_way("after an empty condition, what would pick or change any row raises", function(game)
  local missing = nil
  for _, rs in ipairs {
    game.players:search { nickname = missing },
    game.players:search({ uid = missing }, { order_by = "uid" }):search { gold = 300 },
    game.players:search { gold = 300 }:search({}, { rows = 1 }),
  } do
    for method, argument in pairs { first = false, single = false, find = 2, update = { level = 1 }, delete = false } do
      t.raises("is a value nil?", game.call, rs, method, argument or nil)
    end
    assert(#game.get(rs, "all") == game.get(rs, "count"))
  end
  t.equal(fixture.totals(), fixture.SEEDED)
  t.equal(game.get(game.players:search(nil, { order_by = "uid" }), "first").uid, 1)
  t.equal(game.get(game.players:search(nil), "find", 2).uid, 2)
  t.equal(game.get(game.players:search(nil, { rows = 1 }):search { gold = 300 }, "delete").affected, 1)
end)

each_way("a write that a trigger took elsewhere may have been applied", function(game)
  local row = game.get(game.inbox, "find", 1)
  for _, err in ipairs {
    t.fails("db_query_failed", game.call(game.inbox, "create", { id = 2 })),
    t.fails("db_query_failed", game.call(row, "update", { body = "new" })),
    t.fails("db_query_failed", game.call(row, "delete")),
  } do
    t.equal(err.maybe_applied, true)
    t.contains(err.message, "trigger")
  end
  t.equal(t.sql "SELECT string_agg(body, ' ') FROM archive", "INSERT UPDATE DELETE")
end, DEFINITIONS)

each_way("a write to a row that is simply gone applied nothing", function(game)
  local row = game.get(game.players, "find", 4)
  game.get(row, "delete")
  t.equal(t.fails("db_query_failed", game.call(row, "update", { gold = 1 })).maybe_applied, false)
  t.equal(t.fails("db_query_failed", game.call(row, "delete")).maybe_applied, false)
end)

each_way("a value that the driver refuses is refused here too, wherever it is", function(game)
  local hidden = { hp = 1 }
  local proxy = setmetatable({}, { __index = hidden, __pairs = function() return next, hidden end })
  local row = game.get(game.saves, "create", { note = "first" })
  for _, value in ipairs { proxy, { nested = proxy }, pg.json(proxy) } do
    for _, attempt in ipairs {
      { game.saves, "create", { doc = value } },
      { game.saves, "create_many", { { doc = value }, { doc = value } } },
      { row, "update", { doc = value } },
      { game.saves, "update_all", { doc = value } },
      { game.saves:search { doc = { ["="] = value } }, "all" },
    } do
      t.contains(t.fails("invalid_parameter", game.call(table.unpack(attempt))).message, "__pairs")
    end
  end
  t.fails("invalid_parameter", game.call(game.saves:search { doc = proxy }, "delete"))
  t.raises("metatable", game.call, game.saves, "create", proxy)
  t.raises("metatable", game.call, row, "update", proxy)
  t.raises("metatable", game.saves.search, game.saves, proxy)
  t.raises("metatable", game.saves.search, game.saves, { id = { ["not in"] = proxy } })
  t.equal(t.sql "SELECT count(*), count(doc) FROM saves", "1|0")
end, DEFINITIONS)

each_way("a document that is written back is unchanged", function(game)
  local function stored(id)
    return t.sql("SELECT doc IS NULL, doc, plain::jsonb, docs FROM saves WHERE id = " .. id)
  end
  for _, json in ipairs { '"123"', "null", '"plain words"', '"{}"', '""', "123", "false", '["1"]', "{}", "[]" } do
    local sql = [[INSERT INTO saves (doc, plain, docs)
      VALUES (:j::jsonb, :j::jsonb, ARRAY['"1"'::jsonb, '1']) RETURNING id]]
    local id = t.ok(game.db:query_one(sql, { j = json })).id
    local expected, row = stored(id), game.get(game.saves, "find", id)
    for _ = 1, 2 do
      game.get(row, "update", { doc = row.doc, plain = row.plain, docs = row.docs })
      t.equal(stored(id), expected)
    end
    local copy = row:to_table()
    copy.id = nil
    t.equal(stored(game.get(game.saves, "create", copy).id), expected)
  end
end, DEFINITIONS)

fixture.test("any other string is still JSON text, and NULL can still be written", function(game)
  local row = game.get(game.saves, "create", { doc = pg.json "123", note = "123" })
  row.doc = "456"
  game.get(row, "update", { doc = row.doc, note = row.note })
  t.equal({ row.doc, row.note }, { 456, "123" })
  game.get(row, "update", { doc = pg.null })
  t.equal(row.doc, nil)
  game.get(row, "update", { doc = pg.json(pg.null) })
  game.get(row, "update", { doc = pg.sql "NULL" })
  t.equal(row.doc, nil)
end, DEFINITIONS)

t.test("a document that is read as text is written back as text", function()
  local game = fixture.open({ decode = { jsonb = "text" } }, DEFINITIONS)
  local row = game.get(game.saves, "create", { doc = '{"a": 1}', docs = { '"x"' } })
  game.get(row, "update", { doc = row.doc, docs = row.docs })
  t.equal({ row.doc, row.docs }, { '{"a": 1}', { '"x"' } })
end)

t.test("JSON strings and nulls that were read are written back unchanged, in any number", function(db)
  local saves = require("pgev.orm").schema(db, DEFINITIONS):resultset "saves"
  local dump = "SELECT count(*), md5(string_agg(saves::text, '' ORDER BY id)) FROM saves"
  for _, count in ipairs { 2, 9000 } do
    t.sql(([[TRUNCATE saves; INSERT INTO saves SELECT n, doc, doc::json, ARRAY['"1"'::jsonb], 'x'
      FROM generate_series(1, %d) n,
        LATERAL (SELECT (ARRAY['"123"', 'null'])[n %% 2 + 1]::jsonb) d (doc)]]):format(count))
    local before, rows = t.sql(dump), t.ok(saves:all())
    t.ok(db:insert("saves", rows, { on_conflict = "id", update = true }))
    t.equal(t.sql(dump), before)
    t.sql "TRUNCATE saves"
    rows = t.ok(saves:create_many(rows, { returning = "*" })).rows
    t.equal(t.sql(dump), before)
    t.sql "TRUNCATE saves"
    t.ok(saves:create_many(rows))
    t.equal(t.sql(dump), before)
  end
end)

t.test("the pool's encode and decode have the user's values, and none that the ORM made", function()
  local encode = { text = string.lower }
  for _, name in ipairs { "text[]", "int4[]", "int8", "regclass", "jsonb" } do
    encode[name] = error
  end
  local game = fixture.open { encode = encode, decode = { text = function(text) return "<" .. text .. ">" end } }
  t.equal(game.get(game.players, "count"), 4)
  t.equal(game.get(game.items:search { name = { "SWORD", "BOW" } }, "count"), 2)
  local page = game.get(game.players:search(nil, { order_by = "uid", rows = 1, page = 2, prefetch = "items" }), "all")
  t.equal({ #page, fixture.column(page[1].items, "name") }, { 1, { "<bow>" } })
  game.get(page[1], "delete")
  t.equal(t.fails("db_query_failed", page[1]:delete()).maybe_applied, false)
end)
