-- Every way to reach the server carries the settings, and leaves none behind.
local kit = require "tenants.kit"
local pg = require "pgev"
local t = require "support"

local ASK, VISIT = kit.ASK, kit.VISIT

local function many_rows(count)
  local rows = {}
  for i = 1, count do
    rows[i] = { id = i }
  end
  return rows
end

local function with(options, more)
  for key, value in pairs(options or {}) do
    more[key] = value
  end
  return more
end

local function visit(on)
  t.ok(on:execute(VISIT, { 1 }))
end

-- Each gives whom it ran as, or leaves that in visits.
local PATHS = {
  query = function(on, options) return t.ok(on:query(ASK, nil, options))[1].who end,
  query_one = kit.who,
  fragment = function(on, options) return t.ok(on:query_one(pg.sql(ASK), nil, options)).who end,
  unprepared = function(on, options) return kit.who(on, with(options, { prepare = false })) end,
  alone = function(on, options) return kit.who(on, with(options, { pipeline = false })) end,
  execute = function(on, options) t.ok(on:execute(VISIT, { 1 }, options)) end,
  grouped = function(on, options) t.ok(on:execute(VISIT, { 1 }, with(options, { group_commit = true }))) end,
  batch = function(on, options) t.ok(on:batch({ { VISIT, { 1 } }, { VISIT, { 2 } } }, options)) end,
  execute_many = function(on, options)
    local list = {}
    for i = 1, 3000 do
      list[i] = { i }
    end
    t.ok(on:execute_many(VISIT, list, options))
  end,
  insert = function(on, options) t.ok(on:insert("visits", many_rows(2), options)) end,
  long_insert = function(on, options) t.ok(on:insert("visits", many_rows(700), options)) end,
  upsert = function(on, options)
    t.ok(on:insert("visits", { { id = 1 }, { id = 1 } }, with(options, { on_conflict = "id", update = { "id" } })))
  end,
  cursor = function(on, options)
    local cursor <close> = t.ok(on:cursor(ASK .. " FROM generate_series(1, 3)", nil, options))
    local first = t.ok(cursor:fetch(1))[1].who
    t.equal(t.ok(cursor:fetch(1))[1].who, first)
    return first
  end,
  query_async = function(on, options) return t.ok(on:query_async(ASK, nil, options):await())[1].who end,
  query_one_async = function(on, options) return t.ok(on:query_one_async(ASK, nil, options):await()).who end,
  execute_async = function(on, options) t.ok(on:execute_async(VISIT, { 1 }, options):await()) end,
  batch_async = function(on, options) t.ok(on:batch_async({ { VISIT, { 1 } } }, options):await()) end,
  insert_async = function(on, options) t.ok(on:insert_async("visits", many_rows(700), options):await()) end,
  async = function(on, options) return t.ok(on:async(kit.who, on, options):await()) end,
}

-- On a lease these take no settings of their own.
local WHOLE_PATHS = {
  script = function(on, options) t.ok(on:script("SELECT 1; INSERT INTO visits (id) VALUES (1)", options)) end,
  copy_rows = function(on, options) t.ok(on:copy_rows("visits", { "id" }, { { 1 } }, options)) end,
  copy_from = function(on, options)
    t.ok(on:copy_from("COPY visits (id) FROM STDIN", ("1\n2\n"):gmatch "%d\n", options))
  end,
  copy_to = function(on, options)
    local text = ""
    t.ok(on:copy_to("COPY (" .. ASK .. ") TO STDOUT", function(chunk) text = text .. chunk end, options))
    return text:match "[^\n]*"
  end,
}

local POOL_PATHS = {
  ["do"] = function(on, options)
    t.ok(on:execute("DO $$ BEGIN INSERT INTO visits VALUES (1); END $$", nil, options))
  end,
  script_that_commits = function(on, options)
    t.ok(on:script("BEGIN; INSERT INTO visits VALUES (1); COMMIT; INSERT INTO visits VALUES (2)", options))
  end,
  transaction = function(on, options) t.ok(on:transaction(visit, options)) end,
  transaction_async = function(on, options) t.ok(on:transaction_async(visit, options):await()) end,
  begin = function(on, options)
    local tx <close> = t.ok(on:begin(options))
    visit(tx)
    t.ok(tx:commit())
  end,
  savepoint = function(on, options)
    t.ok(on:transaction(function(tx)
      t.fails("db_query_failed", tx:transaction(function(inner) inner:query "SELECT 1 / 0" end))
      t.ok(tx:transaction(visit))
    end, options))
  end,
  second_attempt = function(on, options)
    local tries = 0
    t.ok(on:transaction(function(tx)
      tries = tries + 1
      tx:execute(tries == 1 and "DO $$ BEGIN RAISE serialization_failure; END $$" or "INSERT INTO visits VALUES (1)")
    end, with(options, { attempts = 2, order_key = 1, isolation = "serializable" })))
  end,
}

local DIRECT_PATHS = {
  call = function(on, options) t.ok(on:execute("CALL visit_twice(1)", nil, options)) end,
  connection = function(on, options) t.ok(on:connection(visit, options)) end,
  connection_after_a_reset = function(on, options)
    t.ok(on:connection(function(conn)
      t.ok(conn:execute "DISCARD ALL")
      t.ok(conn:transaction(visit))
    end, options))
  end,
}

-- Often enough for the statements to be classed and prepared. run(path, tenant) takes the path as that tenant.
local function check(db, groups, run)
  local failures = {}
  for _, paths in ipairs(groups) do
    for name, path in pairs(paths) do
      local ok, why = pcall(function()
        for tenant = 1, 5 do
          t.ok(db:execute "DELETE FROM visits")
          local who = run(path, tenant)
            or t.ok(db:query_one "SELECT string_agg(DISTINCT who, ' ') AS who FROM visits").who
          t.equal({ who, kit.who(db) }, { "player/" .. tenant, "pgev" })
        end
      end)
      failures[#failures + 1] = not ok and name .. ": " .. tostring(why) or nil
    end
  end
  assert(not failures[1], table.concat(failures, "\n"))
end

local function check_pool(db, ...)
  local groups = { PATHS, WHOLE_PATHS, POOL_PATHS, ... }
  check(db, groups, function(path, tenant) return path(db:with { settings = kit.as(tenant) }) end)
  check(db, groups, function(path, tenant) return path(db, { settings = kit.as(tenant) }) end)
  local other = db:with { settings = kit.as(99) }
  check(db, groups, function(path, tenant) return path(other, { settings = { ["app.tenant"] = tenant } }) end)
end

t.each_mode("each call of a pool has a view's settings, its own, or both", function()
  check_pool(kit.pool { pool_size = 1 }, DIRECT_PATHS)
end)

t.test("so has each behind PgBouncer", function()
  check_pool(kit.bounced())
end)

local function check_lease(db, method)
  check(db, { PATHS, WHOLE_PATHS }, function(path, tenant)
    local view = db:with { settings = kit.as(tenant) }
    return (t.ok(view[method](view, path)))
  end)
  for outer, settings in pairs { ["auditor/99"] = { role = "auditor", ["app.tenant"] = 99 }, pgev = {} } do
    check(db, { PATHS }, function(path, tenant)
      return (t.ok(db[method](db, function(lease)
        local who = path(lease, { settings = kit.as(tenant) })
        t.equal(kit.who(lease), outer)
        return who
      end, { settings = settings })))
    end)
  end
end

for _, method in ipairs { "transaction", "connection" } do
  t.test(("each call of a %s has its settings, or its own for that call alone"):format(method), function()
    check_lease(kit.pool { pool_size = 1 }, method)
  end)
end

t.test("so has each of a transaction behind PgBouncer", function()
  check_lease(kit.bounced(), "transaction")
end)

t.test("a transaction on a connection lays its settings over the connection's", function(db)
  t.ok(db:connection(function(conn)
    t.equal(t.ok(conn:transaction(kit.who, { settings = { ["app.tenant"] = 2 } })), "player/2")
    t.equal(kit.who(conn), "player/1")
  end, { settings = kit.as(1) }))
end)

t.test("a call's settings are put back after it fails in a savepoint, and do not undo SET LOCAL", function(db)
  t.ok(db:transaction(function(tx)
    t.ok(tx:execute "SET LOCAL app.tenant = 5")
    t.equal(kit.who(tx, { settings = { ["app.tenant"] = 6 } }), "player/6")
    t.fails("db_query_failed", tx:transaction(function(inner)
      inner:query("SELECT 1 / 0", nil, { settings = { role = "auditor", ["app.tenant"] = 7 } })
    end))
    t.equal(kit.who(tx), "player/5")
  end, { settings = kit.as(1) }))
end)

t.test("a call's settings hold where they are its holder's too, and SQL has changed those", function(db)
  local own = { settings = { ["app.tenant"] = 1 } }
  local function override(on, set)
    t.ok(on:execute(set .. " app.tenant = 5"))
    t.ok(on:execute(set .. " ROLE auditor"))
    t.equal({ kit.who(on, own), kit.who(on) }, { "auditor/1", "auditor/5" })
  end
  t.ok(db:transaction(function(tx) override(tx, "SET LOCAL") end, { settings = kit.as(1) }))
  t.ok(db:connection(function(conn)
    override(conn, "SET")
    t.equal(t.ok(conn:transaction(kit.who, own)), "auditor/1")
  end, { settings = kit.as(1) }))
end)

t.test("futures of a transaction that are sent together each have their own", function(db)
  t.warm(db.query, db, ASK)
  t.ok(db:transaction(function(tx)
    local futures = {}
    for i = 1, 12 do
      futures[i] = tx:query_one_async(ASK, nil, i % 3 == 0 and { settings = { ["app.tenant"] = i } } or nil)
    end
    for i, future in ipairs(futures) do
      t.equal(t.ok(future:await()).who, "player/" .. (i % 3 == 0 and i or 1))
    end
  end, { settings = kit.as(1) }))
end)

t.test("settings lie over the pool's, which come back", function()
  for _, open in ipairs { kit.pool, kit.bounced } do
    local db = open { pool_size = 1, group_commit = true, settings = { role = "auditor", ["app.tenant"] = 0 } }
    for round = 0, 7 do
      t.together(12, function(i)
        local settings = ({ { ["app.tenant"] = i }, kit.as(i) })[i % 3]
        local expected = ({ "auditor/" .. i, "player/" .. i })[i % 3] or "auditor/0"
        t.equal(kit.who(db, { settings = settings }), expected)
        local row = t.ok(db:query_one(VISIT .. " RETURNING who", { round * 12 + i }, { settings = settings }))
        t.equal(row.who, expected)
      end)
    end
    t.sql "TRUNCATE visits"
  end
end)

t.test("a view's role is the one that VACUUM runs as", function()
  local warnings = {}
  local db = kit.pool { pool_size = 1, on_notice = function(notice) table.insert(warnings, notice.message) end }
  t.ok(db:with { settings = kit.as(1) }:execute "VACUUM pg_am")
  t.ok(db:execute "VACUUM pg_am")
  t.eventually(function() return warnings[1] end)
  t.contains(warnings[1], "skipping")
  t.equal(#warnings, 1)
end)

t.test("row security holds for reads, writes and COPY TO, and refuses COPY FROM", function(db)
  local view, lines = db:with { settings = kit.as(1) }, ""
  t.equal(t.ok(view:query "SELECT DISTINCT body FROM mail"), { { body = "for 1" } })
  t.equal(t.ok(view:execute "UPDATE mail SET body = body").affected, 10)
  t.equal(t.fails("syntax_error", view:insert("mail", { { id = 50, tenant = 2 } })).sqlstate, "42501")
  t.equal(t.ok(view:copy_to("COPY mail (tenant) TO STDOUT", function(chunk) lines = lines .. chunk end)).affected, 10)
  t.equal(lines, ("1\n"):rep(10))
  t.equal(t.fails("db_query_failed", view:copy_rows("mail", { "id" }, { { 50 } })).sqlstate, "0A000")
end)

t.test("on a connection, a call's settings are put back inside a transaction that SQL began", function(db)
  t.ok(db:connection(function(conn)
    t.ok(conn:execute "BEGIN")
    t.equal({ kit.who(conn, { settings = { ["app.tenant"] = 2 } }), kit.who(conn) }, { "player/2", "player/1" })
    t.ok(conn:execute "ROLLBACK")
    t.equal(kit.who(conn), "player/1")
  end, { settings = kit.as(1) }))
end)

t.test("RESET ALL in a transaction leaves its settings in force", function(db)
  t.ok(db:transaction(function(tx)
    t.ok(tx:execute "RESET ALL")
    t.equal(kit.who(tx), "player/1")
  end, { settings = kit.as(1) }))
end)

t.test("session_authorization can be set, and ends with its call", function()
  for _, open in ipairs { kit.pool, kit.bounced } do
    local db, options = open { pool_size = 1 }, { settings = { session_authorization = "app", role = "player" } }
    for _ = 1, 5 do
      t.together(6, function(i)
        t.equal(kit.who(db, i % 2 == 0 and options or nil), i % 2 == 0 and "player" or "pgev")
      end)
    end
    t.ok(db:script("SELECT 1", options))
    t.equal(t.ok(db:query_one "SELECT session_user::text, current_user::text"),
      { session_user = "pgev", current_user = "pgev" })
  end
end)
