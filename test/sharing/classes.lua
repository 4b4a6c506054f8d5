-- What the catalog says of each statement.
local t = require "support"

t.sql [[
  CREATE EXTENSION dblink; CREATE EXTENSION citext; CREATE EXTENSION postgres_fdw;
  CREATE TABLE players (id serial PRIMARY KEY, age int, nick citext, seen timestamptz DEFAULT now());
  CREATE FUNCTION remote() RETURNS int LANGUAGE sql AS $$ SELECT length(dblink_exec('', '')) $$;
  CREATE FUNCTION gold(int) RETURNS int STABLE RETURN (SELECT age FROM players WHERE id = $1);
  CREATE FUNCTION pay(int) RETURNS void LANGUAGE plpgsql AS $$ BEGIN
    UPDATE players SET age = age + 1 WHERE id = $1; IF NOT found THEN RAISE EXCEPTION 'no'; END IF; END $$;
  CREATE FUNCTION outer_pay(int) RETURNS void LANGUAGE plpgsql AS $$ BEGIN PERFORM "pay"($1); END $$;
  CREATE FUNCTION careful() RETURNS void LANGUAGE plpgsql AS $$ BEGIN NULL; EXCEPTION WHEN OTHERS THEN NULL; END $$;
  CREATE FUNCTION stubborn() RETURNS void LANGUAGE plpgsql AS $$
    BEGIN NULL; EXCEPTION WHEN SQLSTATE '57014' THEN END $$;
  CREATE FUNCTION dynamic() RETURNS void LANGUAGE plpgsql AS $$ BEGIN EXECUTE 'SELECT 1'; END $$;
  CREATE FUNCTION tenant(text) RETURNS text LANGUAGE sql AS $$ SELECT set_config('app.who', $1, true) $$;
  CREATE FUNCTION ping() RETURNS void LANGUAGE plpgsql AS $$ BEGIN NOTIFY news; END $$;
  CREATE FUNCTION even(int) RETURNS bool LANGUAGE plpgsql AS $$ BEGIN RETURN $1 = 0 OR NOT even($1 - 1); END $$;
  CREATE FUNCTION log(int, text) RETURNS int RETURN remote();
  CREATE FUNCTION title(players) RETURNS int RETURN remote();
  CREATE FUNCTION fire() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM remote(); RETURN NEW; END $$;
  CREATE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.seen = now(); RETURN NEW; END $$;
  CREATE TRIGGER touch BEFORE UPDATE ON players FOR EACH ROW EXECUTE FUNCTION touch();
  CREATE VIEW adults AS SELECT id, upper(nick) FROM players WHERE age > 17;
  CREATE VIEW far AS SELECT remote(); CREATE VIEW farther AS TABLE far;
  CREATE MATERIALIZED VIEW kept AS TABLE far WITH NO DATA;
  CREATE TABLE guarded (n int); ALTER TABLE guarded ENABLE ROW LEVEL SECURITY;
  CREATE POLICY p ON guarded USING (remote() > 0);
  CREATE TABLE ruled (n int); CREATE RULE r AS ON DELETE TO ruled DO ALSO SELECT remote();
  CREATE TABLE guilds (id int PRIMARY KEY, motto text);
  CREATE TABLE members (guild int REFERENCES guilds ON DELETE CASCADE);
  CREATE TRIGGER fire AFTER DELETE ON members FOR EACH ROW EXECUTE FUNCTION fire();
  CREATE TABLE owners (id int PRIMARY KEY, n int);
  CREATE TABLE owned (owner int REFERENCES owners DEFERRABLE INITIALLY DEFERRED);
  CREATE TABLE parted (n int) PARTITION BY LIST (n); CREATE TABLE part PARTITION OF parted DEFAULT;
  CREATE TRIGGER fire AFTER INSERT ON part FOR EACH ROW EXECUTE FUNCTION fire();
  CREATE TABLE elder (n int) PARTITION BY LIST (n); CREATE TABLE heir PARTITION OF elder DEFAULT;
  CREATE TRIGGER fire AFTER INSERT ON elder FOR EACH ROW EXECUTE FUNCTION fire();
  CREATE TABLE defaulted (n int DEFAULT remote()); CREATE TABLE checked (n int CHECK (remote() > n));
  CREATE DOMAIN vetted AS int CHECK (remote() > 0); CREATE TABLE typed (n vetted[]);
  CREATE TYPE coin AS ENUM ('gold'); CREATE TABLE purses (c coin);
  CREATE FUNCTION worth(coin) RETURNS int RETURN remote(); CREATE CAST (coin AS int) WITH FUNCTION worth AS IMPLICIT;
  CREATE FUNCTION near(int, int) RETURNS int RETURN remote();
    CREATE OPERATOR <~> (FUNCTION = near, LEFTARG = int, RIGHTARG = int);
  CREATE AGGREGATE gather(int) (SFUNC = near, STYPE = int);
  CREATE SERVER elsewhere FOREIGN DATA WRAPPER postgres_fdw; CREATE FOREIGN TABLE abroad () SERVER elsewhere;
  CREATE SCHEMA hidden; CREATE FUNCTION hidden.lower(int) RETURNS int RETURN remote();
  CREATE FUNCTION pathed() RETURNS int LANGUAGE plpgsql SET search_path = hidden AS $$ BEGIN RETURN lower(1); END $$;
  CREATE FUNCTION copied() RETURNS void LANGUAGE sql AS $$ SELECT 1 AS n INTO TEMP copy $$;
  CREATE VIEW limited AS SELECT current_setting('statement_timeout');
  CREATE FUNCTION limit_now() RETURNS text LANGUAGE plpgsql AS $$
    BEGIN RETURN current_setting('statement_timeout'); END $$;
  CREATE VIEW tenancy AS SELECT current_setting('app.who', true);
  CREATE TYPE card AS ENUM ('ace'); CREATE FUNCTION play(card, int) RETURNS int RETURN remote();
    CREATE OPERATOR ### (FUNCTION = play, LEFTARG = card, RIGHTARG = int);
  -- As with PostGIS and pgvector, this type's index support is in C, and volatile by default.
  CREATE EXTENSION seg; CREATE TABLE spans (id int, span seg); CREATE INDEX ON spans USING gist (span);
  ALTER FUNCTION gseg_consistent VOLATILE;
  CREATE FUNCTION leak() RETURNS void LANGUAGE plpgsql AS $$ BEGIN SET work_mem = '9MB'; END $$]]

local CLASSES = {
  ["plain read"] = {
    "SELECT * FROM players WHERE id = ?", "SELECT p.age, lower(nick) FROM players p WHERE nick = :nick", "TABLE adults",
    "SELECT gold(?)", "SELECT even(4)", "TABLE kept", "TABLE ruled", "TABLE members", "TABLE parted", "TABLE defaulted",
    "SELECT current_setting('app.who', true)", "SELECT 'remote()', 1 AS remote -- far",
    "SELECT now(), current_date, 'now'::timestamptz", "TABLE tenancy", "SELECT id FROM spans WHERE span && ?",
  },
  ["plain write"] = {
    "INSERT INTO players (age) VALUES (?)", "UPDATE players SET age = 1", "SELECT pay(?)", "SELECT outer_pay(1)",
    "WITH d AS (DELETE FROM players RETURNING 1) TABLE d", "INSERT INTO guilds VALUES (1) RETURNING random()",
    "UPDATE guilds SET motto = ? WHERE id = ?", "INSERT INTO members VALUES (1)",
    "UPDATE owners SET n = 1 WHERE id = 1",
    "DELETE FROM parted", "DELETE FROM checked", "INSERT INTO spans VALUES (?, ?)",
  },
  undoable = {
    "SELECT clock_timestamp()", "SELECT random()", "SELECT nextval('players_id_seq')",
    "SELECT txid_current()",
    "SELECT 1 FROM players FOR UPDATE", "SELECT pg_notify('a', 'b')", "SELECT ping()", "SELECT careful()",
    "SELECT pg_advisory_xact_lock(1)", "SELECT tenant('ash')", "UPDATE players SET age = 1 RETURNING careful()",
  },
  opaque = {
    "SELECT remote()", "SELECT stubborn()", "SELECT dynamic()", "SELECT log(1, 'a')", "SELECT p.title FROM players p",
    "TABLE farther", "TABLE guarded", "DELETE FROM ruled", "DELETE FROM guilds", "INSERT INTO owned VALUES (1)",
    "UPDATE owners SET id = 2", "INSERT INTO parted VALUES (1)", "UPDATE parted SET n = 1",
    "INSERT INTO defaulted DEFAULT VALUES", "UPDATE checked SET n = 1", "SELECT 1::vetted",
    "INSERT INTO typed VALUES (?)",
    "SELECT abs(c) FROM purses", "SELECT 1 <~> 2", "SELECT gather(1)", "TABLE abroad", "SELECT hidden.lower(1)",
    "SELECT pathed()", "SELECT leak()", "SELECT setval('players_id_seq', 1)",
    "SELECT set_config('work_mem', '1MB', true)",
    "SELECT current_setting('statement_timeout')", "SELECT table_to_xml('far', true, true, '')",
    'SELECT U&"\\0072emote"()',
    "ANALYZE players", "SELECT copied()", "SELECT 'ace' ### 1", "TABLE limited", "SELECT limit_now()",
    "SELECT setting FROM pg_settings", "INSERT INTO heir VALUES (1)",
  },
}

for class, statements in pairs(CLASSES) do
  t.test("these statements are " .. class, function(db)
    for _, sql in ipairs(statements) do
      local got, reason = t.ok(db:classify(sql))
      t.equal(got, class, ("%s (%s)"):format(sql, reason))
    end
  end)
end

t.each_mode("the reason names the cause, and where it is", function(db)
  t.equal({ db:classify "SELECT dynamic()" }, { true, "opaque", "EXECUTE, in the function dynamic" })
  t.equal({ db:classify "TABLE farther" }, { true, "opaque", "the function dblink_exec" })
  t.equal({ db:classify "INSERT INTO owned VALUES (1)" }, { true, "opaque", "a deferred constraint" })
end)

t.test("classing needs no privilege, and waits for no lock", function(db)
  t.sql "CREATE ROLE nobody_much LOGIN"
  local guest = t.pool { username = "nobody_much" }
  local locker <close> = t.ok(db:begin { idle_ms = 0 })
  t.ok(locker:execute "LOCK players, adults")
  t.equal((t.ok(guest:classify "TABLE adults")), "plain read")
end)

t.test("a statement that reaches too much is opaque", function(db)
  local names = {}
  for i = 1, 5000 do
    names[i] = "1 c" .. i
  end
  local sql = "SELECT WHERE EXISTS (SELECT " .. table.concat(names, ") AND EXISTS (SELECT ") .. ")"
  t.equal({ db:classify(sql) }, { true, "opaque", "it reaches too much to read" })
end)
