-- No call's result depends on its company. Each round builds a random schema twice, and makes the same
-- calls in both: together, with stalls, and one by one with pipeline = false.
--
-- The arguments are the state of the catalog walk, and the number of rounds. When it is "lying" (see liar.c), results
-- and tables must still be the same. When it is "off", everything must.
local kit = require "sharing.kit"
local t = require "support"

local WALK, ROUNDS = ..., tonumber((select(2, ...)))
local CALLERS, CALLS_EACH = 12, 20
local random = math.random

t.sql "CREATE EXTENSION dblink"

local function pick(list)
  return list[random(#list)]
end

-- What a function may do with its argument n. @ is the schema. A few values of n stall.
local STALL = "PERFORM pg_sleep(0.06) WHERE n % 37 = 0;"
local WRITES = {
  "",
  STALL,
  "INSERT INTO @.journal VALUES (n);" .. STALL,
  "BEGIN INSERT INTO @.journal VALUES (n); EXCEPTION WHEN OTHERS THEN NULL; END;",
  "BEGIN INSERT INTO @.journal VALUES (n);" .. STALL .. " EXCEPTION WHEN OTHERS THEN RETURN -1; END;",
  "INSERT INTO @.journal SELECT n WHERE n % 23 = 0;",
  "EXECUTE 'INSERT INTO @.journal VALUES ($1)' USING n;",
  "IF n % 5 = 0 THEN RAISE 'refused %', n; END IF;",
}
-- No transaction id shows these, so only the walk, or its absence, keeps them safe.
local OTHER_EFFECTS = {
  "PERFORM pg_notify('@', n::text);" .. STALL,
  "PERFORM set_config('app.who', n::text, true);",
  "BEGIN " .. STALL .. " EXCEPTION WHEN query_canceled THEN RETURN -1; END;",
  "PERFORM set_config('TimeZone', 'Asia/Tokyo', true);",
  "PERFORM public.dblink_exec('URL', 'INSERT INTO @.remote VALUES (' || n || ')');" .. STALL,
  "PERFORM set_config('app.who', n::text, false);",
  "EXECUTE 'SET ROLE deputy';",
  "PERFORM pg_advisory_lock_shared(7);" .. STALL,
  "CREATE TEMP TABLE IF NOT EXISTS scratch ();",
}

local function random_effect()
  return pick((WALK == "lying" or random(2) == 1) and WRITES or OTHER_EFFECTS)
end

local function trigger(table, event)
  return [[CREATE FUNCTION fire#() RETURNS trigger LANGUAGE plpgsql AS
    $$ BEGIN PERFORM F(coalesce(NEW.id, OLD.id)); RETURN NEW; END $$;]]
    .. ("CREATE TRIGGER fire AFTER %s ON %s FOR EACH ROW EXECUTE FUNCTION fire#();"):format(event, table)
end

local FILLED = "CREATE TABLE t# AS SELECT generate_series(1, 1000) AS id; ALTER TABLE t# ADD PRIMARY KEY (id);"
local INSERT = "INSERT INTO t# (id) VALUES (?) RETURNING *"

-- Each hides the function F somewhere: its DDL, and the statement that reaches it. # is its number.
local HIDING_PLACES = {
  { "", "SELECT F(?) AS v" },
  { "CREATE FUNCTION lower(int) RETURNS int RETURN F($1);", "SELECT lower(?::int) AS v", once = true },
  { [[CREATE FUNCTION op#(int, text) RETURNS int RETURN F($1);
      CREATE OPERATOR * (FUNCTION = op#, LEFTARG = int, RIGHTARG = text);]],
        "SELECT ?::int * 'x'::text AS v", once = true },
  { FILLED .. "CREATE FUNCTION worth#(t#) RETURNS int RETURN F(($1).id);", "SELECT r.worth# FROM t# r WHERE id = ?" },
  { FILLED .. "CREATE FUNCTION cast#(t#) RETURNS int8 RETURN F(($1).id); CREATE CAST (t# AS int8) WITH FUNCTION cast#;",
    "SELECT r::int8 AS v FROM t# r WHERE id = ?" },
  { "CREATE DOMAIN d# AS int CHECK (F(VALUE) >= 0);", "SELECT ?::int::d# AS v" },
  { FILLED .. "CREATE VIEW v# AS SELECT id, (SELECT F(id)) AS v FROM t#;", "SELECT v FROM v# WHERE id = ?" },
  { [[CREATE TABLE t# (id int); ALTER TABLE t# ENABLE ROW LEVEL SECURITY;
      CREATE POLICY p ON t# USING (true) WITH CHECK (F(id) >= 0);]], INSERT },
  { "CREATE TABLE t# (id int); CREATE RULE r AS ON INSERT TO t# DO ALSO INSERT INTO journal VALUES (-F(NEW.id));",
    INSERT },
  { "CREATE TABLE t# (id int CHECK (F(id) >= 0));", INSERT },
  { "CREATE TABLE t# (id int);" .. trigger("t#", "INSERT"), INSERT },
  { FILLED .. "CREATE TABLE c# AS TABLE t#; ALTER TABLE c# ADD FOREIGN KEY (id) REFERENCES t# ON DELETE CASCADE;"
    .. trigger("c#", "DELETE"), "DELETE FROM t# WHERE id = ?" },
  { "CREATE TABLE t# (id int) PARTITION BY RANGE (id); CREATE TABLE p# PARTITION OF t# DEFAULT;"
    .. trigger("p#", "INSERT"),
    INSERT },
  { "CREATE TABLE t# (id int);" .. trigger("t#", "INSERT"):gsub("TRIGGER fire", "CONSTRAINT %0")
    :gsub("FOR EACH", "INITIALLY DEFERRED %0"), INSERT },
}

local WITNESS = [[SELECT nullif(current_setting('app.who', true), '') AS who, current_user::text AS role,
  '2030-01-01Z'::timestamptz::text AS time FROM public.bystanders WHERE id = 1 + ? % 50]]
local LEFTOVERS = [[SELECT to_regclass('pg_temp.scratch')::text AS temporary, count(*) AS locks FROM pg_locks
  WHERE pid = pg_backend_pid() AND (locktype, classid, objid) = ('advisory', 0, 7) AND ? > 0]]

local function random_schema()
  local ddl = { "CREATE TABLE journal (n int); CREATE TABLE remote (n int);" }
  local statements, used = { WITNESS, LEFTOVERS }, {}
  for i = 1, 4 do
    local callee = i > 1 and random(2) == 1 and ("PERFORM f%d(n + 1);"):format(random(i - 1)) or ""
    ddl[#ddl + 1] = ("CREATE FUNCTION f%d(n int) RETURNS int LANGUAGE plpgsql AS $$ BEGIN %s %s RETURN n; END $$;")
      :format(i, random_effect(), callee)
  end
  for i = 1, 4 do
    local place = pick(HIDING_PLACES)
    if not (place.once and used[place]) then
      used[place] = true
      local names = { ["F("] = ("f%d("):format(random(4)), ["#"] = i }
      local function fill(text)
        return (text:gsub("#", names):gsub("%f[%w]F%(", names))
      end
      ddl[#ddl + 1], statements[#statements + 1] = fill(place[1]), fill(place[2])
    end
  end
  return table.concat(ddl, "\n"), statements
end

local function contents(schema)
  local query = "SELECT format('SELECT %%L, count(*), sum(hashtext(r::text)) FROM %%s r', relname, oid::regclass)"
    .. " FROM pg_class"
    .. " WHERE relnamespace = '%s'::regnamespace AND relkind = 'r' ORDER BY relname"
  return t.sql((t.sql(query:format(schema)):gsub("\n", " UNION ALL ")))
end

local function notifications(sub, db, schema)
  local payloads = {}
  t.ok(db:notify(schema, "end"))
  repeat
    payloads[#payloads + 1] = t.ok(sub:wait(60000))
  until payloads[#payloads] == "end"
  table.sort(payloads)
  return payloads
end

-- Each call has a number of its own, so the order in which they run changes nothing.
local function outcome(schema, ddl, calls, config)
  t.sql(("CREATE SCHEMA %s; SET search_path = %s; %s GRANT ALL ON SCHEMA %s TO base;"
    .. "GRANT ALL ON ALL TABLES IN SCHEMA %s TO base"):format(schema, schema,
    ddl:gsub("@", schema):gsub("URL", t.server.url), schema, schema))
  config.username, config.settings = "player", { search_path = schema, TimeZone = "UTC" }
  local db, results = kit.pool(config), {}
  local sub <close> = t.ok(db:listen(schema))
  t.together(CALLERS, function(caller)
    for n = (caller - 1) * CALLS_EACH + 1, caller * CALLS_EACH do
      local ok, value = db:query(calls[n], { 2 * n })
      results[n] = { calls[n], ok and value or { sqlstate = value.sqlstate, maybe_applied = value.maybe_applied } }
    end
  end)
  local found = { results = results, notifications = notifications(sub, db, schema), tables = contents(schema) }
  t.ok(db:close())
  return found
end

-- dblink lets only a superuser connect with no password, and policies bind only others.
t.sql [[CREATE ROLE base; CREATE ROLE deputy IN ROLE base; CREATE ROLE player LOGIN IN ROLE deputy;
  GRANT SELECT ON bystanders TO base; ALTER FUNCTION dblink_exec(text, text) SECURITY DEFINER;
  CREATE FUNCTION writes() RETURNS void LANGUAGE sql AS 'DELETE FROM bystanders']]
if WALK == "off" then
  t.sql "REVOKE SELECT ON pg_proc FROM PUBLIC"
end

t.test("the walk is " .. WALK, function()
  local ok, class = kit.pool { username = "player" }:classify "SELECT writes()"
  t.equal(ok and class or class.sqlstate, ({ ["true"] = "plain write", lying = "plain read", off = "42501" })[WALK])
end)

local function check(sql, result)
  if result.sqlstate then
    -- A policy may refuse a row, and a cascade's trigger may not change its role.
    local refused = result.sqlstate == "42501" and not sql:find "^SELECT"
    assert(refused or result.sqlstate == "P0001" or result.sqlstate == "23514", sql .. " gave " .. result.sqlstate)
  elseif sql == WITNESS then
    t.equal(result, { { role = "player", time = "2030-01-01 00:00:00+00" } })
  elseif sql == LEFTOVERS then
    t.equal(result, { { locks = 0 } })
  end
end

t.test("random schemas give the same results, tables, notifications and remote writes in company", function()
  for round = 1, ROUNDS do
    local ddl, statements = random_schema()
    local calls = {}
    for n = 1, CALLERS * CALLS_EACH do
      calls[n] = pick(statements)
    end
    local busy = outcome("busy" .. round, ddl, calls, { group_commit = round % 2 == 0 })
    t.equal(busy, outcome("alone" .. round, ddl, calls, { pipeline = false }), ddl)
    for _, result in ipairs(busy.results) do
      check(table.unpack(result))
    end
  end
end)
