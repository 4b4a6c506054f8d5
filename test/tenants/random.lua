-- Seeded: under any company and any fault, no call runs under another's settings, or with another
-- search path's types or class. The argument is how many calls each caller makes.
local faults = require "faults.kit"
local kit = require "tenants.kit"
local pg = require "pgev"
local t = require "support"

local CALLS, CALLERS, TENANTS = tonumber((...)), 48, 1000

local SEEN = "concat_ws('/', current_user, nullif(current_setting('app.tenant', true), ''), "
  .. "nullif(current_setting('app.uid', true), ''), current_schema, nullif(current_setting('work_mem'), '4MB'))"

-- In each schema, `things` has another type, and `peek` another class: in realm_b it writes.
t.sql(([[
  CREATE SCHEMA realm_a; CREATE SCHEMA realm_b;
  CREATE TABLE things AS SELECT g AS id, g::int8 AS v FROM generate_series(1, 40) g;
  CREATE TABLE realm_a.things AS SELECT g AS id, g::text AS v FROM generate_series(1, 40) g;
  CREATE TABLE realm_b.things AS SELECT g AS id, g + 0.5::float8 AS v FROM generate_series(1, 40) g;
  CREATE TABLE ledger (id int PRIMARY KEY CHECK (id > 0), meant text, seen text DEFAULT %s);
  CREATE TABLE hot AS SELECT 0 AS n;
  CREATE FUNCTION peek(int, text) RETURNS text STABLE LANGUAGE sql AS 'SELECT ''public''';
  CREATE FUNCTION realm_a.peek(int, text) RETURNS text STABLE LANGUAGE sql AS 'SELECT ''realm_a''';
  CREATE FUNCTION realm_b.peek(int, text) RETURNS text LANGUAGE sql AS
    'INSERT INTO public.ledger VALUES ($1, $2) RETURNING ''realm_b''';
  GRANT USAGE ON SCHEMA realm_a, realm_b TO PUBLIC;
  GRANT ALL ON ALL TABLES IN SCHEMA public, realm_a, realm_b TO PUBLIC]]):format(SEEN))

local ASK, WRITE = "SELECT " .. SEEN .. " AS seen", "INSERT INTO public.ledger VALUES (?, ?)"

local function pick(...)
  return (select(math.random(select("#", ...)), ...))
end

-- Most are alike, so that they share. A fifth set nothing.
local function new_identity()
  if math.random(5) == 1 then
    return { settings = {}, schema = "public", seen = "pgev/public" }
  end
  local tenant = pick(math.random(0, 3), math.random(0, 3), math.random(TENANTS), nil)
  local role, schema = pick("player", "player", "auditor", nil), pick("realm_a", "realm_b", nil, nil)
  local uid, memory = pick(math.random(9), nil, nil, nil), math.random(12) == 1 and "5MB" or nil
  local parts = { role or "pgev" }
  parts[#parts + 1] = tenant
  parts[#parts + 1] = uid
  parts[#parts + 1] = schema or "public"
  parts[#parts + 1] = memory
  return {
    settings = { role = role, search_path = schema, work_mem = memory, ["app.tenant"] = tenant, ["app.uid"] = uid },
    schema = schema or "public",
    seen = table.concat(parts, "/"),
  }
end

-- Spreads the settings over a view, a narrowed view and the call.
local function spread(db, settings)
  local layers = { {}, {}, {} }
  for _, name in ipairs { "role", "search_path", "work_mem", "app.tenant", "app.uid" } do
    layers[math.random(3)][name] = settings[name]
  end
  for i = 1, 2 do
    db = next(layers[i]) and db:with { settings = layers[i] } or db
  end
  return db, { settings = layers[3] }
end

local run -- the state of the current test

local INTERRUPTIONS = { timeout = true, connection_lost = true, pool_exhausted = true, cancelled = true }

-- Gives the result of a call that no fault has met.
local function result(ok, value)
  -- A backend may be ended while it is still connecting, which a waiting call is then told.
  if not ok and not INTERRUPTIONS[value.code] and value.sqlstate ~= "57P01" then
    error(value, 2)
  end
  run.answered = run.answered + (ok and 1 or 0)
  return ok and value
end

local function expect(want, ...)
  local got = result(...)
  if got ~= false then
    t.equal(got, want)
  end
end

-- send(id) writes that row of the ledger.
local function write(send)
  local id = #run.outcomes + 1
  run.outcomes[id] = "maybe"
  local ok, value = send(id)
  run.outcomes[id] = faults.outcome(ok, value)
  return result(ok, value)
end

local function fails(sqlstate, ok, err)
  assert(not ok, "it did not fail")
  return err.sqlstate == sqlstate or result(ok, err)
end

-- Each is a weight and a function of the handle, the options and the identity.
local ACTIONS = {
  { 6, function(on, options, me) expect({ seen = me.seen }, on:query_one(ASK, nil, options)) end },
  { 10, function(on, options, me)
    local id = math.random(40)
    local v = ({ public = id, realm_a = tostring(id), realm_b = id + 0.5 })[me.schema]
    expect({ seen = me.seen, v = v }, on:query_one(ASK .. ", v FROM things WHERE v = ?", { v }, options))
  end },
  { 6, function(on, options, me)
    local id, tenant = math.random(40), me.settings["app.tenant"]
    local is_visible = not me.settings.role or id % 4 == tenant
    expect({ is_visible and { id = id } or nil }, on:query("SELECT id FROM public.mail WHERE id = ?", { id }, options))
  end },
  { 4, function(on, options, me)
    local function peek(id)
      return on:query_one("SELECT peek(?, ?)", { id, me.seen }, options)
    end
    local row = me.schema == "realm_b" and write(peek) or me.schema ~= "realm_b" and result(peek(0))
    assert(not row or row.peek == me.schema)
  end },
  { 14, function(on, options, me)
    options.group_commit = math.random(4) > 1
    write(function(id) return on:execute(WRITE, { id, me.seen }, options) end)
  end },
  { 2, function(on, options, me)
    write(function(id) return on:batch({ { ASK }, { WRITE, { id, me.seen } } }, options) end)
  end },
  { 1, function(on, options, me)
    write(function(id)
      return on:script(("SELECT 1; INSERT INTO public.ledger VALUES (%d, '%s')"):format(id, me.seen), options)
    end)
  end },
  { 1, function(on, options, me)
    write(function(id) return on:copy_rows({ "public", "ledger" }, { "id", "meant" }, { { id, me.seen } }, options) end)
  end },
  { 2, function(on, options, me)
    local guest = {
      ["app.tenant"] = 5000, ["app.uid"] = 0, role = "auditor", search_path = "realm_a", work_mem = "6MB",
    }
    write(function(id)
      return on:transaction(function(tx)
        local ok, row = tx:query_one(ASK, nil, { settings = guest })
        assert(not ok or row.seen == "auditor/5000/0/realm_a/6MB")
        tx:execute(WRITE, { id, me.seen })
      end, options)
    end)
  end },
  { 1, function(on, options) fails("23514", on:execute(WRITE, { 0, "" }, options)) end },
  { 1, function(on, options) fails("22012", on:query("SELECT 1 / (id - ?) FROM things", { 7 }, options)) end },
  { 1, function(on, options)
    local name, sqlstate =
      table.unpack(pick({ "role", "22023" }, { "no_such_setting", "42704" }, { "app.a b", "42602" }))
    options.settings[name] = "nobody_at_all"
    fails(sqlstate, on:query(pick(ASK, pg.sql(WRITE, { 1 << 30, "" })), nil, options))
  end },
  { 1, function(on, options, me)
    options.timeout_ms = pick(5, 30, nil)
    local sql = "UPDATE public.hot SET n = n + 1 RETURNING " .. SEEN .. " AS seen"
    expect({ seen = me.seen }, on:query_one(sql, nil, options))
  end },
  { 1, function(on, options, me)
    options.timeout_ms = 10
    expect({ seen = me.seen }, on:query_one(ASK .. " FROM pg_sleep(?)", { pick(0, 0, 0.03) }, options))
  end },
  { 1, function(on, options, me)
    local future = on:query_one_async(ASK, nil, options)
    pg.sleep(math.random(0, 2))
    future:cancel()
    expect({ seen = me.seen }, future:await())
  end },
}

local WEIGHTED = {}
for _, action in ipairs(ACTIONS) do
  for _ = 1, action[1] do
    WEIGHTED[#WEIGHTED + 1] = action[2]
  end
end

-- Holds a row that some callers want, ends a backend now and then, and makes statements stale.
local function disturb(kills)
  local other = kit.pool { application_name = "bystander" }
  while run.callers > 0 do
    t.ok(other:script "UPDATE hot SET n = 0; SELECT pg_sleep(0.08)")
    pg.sleep(math.random(100))
    t.ok(other:execute(pick("ANALYZE realm_a.things", "ANALYZE mail", not kills and "SELECT" or [[
      SELECT pg_terminate_backend(pid) FROM (SELECT pid FROM pg_stat_activity WHERE backend_type = 'client backend'
        AND application_name NOT IN ('bystander', 'psql') LIMIT 1) victim]])))
  end
end

local function play(db, kills)
  t.sql "TRUNCATE ledger"
  run = { outcomes = {}, answered = 0, callers = CALLERS }
  local function has_shared()
    local stats = db:stats()
    return stats.group_commit_total > 0 and stats.merged_total > 0 and stats.timeout_total > 0
  end
  t.together(CALLERS + 1, function(caller)
    if caller > CALLERS then
      return disturb(kills)
    end
    local made = 0
    while made < CALLS or not has_shared() do
      made = made + 1
      assert(made < 20 * CALLS, "no read was merged, no commit shared or no call timed out")
      local me = new_identity()
      local on, options = spread(db, me.settings)
      WEIGHTED[math.random(#WEIGHTED)](on, options, me)
    end
    run.callers = run.callers - 1
  end)
  t.settle(db)
  t.equal(t.sql "SELECT meant, seen FROM ledger WHERE meant <> seen OR id = 1 << 30 LIMIT 3", "")
  faults.audit(t.server, "ledger", run.outcomes)
  t.between(run.answered, CALLERS * CALLS // 2, math.huge, "the calls that were answered")
end

t.test("no call runs under another's settings", function()
  play(kit.pool { pool_size = 3, group_commit = true }, true)
end)

t.test("nor with a cache that is too small for every search path", function()
  play(kit.pool { pool_size = 2, group_commit = true, statement_cache_size = 24 }, true)
end)

t.test("nor behind PgBouncer, whose other clients see none of them", function()
  local port = faults.bouncer { "pool_mode = transaction", "default_pool_size = 3" }.port
  play(kit.pool { port = port, pool_size = 4, group_commit = true })
  local stranger = kit.pool { port = port, pool_size = 3 }
  t.together(3, function()
    t.equal(t.ok(stranger:query_one(ASK .. " FROM pg_sleep(0.1)")), { seen = "pgev/public" })
  end)
end)
