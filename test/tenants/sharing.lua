-- Calls with settings still travel together, and none is affected by its company.
local kit = require "tenants.kit"
local sharing = require "sharing.kit"
local t = require "support"

local READ = "SELECT body FROM mail WHERE id = ?"

local function views_of(db, count)
  local views = {}
  for i = 1, count do
    views[i] = db:with { settings = kit.as(i % count) }
  end
  return views
end

-- Runs 64 callers until the statistic grows by that much in one round.
local function until_grown(db, statistic, growth, work)
  t.eventually(function()
    local before = db:stats()[statistic]
    t.together(64, work)
    return db:stats()[statistic] - before >= growth
  end, 60000)
end

t.test("the reads of 4 tenants are merged, and each sees its own rows alone", function()
  local db = kit.pool { pool_size = 1 }
  local views = views_of(db, 4)
  until_grown(db, "merged_total", 48, function(i)
    local tenant, id = i % 4, math.random(40)
    t.equal(t.ok(views[(i - 1) % 4 + 1]:query(READ, { id })),
      { id % 4 == tenant and { body = "for " .. tenant } or nil })
  end)
end)

t.test("identical reads of different tenants do not share a run", function()
  local db = kit.pool { pool_size = 1 }
  local views = views_of(db, 4)
  for _ = 1, 10 do
    t.together(64, function(i)
      t.equal(t.ok(views[(i - 1) % 4 + 1]:query "SELECT DISTINCT tenant FROM mail"), { { tenant = i % 4 } })
    end)
  end
end)

t.test("the reads of 64 tenants share round trips", function()
  local proxy = t.proxy()
  local db = kit.pool { url = proxy.url, pool_size = 1 }
  local views = views_of(db, 64)
  t.eventually(function()
    proxy:clear()
    t.together(64, function(i) t.equal(kit.who(views[i]), "player/" .. i % 64) end)
    return proxy:stats().syncs <= 16
  end, 60000)
end)

t.test("the writes of 64 tenants share a commit, each as its own tenant", function()
  local db, id = kit.pool { pool_size = 1, group_commit = true }, 0
  local views = views_of(db, 64)
  until_grown(db, "group_commit_total", 48, function(i)
    id = id + 1
    t.ok(views[i]:execute(kit.VISIT, { id * 100 + i % 64 }))
  end)
  t.equal(t.sql "SELECT count(*) FROM visits WHERE who <> 'player/' || id % 100", "0")
  t.equal(t.sql "SELECT count(DISTINCT xmin::text) < count(*) FROM visits", "t")
end)

t.test("a call's synchronous_commit never decides another's commit", function()
  t.sql "CREATE TABLE saves (mode text DEFAULT current_setting('synchronous_commit'), asked text)"
  local db = kit.pool { pool_size = 1, group_commit = true }
  local function save(i)
    local asked = ({ "off", "local" })[i // 4 % 3]
    t.ok(db:execute("INSERT INTO saves (asked) VALUES (?)", { asked or t.ok(db:query_one "SHOW synchronous_commit")
      .synchronous_commit }, { settings = { synchronous_commit = asked, ["app.tenant"] = i } }))
  end
  for _ = 1, 5 do
    until_grown(db, "group_commit_total", 8, save)
  end
  t.equal(t.sql "SELECT count(*) FROM saves WHERE mode <> asked", "0")
  t.equal(t.sql "SELECT max(n) FROM (SELECT count(DISTINCT asked) n FROM saves GROUP BY xmin::text) modes", "1")
end)

t.test("a deferred trigger fires as the tenant whose write it was", function()
  t.sql [[CREATE TABLE orders (id int); GRANT ALL ON orders TO PUBLIC;
    CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$
      BEGIN INSERT INTO visits (id) VALUES (new.id); RETURN NULL; END $$;
    CREATE CONSTRAINT TRIGGER note AFTER INSERT ON orders INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION note()]]
  local views = views_of(kit.pool { pool_size = 1, group_commit = true }, 16)
  for round = 1, 8 do
    t.together(16, function(i) t.ok(views[i]:execute("INSERT INTO orders VALUES (?)", { round * 100 + i % 16 })) end)
  end
  t.equal(t.sql "SELECT count(*) FROM visits WHERE who = 'player/' || id % 100", "128")
end)

t.test("a time zone gives the same text its own meaning", function(db)
  local EPOCH = "SELECT extract(epoch FROM timestamptz '1970-01-02 00:00')::int AS literal, "
    .. "extract(epoch FROM ?::timestamptz)::int AS bound"
  for _ = 1, 8 do
    t.together(24, function(i)
      local hours = i % 3
      local options = { settings = { timezone = "Etc/GMT+" .. hours } }
      local expected = 86400 + 3600 * hours
      t.equal(t.ok(db:query_one(EPOCH, { "1970-01-02 00:00" }, options)), { literal = expected, bound = expected })
    end)
  end
end)

t.test("a call that is run again after a stall keeps its settings", function()
  local db = kit.pool { pool_size = 2 }
  local views, TOUCH = views_of(db, 4), "UPDATE mail SET body = body WHERE id = ? RETURNING " .. kit.WHO .. " AS who"
  -- After a slow run the calls go one by one, and then none is behind the stall.
  t.eventually(function()
    sharing.warm_together(views[1], TOUCH, { 5 })
    local release, before, done = sharing.hold "SELECT FROM mail WHERE id = 1 FOR UPDATE", db:stats().rerun_total, 0
    t.together(9, function(i)
      if i == 9 then
        t.eventually(function() return db:stats().rerun_total > before or done == 7 end)
        return release()
      end
      t.equal(t.ok(views[(i - 1) % 4 + 1]:query_one(TOUCH, { i })).who, "player/" .. i % 4)
      done = done + 1
    end)
    return db:stats().rerun_total > before
  end, 60000)
end)

t.test("a function that sets the role for the session does not pass it on", function()
  t.sql [[CREATE FUNCTION become(name text) RETURNS void LANGUAGE plpgsql AS $$ BEGIN
    EXECUTE format('SET ROLE %I', name); PERFORM set_config('app.tenant', '66', false); END $$]]
  local db = kit.pool { pool_size = 1 }
  for _ = 1, 6 do
    t.ok(db:query("SELECT become('auditor')", nil, { settings = kit.as(1) }))
    t.equal({ kit.who(db), kit.who(db, { settings = { role = "player" } }) }, { "pgev", "player" })
  end
end)

t.test("a call's lock_timeout fails it, and no other", function()
  local db, TOUCH = kit.pool { pool_size = 2 }, "UPDATE mail SET body = body WHERE id = ?"
  sharing.warm_together(db, TOUCH, { 5 })
  local release = sharing.hold "SELECT FROM mail WHERE id = 1 FOR UPDATE"
  local patient = db:execute_async(TOUCH, { 1 })
  for _, ms in ipairs { 10, 200 } do
    local ok, err = db:execute(TOUCH, { 1 }, { settings = { lock_timeout = ms } })
    t.equal({ ok, err.sqlstate }, { false, "55P03" })
  end
  release()
  t.equal(t.ok(patient:await()).affected, 1)
end)

t.test("200 roles, each with a schema of its own, get their own table's type", function()
  t.sql [[DO $$ BEGIN FOR i IN 1..200 LOOP EXECUTE format('CREATE ROLE r%s; CREATE SCHEMA AUTHORIZATION r%1$s;
    CREATE TABLE r%1$s.own AS SELECT %1$s::%s AS v; GRANT ALL ON r%1$s.own TO r%1$s',
    i, CASE i % 2 WHEN 0 THEN 'int' ELSE 'text' END); END LOOP; END $$]]
  local db = kit.pool { pool_size = 2, statement_cache_size = 64 }
  t.together(16, function()
    for _ = 1, 100 do
      local i = math.random(math.random(200))
      local v = i % 2 == 0 and i or tostring(i)
      t.equal(t.ok(db:query("SELECT v FROM own WHERE v = ?", { v }, { settings = { role = "r" .. i } })), { { v = v } })
    end
  end)
  t.between(#db:statements(), 1, 128)
end)

t.test("a policy that changes is obeyed by the next merged read", function()
  local db = kit.pool { pool_size = 1 }
  local view = db:with { settings = kit.as(1) }
  sharing.until_merged(view, READ, function(i) return { i } end)
  t.sql "CREATE POLICY closed ON mail AS RESTRICTIVE USING (id > 20)"
  t.defer(function() t.sql "DROP POLICY closed ON mail" end)
  t.together(40, function(id) t.equal(#t.ok(view:query(READ, { id })), id % 4 == 1 and id > 20 and 1 or 0) end)
end)
