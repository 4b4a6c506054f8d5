-- What the suites about tenants have in common.
local faults = require "faults.kit"
local sharing = require "sharing.kit"
local t = require "support"

local kit = { pool = sharing.pool }

-- Whom a statement runs as, such as "player/7".
kit.WHO = "concat_ws('/', current_user, nullif(current_setting('app.tenant', true), ''))"
kit.ASK = "SELECT " .. kit.WHO .. " AS who"
kit.VISIT = "INSERT INTO visits (id) VALUES (?)"

t.sql(([[
  CREATE ROLE player; CREATE ROLE auditor; CREATE ROLE app LOGIN IN ROLE player;
  CREATE TABLE mail (id int PRIMARY KEY, tenant int DEFAULT nullif(current_setting('app.tenant', true), '')::int,
    body text);
  INSERT INTO mail SELECT g, g %% 4, 'for ' || g %% 4 FROM generate_series(1, 40) g;
  ALTER TABLE mail ENABLE ROW LEVEL SECURITY;
  CREATE POLICY own ON mail USING (tenant = nullif(current_setting('app.tenant', true), '')::int);
  CREATE TABLE visits (id int PRIMARY KEY, who text DEFAULT %s);
  CREATE PROCEDURE visit_twice(first int) LANGUAGE plpgsql AS $$ BEGIN
    INSERT INTO visits (id) VALUES (first); COMMIT; INSERT INTO visits (id) VALUES (first + 1); END $$;
  GRANT ALL ON mail, visits TO PUBLIC]]):format(kit.WHO))

t.before_each(function()
  t.sql "TRUNCATE visits"
end)

function kit.as(tenant)
  return { role = "player", ["app.tenant"] = tenant }
end

function kit.who(on, options)
  return t.ok(on:query_one(kit.ASK, nil, options)).who
end

-- Who has written to visits, by psql's word.
function kit.visitors()
  return t.sql "SELECT string_agg(DISTINCT who, ' ' ORDER BY who) FROM visits"
end

-- Other clients of this pooler get its one server connection too.
function kit.bounced(config)
  config = config or {}
  config.port = faults.bouncer { "pool_mode = transaction", "default_pool_size = " .. (config.pool_size or 1) }.port
  return kit.pool(config)
end

return kit
