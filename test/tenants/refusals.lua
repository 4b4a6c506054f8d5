-- Settings that are wrong fail their own call alone, and any text stays text.
local kit = require "tenants.kit"
local pg = require "pgev"
local t = require "support"

local POOLS = { directly = kit.pool, ["behind PgBouncer"] = kit.bounced }

local BAD = {
  { { no_such_setting = 1 }, "42704", "no_such_setting" },
  { { ["app.bad name"] = 1 }, "42602", "app.bad name" },
  { { work_mem = "lots" }, "22023", "work_mem" },
  { { role = "nobody_at_all" }, "22023", "nobody_at_all" },
  { { shared_buffers = "1GB" }, "55P02", "shared_buffers" },
}

for way, open in pairs(POOLS) do
  t.test("a bad name, value or role fails that call alone, " .. way, function()
    local db, id = open { pool_size = 1, group_commit = true }, 0
    -- A pause of the machine may cost a connection, so this goes on until 8 rounds in a row have cost none.
    local created, rounds = 1, 0
    t.eventually(function()
      t.together(30, function(i)
        local bad = i % 3 == 0 and BAD[i // 3 % #BAD + 1]
        local options = { settings = bad and bad[1] or i % 3 == 1 and { ["app.tenant"] = i } or nil }
        id = id + 1
        local write = { kit.VISIT .. " RETURNING who", { id } }
        for _, statement in ipairs { { kit.ASK }, write } do
          local ok, result = db:query_one(statement[1], statement[2], options)
          if bad then
            t.equal({ ok, result.sqlstate, result.maybe_applied }, { false, bad[2], false })
            t.contains(result.message, bad[3])
          else
            t.equal(t.ok(ok, result).who, i % 3 == 1 and "pgev/" .. i or "pgev")
          end
        end
      end)
      local stats = db:stats()
      created, rounds = stats.create_total, stats.create_total == created and rounds + 1 or 0
      return rounds >= 8 and stats.group_commit_total > 0
    end, 60000)
    t.equal(t.sql "SELECT count(*) FROM visits", tostring(id // 3 * 2))
  end)

  t.test("each kind of call gives the server's word on a bad role, and does nothing, " .. way, function()
    local db = open { pool_size = 1 }
    local view = db:with { settings = { ["app.tenant"] = 1, role = "nobody_at_all" } }
    local function visit(on)
      return on:execute(kit.VISIT, { 1 })
    end
    for name, outcome in pairs {
      batch = { view:batch { { kit.VISIT, { 1 } }, { kit.VISIT, { 2 } } } },
      script = { view:script "INSERT INTO visits VALUES (1)" },
      block = { view:execute "DO $$ BEGIN INSERT INTO visits VALUES (1); END $$" },
      transaction = { view:transaction(visit) },
      savepoint = { view:transaction(function(tx)
        tx:transaction(visit)
        return visit(tx)
      end) },
      in_transaction = { db:transaction(function(tx)
        tx:execute(kit.VISIT, { 1 }, { settings = { role = "nobody_at_all" } })
      end) },
      connection = open == kit.pool and { view:connection(visit) } or nil,
      cursor = { view:cursor(kit.ASK) },
      copy = { view:copy_rows("visits", { "id" }, { { 1 } }) },
      describe = { view:describe(kit.ASK) },
      classify = { view:classify(kit.ASK) },
      notify = { view:notify "news" },
    } do
      t.equal({ outcome[1], outcome[2].position }, { false }, name)
      t.contains(name .. ": " .. outcome[2], 'role "nobody_at_all" does not exist')
    end
    t.equal({ kit.visitors(), kit.who(db) }, { "", "pgev" })
  end)

  t.test("text that looks like SQL stays text, " .. way, function()
    local db = open { pool_size = 1 }
    for _, text in ipairs {
      "'; DROP TABLE visits; --", "\\'; SELECT 1; --", "$$ $1 ? :a \"", "a\nb, c", "é😀", "DEFAULT",
    } do
      local view = db:with { settings = { ["app.tenant"] = text } }
      t.equal({ kit.who(view), t.ok(view:transaction(kit.who)) }, { "pgev/" .. text, "pgev/" .. text })
      t.ok(view:script "DELETE FROM visits; INSERT INTO visits VALUES (1)")
      t.equal(t.ok(db:query_one "SELECT who FROM visits").who, "pgev/" .. text)
      for _, settings in ipairs { { role = text }, { ["app x" .. text] = 1 } } do
        assert(select(2, db:query(kit.ASK, nil, { settings = settings })).sqlstate ~= "42601")
        t.equal((db:script("DELETE FROM visits", { settings = settings })), false)
      end
      t.equal(t.sql "SELECT count(*) FROM visits", "1")
    end
  end)
end

t.test("the server refuses a role that the user is not a member of", function()
  local db = kit.pool { username = "app" }
  t.equal(kit.who(db, { settings = kit.as(1) }), "player/1")
  t.equal(t.fails("syntax_error", db:ping { settings = { role = "auditor" } }).sqlstate, "42501")
end)

t.test("numbers and booleans are written as the pool's key writes them", function(db)
  for _, value in ipairs { 7, 7.0, 0.1, -1e300, math.mininteger, 2.0 ^ 53, true, false } do
    local settings = { ["app.tenant"] = value }
    t.equal(kit.who(db, { settings = settings }), kit.who(kit.pool { settings = settings }))
  end
  t.equal(kit.who(db, { settings = { ["app.tenant"] = pg.number "18446744073709551616" } }),
    "pgev/18446744073709551616")
end)

t.test("a value that no setting can have is invalid_parameter", function(db)
  for _, value in ipairs { {}, { 1 }, pg.null, print, "a\0b", 0 / 0, pg.sql "1", pg.json(1) } do
    local options = { settings = { ["app.tenant"] = value } }
    t.contains(t.fails("invalid_parameter", db:ping(options)).message, "'app.tenant'")
    t.fails("invalid_parameter", db:with(options):transaction(error))
  end
  t.equal(t.fails("db_query_failed", db:ping { settings = { ["app.tenant"] = "\xff" } }).sqlstate, "22021")
end)

t.test("settings that the driver manages, or that would come too late, raise", function(db)
  for name, advice in pairs {
    statement_timeout = "query_timeout_ms", client_encoding = "UTF8", standard_conforming_strings = '"on"',
    transaction_isolation = "too late", Default_Transaction_Read_Only = "too late", transaction_deferrable = "too late",
  } do
    t.raises(advice, db.ping, db, { settings = { [name] = "off" } })
  end
  t.ok(db:ping { settings = { ["app.transaction_isolation"] = "off" } })
  local options = { settings = { datestyle = "German", bytea_output = "escape" }, prepare = false }
  t.equal(t.ok(db:query_one("SELECT '2001-02-03'::date AS d, '\\x00'::bytea AS b", nil, options)),
    { d = "2001-02-03", b = "\0" })
end)

t.test("settings of a wrong shape raise, and are never passed over", function(db)
  local many = {}
  for i = 1, 64 do
    many["app.n" .. i] = i
  end
  t.equal(t.ok(db:query_one("SELECT current_setting('app.n64') AS n", nil, { settings = many })).n, "64")
  local full = db:with { settings = many }
  t.raises("at most 64 settings", full.ping, full, { settings = kit.as(1) })
  for text, options in pairs {
    ["must be a table"] = { settings = "role=player" },
    ["names as its keys"] = { settings = { "player" } },
    ["twice"] = { settings = { role = "player", ROLE = "auditor" } },
    ["plain table"] = { settings = setmetatable({}, { __index = kit.as(1) }) },
    ["not inherited"] = setmetatable({}, { __index = { settings = kit.as(1) } }),
    ["unknown option 'role'"] = { role = "player" },
  } do
    t.raises(text, db.with, db, options)
    t.raises(text, db.ping, db, options)
    t.raises(text, db.transaction, db, print, options)
    t.raises(text, db.connection, db, print, options)
  end
  t.raises("must be a table", db.with, db)
  t.raises("unknown option 'positional'", db.with, db, { positional = true })
  t.raises("colon", db.with, { settings = kit.as(1) })
  t.fails("invalid_parameter", db:query(kit.ASK, { settings = kit.as(1) }))
end)

t.test("in a transaction, what could not take its settings back raises", function(db)
  local options = { settings = kit.as(2) }
  for _, misuse in ipairs {
    function(tx) tx:transaction(print, options) end,
    function(tx) tx:script("INSERT INTO visits VALUES (1)", options) end,
    function(tx) tx:copy_rows("visits", { "id" }, { { 1 } }, options) end,
    function(tx) tx:execute("CALL visit_twice(1)", nil, options) end,
  } do
    local ok, err = db:transaction(misuse, { settings = kit.as(1) })
    t.equal(ok, false)
    t.contains(err, "to the outermost transaction")
  end
  t.equal(kit.visitors(), "")
end)
