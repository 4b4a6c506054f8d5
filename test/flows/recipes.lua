-- The programs in docs/examples/recipes.
local t = require "support"

local FOLDER = t.root .. "/docs/examples/recipes/"
local SCHEMA = t.shell.read(t.root .. "/docs/examples/schema.sql")

t.sql(SCHEMA)

local function migrate(folder)
  local words = { "timeout", "60", t.shell.env "PGEV_LUA", FOLDER .. "migrate.lua", folder }
  for i, word in ipairs(words) do
    words[i] = t.shell.quote(word)
  end
  return table.concat(words, " ")
end

t.main_thread("three processes migrate at once, and each file is applied once", function()
  local folder = t.tmp .. "/it's migrations"
  t.shell.run { "mkdir", folder }
  for name, text in pairs {
    ["001_guilds.sql"] = "\u{FEFF}CREATE TABLE guilds (name text);\r\nSELECT pg_sleep(0.5);\r\n"
      .. "SET search_path = '';\r\n",
    ["002_rows.sql"] = "COPY guilds FROM stdin;\nOwls\nBats\n\\.\n",
    ["003_index.sql"] = "CREATE INDEX CONCURRENTLY guilds_name ON guilds (name);\n",
    ["notes.txt"] = "not SQL",
  } do
    t.shell.write(folder .. "/" .. name, text)
  end
  local command = migrate(folder)
  local output = t.shell.run(("%s & a=$!; %s & b=$!; %s && wait $a && wait $b"):format(command, command, command))
  t.equal(output, "applied 001_guilds.sql\napplied 002_rows.sql\napplied 003_index.sql")
  t.equal(t.sql "SELECT count(*), bool_and(indisvalid) FROM guilds, pg_index WHERE indrelid = 'guilds'::regclass",
    "2|t")

  t.shell.write(folder .. "/004_bad.sql", "DELETE FROM guilds; SELECT 1 / 0")
  local status, complaint = t.shell.try(migrate(folder))
  assert(status ~= 0)
  t.contains(complaint, "004_bad.sql: db_query_failed: division by zero")
  t.equal(t.sql "SELECT (SELECT count(*) FROM guilds), count(*) FROM migrations", "2|3")
  t.shell.write(folder .. "/004_bad.sql", "DELETE FROM guilds WHERE name = 'Bats'")
  t.equal(t.shell.run(migrate(folder)), "applied 004_bad.sql")
end)

t.test("a migration that waits behind an open cursor lets the table's readers pass", function(db)
  local folder = t.tmp .. "/busy"
  t.shell.run { "mkdir", folder }
  t.shell.write(folder .. "/100_rank.sql", "ALTER TABLE items ADD COLUMN rank int")
  local cursor <close> = t.ok(db:cursor "SELECT * FROM items")
  local output <close> = assert(io.popen(migrate(folder) .. " 2>&1"))
  t.eventually(function()
    return t.ok(db:query_one "SELECT FROM pg_locks WHERE relation = 'items'::regclass AND NOT granted")
  end, 50000)
  t.ok(db:query "SELECT * FROM items")
  cursor:close()
  t.settle(db)
  t.contains(output:read "a", "100_rank.sql: waiting for a lock\napplied 100_rank.sql")
  t.sql "ALTER TABLE items DROP COLUMN rank"
end)

t.main_thread("the SQL check names each wrong statement, and runs none", function()
  local function check(text)
    return t.shell.try { t.shell.env "PGEV_LUA", FOLDER .. "check_sql.lua", t.shell.write(t.tmp .. "/shop.lua", text) }
  end
  local right = 'wipe = "DELETE FROM items WHERE uid = :uid", rich = require("pgev").sql("SELECT ? > 1", { 2 }),'
  t.equal({ check("return { " .. right .. " }") }, { 0, "2 checked, 0 wrong" })
  local status, output = check("return { " .. right .. [[
    buy = { pay = "UPDATE players SET gld = 0", "SELECT FROM players WHERE nickname = 1" },
    all = "DELETE FROM items" }]])
  t.equal(status, 1)
  t.contains(output, "shop.buy.1: operator does not exist: text = integer")
  t.contains(output, 'shop.buy.pay: column "gld" of relation "players" does not exist\n5 checked, 2 wrong')
  t.equal(t.sql "SELECT count(*) FROM items", "4")
end)

for way, declare in pairs { suspended = t.test, blocking = t.main_thread } do
  declare(("each test gets a database of its own, and none is left (%s)"):format(way), function()
    local ran = 0
    dofile(FOLDER .. "test_database.lua")(SCHEMA, function(isolated)
      for _ = 1, 2 do
        t.raises("a failed test", isolated, function(db)
          t.equal(t.ok(db:execute "DELETE FROM players").affected, 7)
          ran = ran + 1
          error "a failed test"
        end)
      end
    end)
    t.equal({ ran, t.sql "SELECT count(*) FROM pg_database WHERE datname LIKE 'test%'" }, { 2, "0" })
  end)
end

t.test("reads come from the standby, unless it lags behind the reader's write or is gone", function()
  local primary = t.new_server()
  primary:sql(SCHEMA)
  local standby = primary:standby()
  local store = dofile(FOLDER .. "replica.lua")(
    ("postgresql://127.0.0.1:%d,127.0.0.1:%d/pgev"):format(primary.port, standby.port))
  local _ <close> = store.primary
  local _ <close> = store.replica
  local function read(position)
    local sql = "SELECT gold, pg_is_in_recovery() AS standby FROM players WHERE uid = ?"
    return t.ok(store:read(sql, { 1 }, position))[1]
  end
  standby:sql "SELECT pg_wal_replay_pause()"
  local _, position = t.ok(store:write("UPDATE players SET gold = ? WHERE uid = 1", { 1 }))
  t.equal(read(), { gold = 500, standby = true })
  t.equal(read(position), { gold = 1, standby = false })
  standby:sql "SELECT pg_wal_replay_resume()"
  t.eventually(function() return read(position).standby end)
  t.equal(read(position).gold, 1)
  local REPORT = "SELECT pg_sleep(CASE WHEN pg_is_in_recovery() THEN 60 ELSE 0 END)"
  t.fails("timeout", store:read(REPORT, nil, position, { timeout_ms = 300 }))
  standby:stop()
  t.equal(read(position), { gold = 1, standby = false })
end)

t.test("the search applies the filters that it is given, and takes no text for SQL", function(db)
  local search = dofile(FOLDER .. "search.lua")
  local function names(form)
    local found = {}
    for i, row in ipairs(t.ok(search(db, form))) do
      found[i] = row.nickname
    end
    return table.concat(found, " ")
  end
  t.equal(names { name = "", page = "x" }, "ash birch cedar elm fir hazel juniper")
  t.equal(names { name = "E", min_level = "10", order = "richest" }, "cedar hazel juniper")
  t.equal(names { owns = "sword", max_gold = 500, order = "gold; DROP TABLE players" }, "ash")
  t.equal(names { name = "%" } .. names { name = "' OR TRUE --" } .. names { page = 2 }, "")
end)
