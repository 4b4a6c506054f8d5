-- db:script loads what pg_dump writes.
local t = require "support"

t.sql "CREATE DATABASE origin"
local bin = os.getenv "PGEV_PG_BIN"

t.shell.run { bin .. "/psql", "-qXd", "origin", "-v", "ON_ERROR_STOP=1", "-c", [=[
  CREATE SCHEMA game;
  CREATE TYPE game.mood AS ENUM ('calm', 'wild');
  CREATE TABLE game.players (
    uid int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, nick text NOT NULL, mood game.mood, save jsonb, avatar bytea,
    shout text GENERATED ALWAYS AS (upper(nick)) STORED);
  CREATE TABLE "from stdin; \." (owner int REFERENCES game.players, "a\b" text);
  CREATE TABLE lines (body text);
  CREATE TABLE empty (n serial);
  CREATE TABLE bare ();
  CREATE TABLE log (at int, body text) PARTITION BY RANGE (at);
  CREATE TABLE log_1 PARTITION OF log FOR VALUES FROM (0) TO (100000);
  CREATE FUNCTION game.motto() RETURNS text LANGUAGE sql AS $$ SELECT '
\restrict me
COPY lines FROM stdin;
\.
'$$;
  CREATE FUNCTION game.twice(int) RETURNS int BEGIN ATOMIC SELECT 1; SELECT $1 * 2; END;
  CREATE MATERIALIZED VIEW game.census AS SELECT count(*) FROM game.players;
  CREATE INDEX ON game.players USING gin (save);
  COMMENT ON TABLE lines IS E'one\n\\connect other\n';
  INSERT INTO game.players (nick, mood, save, avatar) VALUES
    ('o''neil ? :a $1', 'wild', '{"a": "\n"}', '\x00ff'),
    (E'two\nlines\t\\', NULL, NULL, NULL), ('é -- /*', 'calm', '[]', '');
  INSERT INTO "from stdin; \." VALUES (1, '$$');
  INSERT INTO lines VALUES ('\.'), (''), (NULL), ('\N'), (E'\n\\.\n'), ('\unrestrict x'), ('''');
  INSERT INTO bare DEFAULT VALUES;
  INSERT INTO log SELECT n, repeat('x', 1000) FROM generate_series(1, 3000) n;
  SELECT lo_from_bytea(4242, 'large');
]=] }

local function dump(database, ...)
  return t.shell.run { bin .. "/pg_dump", database, ... } .. "\n"
end

-- Each dump has a key of its own.
local function comparable(text)
  return (text:gsub("\n\\u?n?restrict %w%w%w%w%w%w%w%w+", ""))
end

local databases = 0

local function new_database(config)
  databases = databases + 1
  config = config or {}
  config.database = "copy" .. databases
  t.sql("CREATE DATABASE " .. config.database)
  return t.pool(config), config.database
end

local SAVED = {
  ["as written"] = function(text) return text end,
  ["with CRLF and a BOM"] = function(text) return "\u{FEFF}" .. text:gsub("\n", "\r\n") end,
}

for _, options in ipairs { {}, { "--schema-only" }, { "--inserts" }, { "--clean", "--if-exists" } } do
  for way, save in pairs(SAVED) do
    t.test(("pg_dump %s loads %s, and dumps the same again"):format(table.concat(options, " "), way), function()
      local text = dump("origin", table.unpack(options))
      local db, name = new_database { pool_size = 1 }
      t.ok(db:script(save(text)))
      assert(comparable(dump(name, table.unpack(options))) == comparable(text), "the copy differs")
      t.equal(t.ok(db:query_one "SELECT count(*) FROM empty").count, 0) -- the dump's search_path is gone
    end)
  end
end

t.each_mode("a script's rows are part of its transaction", function()
  local db = new_database()
  local script = "CREATE TABLE a (n int PRIMARY KEY);\nCOPY a FROM stdin; -- rows\n1\n2\n\\.\n"
    .. "COPY a (n) FROM STDIN (FORMAT csv);\n%s\n\\.\nSELECT %s"
  local err = t.fails("db_query_failed", db:script(script:format("3\nx", "1")))
  t.contains(err.message, "line 2")
  t.equal(err.maybe_applied, false)
  local text = script:format("3", "'é', nothing")
  t.equal(t.fails("syntax_error", db:script(text)).position, utf8.len(text) - #"nothing" + 1)
  t.fails("transaction_rolled_back", db:transaction(function(tx)
    t.ok(tx:script(script:format("3", "1")))
    t.equal(t.ok(tx:query_one "SELECT sum(n) FROM a").sum, 6)
    return false
  end))
  t.fails("syntax_error", db:query "TABLE a")
end)

t.each_mode("any other backslash command is refused with its line, before anything runs", function()
  local db = new_database()
  for command, shown in pairs {
    ["\\connect other secret"] = "\\connect",
    ["SELECT 1 \\gexec"] = "\\gexec",
    ["\\! ls"] = "\\!",
    ["\\restrict key \\i more.sql"] = "\\restrict",
    ["\\."] = "\\.",
  } do
    local err = t.fails("syntax_error", db:script("CREATE TABLE a (s text DEFAULT '\n\\x'); COMMIT;\n" .. command))
    t.contains(err.message, "line 3: " .. shown .. " is")
    t.lacks(err.message, "secret")
  end
  t.contains(t.fails("syntax_error", db:script "CREATE TABLE a (n int);\nCOPY a FROM stdin;\n1\n2").message, "line 2: ")
  t.fails("syntax_error", db:query "TABLE a")
end)

t.test("a CR in a value stays, unless every line ends so", function()
  local db = new_database()
  t.ok(db:script "CREATE TABLE a (s text);\nINSERT INTO a VALUES ('1\r\n');\n")
  t.ok(db:script "INSERT INTO a VALUES ('2\r\n')")
  t.ok(db:script "INSERT INTO a\r\nVALUES ('3\r\n')")
  t.equal(t.ok(db:query("TABLE a", nil, { positional = true })), { { "1\r\n" }, { "2\r\n" }, { "3\n" } })
end)

t.test("the settings of a newer pg_dump load on this server", function(db)
  t.ok(db:script "SET lock_timeout = 0;\nSET transaction_timeout = 0;\nSET row_security = off;")
end)

t.each_mode("a timeout in the middle of the rows stores nothing, and frees the connection", function()
  local db = new_database { pool_size = 1 }
  t.ok(db:script [[
    CREATE TABLE a (s text);
    CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(0.05); RETURN NEW; END';
    CREATE TRIGGER slow BEFORE INSERT ON a FOR EACH ROW EXECUTE FUNCTION dawdle()]])
  local rows = (("x"):rep(20000) .. "\n"):rep(1000)
  local script = "SET statement_timeout = 0; COPY a FROM stdin;\n" .. rows .. "\\.\n"
  t.fails("timeout", db:script(script, { timeout_ms = 400 }))
  t.equal(t.ok(db:query_one "SELECT count(*) FROM a").count, 0)
end)
