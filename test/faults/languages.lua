-- libpq and the server speak German, Spanish and Japanese, where they were built with translations.
local kit = require "faults.kit"
local pg = require "pgev"
local t = require "support"

local LOCALES = { "de_DE.UTF-8", "es_ES.UTF-8", "ja_JP.UTF-8" }
local translated = t.shell.run({ t.shell.env "PGEV_PG_BIN" .. "/pg_config", "--configure" }):find "enable%-nls"

-- A locale's name alone chooses the translation.
t.shell.run { "mkdir", t.tmp .. "/locales" }
for _, locale in ipairs(LOCALES) do
  t.shell.run { "ln", "-s", "/usr/lib/locale/C.utf8", t.tmp .. "/locales/" .. locale }
end
t.sys.setenv("LOCPATH", t.tmp .. "/locales")
t.sys.setenv("LANGUAGE", nil)

local authority, stranger = kit.certificate "authority", kit.certificate "stranger"
local site = kit.certificate("db.test", authority)
local plain_server = t.new_server()
t.server:write("server.crt", t.shell.read(site.crt))
t.server:write("server.key", t.shell.read(site.key))
t.sql "ALTER SYSTEM SET ssl = on"
t.server:restart()

local function in_each_language(name, body)
  for _, locale in ipairs(LOCALES) do
    t.test(("%s (%s)"):format(name, locale), function(db)
      t.sql(("ALTER SYSTEM SET lc_messages = '%s'"):format(locale))
      t.server:reload()
      kit.until_sql("SHOW lc_messages", locale)
      assert(os.setlocale(locale))
      t.defer(function()
        os.setlocale "C"
      end)
      body(db)
    end)
  end
end

local function assert_foreign(message, english)
  t.equal(not message:find(english, 1, true), translated ~= nil)
end

in_each_language("TLS settings that cannot work are reported at once", function()
  local cases = {
    { host = "other.test", sslrootcert = authority.crt, english = "does not match" },
    { host = "db.test", sslrootcert = stranger.crt, english = "SSL error" },
    { host = "db.test", sslrootcert = t.tmp .. "/absent", english = "does not exist" },
    { port = plain_server.port, sslmode = "require", english = "does not support" },
    { sslmode = "require", channel_binding = "require", english = "but server authenticated" },
  }
  for _, config in ipairs(cases) do
    local english = config.english
    config.english, config.hostaddr, config.sslmode = nil, "127.0.0.1", config.sslmode or "verify-full"
    local db = t.pool(config)
    assert_foreign(t.fails("connection_failed", kit.within(0, db.ping, db)).message, english)
  end
end)

in_each_language("a handshake that is cut is tried again", function()
  for _, bytes in ipairs { 1, 100 } do
    local proxy = t.proxy()
    proxy:cut_down(bytes)
    t.ok(t.pool({ port = proxy.port, sslmode = "require" }):ping())
    t.between(proxy:stats().connections, 2, 3)
  end
end)

in_each_language("a refusal keeps its SQLSTATE, and loses its place in the server's source", function()
  local err = t.fails("connection_failed", t.pool({ database = "absent" }):ping())
  t.equal(err.sqlstate, "3D000")
  assert_foreign(err.message, "does not exist")
  t.lacks(err.message, "postinit.c")
end)

in_each_language("a bad url names its fault", function()
  t.raises("%25", pg.pool, "postgresql://ann:100%@db/game")
  t.raises('unknown key "sslmod"', pg.pool, "postgresql://db/game?sslmod=require")
  t.raises("quote", pg.pool, "user='ann")
end)

in_each_language("a COPY's error names its line", function(db)
  t.sql "CREATE TABLE IF NOT EXISTS numbers (n int CHECK (n < 900))"
  local rows = {}
  for n = 1, 137 do
    rows[n] = { n < 137 and n or 999 }
  end
  local err = t.fails("constraint_violation", db:copy_rows("numbers", { "n" }, rows))
  assert_foreign(err.message, "line 137")
  t.contains(err.message, " 137")
end)

in_each_language("a statement whose parameter has changed its type is run afresh", function(db)
  t.sql "DROP TABLE IF EXISTS tags; CREATE TABLE tags (tag uuid)"
  t.ok(db:execute("INSERT INTO tags VALUES (?)", { ("0"):rep(32) }))
  t.sql "ALTER TABLE tags ALTER tag TYPE text"
  t.ok(db:execute("INSERT INTO tags VALUES (?)", { "new" }))
end)

in_each_language("two statements in one call are sent to script or batch", function(db)
  t.contains(t.fails("syntax_error", db:query "SELECT 1; SELECT 2").message, "script or batch")
end)

if not t.sys.sanitized then -- ASan reserves terabytes of address space
  in_each_language("a result that finds no memory is result_too_large", function()
    local db = t.pool { max_result_bytes = 1 << 40, query_timeout_ms = 60000, sslmode = "disable" }
    local before = kit.probe.limit("memory", 100 * kit.MB)
    t.defer(function()
      kit.probe.limit("memory", before)
    end)
    t.fails("result_too_large", db:query "SELECT repeat('x', 100000) FROM generate_series(1, 1000)")
    t.fails("result_too_large", db:query "SELECT repeat(repeat('x', 1000), 100000)")
  end)
end
