-- A small game's tables, and the ways in which a test can call the ORM.
local orm = require "pgev.orm"
local t = require "support"

local fixture = {}

t.sql [[
  CREATE TABLE guilds (gid serial PRIMARY KEY, title text NOT NULL);
  CREATE TABLE players (
    uid serial PRIMARY KEY,
    nickname text NOT NULL DEFAULT 'nobody',
    gold bigint NOT NULL DEFAULT 100 CHECK (gold >= 0),
    level int,
    gid int REFERENCES guilds,
    profile jsonb,
    tags text[],
    worth bigint GENERATED ALWAYS AS (gold * 2) STORED
  );
  CREATE TABLE items (
    id serial PRIMARY KEY,
    uid int REFERENCES players ON DELETE CASCADE,
    name text NOT NULL,
    UNIQUE (uid, name) DEFERRABLE INITIALLY DEFERRED
  );
  CREATE TABLE gems (id serial PRIMARY KEY, item int REFERENCES items ON DELETE CASCADE, color text NOT NULL);
  CREATE TABLE mail (id serial PRIMARY KEY, uid int REFERENCES players ON DELETE CASCADE, subject text);
]]

fixture.definitions = {
  guilds = { primary_key = "gid", has_many = { members = { table = "players", key = "gid" } } },
  players = {
    primary_key = "uid",
    has_many = {
      items = { table = "items", key = "uid" },
      mail = { table = "mail", key = "uid", order_by = "id desc" },
    },
    belongs_to = { guild = { table = "guilds", key = "gid" } },
  },
  items = {
    primary_key = "id",
    has_many = { gems = { table = "gems", key = "item" } },
    belongs_to = { owner = { table = "players", key = "uid" } },
  },
  gems = { primary_key = "id" },
  mail = { primary_key = "id" },
}

local setup = require("pgev").pool { async = false }
t.defer(function()
  setup:close()
end)

t.before_each(function()
  t.ok(setup:script [[
    DELETE FROM items; DELETE FROM players; DELETE FROM guilds;
    SELECT setval(oid, 1, false) FROM pg_class WHERE relkind = 'S';
    INSERT INTO guilds (title) VALUES ('Owls');
    INSERT INTO players (nickname, gold, level, gid) VALUES
      ('ann', 50, 10, 1), ('bob', 300, 20, 1), ('cy', 300, NULL, NULL), ('Dee', 0, 5, NULL);
    INSERT INTO items (uid, name) VALUES (1, 'sword'), (1, 'shield'), (2, 'bow'), (NULL, 'rock');
    INSERT INTO gems (item, color) VALUES (1, 'red'), (1, 'blue');
  ]])
end)

local function plain(object, method, ...)
  return object[method](object, ...)
end

local function awaited(object, method, ...)
  return object[method .. "_async"](object, ...):await()
end

-- Gives the result sets by name, with db, call, and statements: the SQL sent so far.
function fixture.open(config, definitions, call)
  local game = { statements = {}, call = call or plain }
  config = config or {}
  function config.on_query(event)
    table.insert(game.statements, event.sql)
  end
  game.db = t.pool(config)
  definitions = definitions or fixture.definitions
  game.schema = orm.schema(game.db, definitions)
  for name in pairs(definitions) do
    game[name] = game.schema:resultset(name)
  end
  -- As call, but the call must succeed; gives its value.
  function game.get(...)
    return (t.ok(game.call(...)))
  end
  return game
end

local WAYS = {
  { "plain", t.test, true, plain },
  { "_async", t.test, true, awaited },
  { "plain, immediate", t.test, "immediate", plain },
  { "_async, immediate", t.test, "immediate", awaited },
  { "plain, async = false", t.test, false, plain },
  { "plain, main thread", t.main_thread, true, plain },
}

-- Declares the test once for each way. game.call(object, method, ...) calls in that way.
function fixture.each_way(name, body, definitions)
  for _, way in ipairs(WAYS) do
    local label, declare, async, call = table.unpack(way)
    declare(("%s (%s)"):format(name, label), function()
      body(fixture.open({ async = async }, definitions, call))
    end)
  end
end

-- Declares a test that needs only the plain methods.
function fixture.test(name, body, definitions)
  t.test(name, function()
    body(fixture.open(nil, definitions))
  end)
end

function fixture.column(rows, name)
  local values = {}
  for i, row in ipairs(rows) do
    values[i] = row[name]
  end
  return values
end

-- The number of backends that are running a statement with this text in it.
function fixture.running(text)
  local sql = "SELECT count(*) FROM pg_stat_activity WHERE state = 'active' AND pid <> pg_backend_pid()"
  return t.ok(setup:query_one(sql .. " AND strpos(query, ?) > 0", { text })).count
end

function fixture.await_running(text, count)
  t.eventually(function()
    return fixture.running(text) == count
  end)
end

function fixture.totals()
  return t.ok(setup:query_one [[
    SELECT (SELECT count(*) FROM guilds) AS guilds, (SELECT count(*) FROM players) AS players,
      (SELECT count(*) FROM items) AS items, (SELECT count(*) FROM gems) AS gems]])
end

fixture.SEEDED = { guilds = 1, players = 4, items = 4, gems = 2 }

return fixture
