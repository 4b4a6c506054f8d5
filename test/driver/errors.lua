-- Error objects, and the code for each SQLSTATE.
local pg = require "pgev"
local t = require "support"

t.sql [[
  CREATE TABLE players (uid int PRIMARY KEY);
  INSERT INTO players VALUES (1);
  CREATE FUNCTION fail(state text) RETURNS void LANGUAGE plpgsql AS $$
    BEGIN RAISE 'on purpose' USING ERRCODE = state, HINT = 'a hint', COLUMN = 'a column'; END $$]]

t.each_mode("an error carries the server's fields", function(db)
  local err = t.fails("constraint_violation", db:execute("INSERT INTO players VALUES (?)", { 1 }))
  t.contains(err.message, "duplicate key")
  t.equal({ err.sqlstate, err.detail, err.schema, err.table, err.constraint, err.retryable, err.maybe_applied },
    { "23505", "Key (uid)=(1) already exists.", "public", "players", "players_pkey", false, false })
  err = t.fails("db_query_failed", db:query "SELECT fail('P0001')")
  t.equal({ err.hint, err.column }, { "a hint", "a column" })
end)

t.each_mode("position counts characters of the SQL as it was written", function(db)
  t.equal(t.fails("syntax_error", db:query "SELECT 'é', nope").position, 13)
  t.equal(t.fails("syntax_error", db:query("SELECT ?::int, ?::int, nope", { 1, 2 })).position, 24)
end)

t.each_mode("each SQLSTATE class has its code", function(db)
  for state, want in pairs {
    ["08006"] = { "connection_lost", true },
    ["57P01"] = { "connection_lost", true },
    ["53300"] = { "pool_exhausted", true },
    ["40001"] = { "transaction_aborted", true },
    ["40P01"] = { "transaction_aborted", true },
    ["23503"] = { "constraint_violation", false },
    ["42501"] = { "syntax_error", false },
    ["28000"] = { "auth_failed", false },
    ["22012"] = { "db_query_failed", false },
    ["0A000"] = { "db_query_failed", false },
    ["26000"] = { "db_query_failed", false },
    ["25006"] = { "db_query_failed", false },
    ["57014"] = { "timeout", true },
  } do
    local _, err = db:query("SELECT fail(?)", { state })
    t.equal({ err.code, err.retryable, err.sqlstate }, { want[1], want[2], state }, state)
  end
end)

t.each_mode("an error prints and concatenates as text, with its SQLSTATE", function(db)
  local _, err = db:query "SELECT 1 / 0"
  t.contains(tostring(err), "division by zero")
  t.contains(tostring(err), "22012")
  t.equal("<" .. err .. ">", "<" .. tostring(err) .. ">")
  t.equal(err .. err, tostring(err):rep(2))
end)

t.test("an error may land in a <close> variable", function(db)
  local ok, err <close> = db:query "SELECT 1 / 0"
  t.equal({ ok, err.sqlstate }, { false, "22012" })
end)

t.test("pg.error makes an error object, and pg.is_error knows one", function(db)
  local err = pg.error("timeout", "too slow", { detail = "why" })
  t.equal({ err.code, err.message, err.retryable, err.detail }, { "timeout", "too slow", true, "why" })
  t.contains(err, "too slow")
  t.equal({ pg.is_error(err), pg.is_error(select(2, db:query "SELEC")) }, { true, true })
  t.equal({ pg.is_error { code = "timeout" }, pg.is_error "timeout", pg.is_error(nil) }, { false, false, false })
end)

t.each_mode("a backend that dies in a call gives connection_lost, and is replaced", function()
  local db = t.pool { pool_size = 1 }
  t.equal(t.fails("connection_lost", db:query "SELECT pg_terminate_backend(pg_backend_pid())").retryable, true)
  t.ok(db:ping())
end)

t.each_mode("a connection that died while idle is replaced with no error", function()
  local db = t.pool { pool_size = 1 }
  local pid = t.ok(db:query_one "SELECT pg_backend_pid() AS pid").pid
  t.sql(("SELECT pg_terminate_backend(%d, 20000)"):format(pid))
  t.equal(t.ok(db:execute "UPDATE players SET uid = uid"), { affected = 1 })
end)

t.each_mode("a refused connect gives connection_failed, with the address", function()
  local proxy = t.proxy()
  proxy:refuse()
  local err = t.fails("connection_failed", t.pool({ url = proxy.url, query_timeout_ms = 100 }):ping())
  t.equal({ err.retryable, err.maybe_applied }, { true, false })
  t.contains(err, tostring(proxy.port))
end)

local function buggy_helper(player)
  return player.gold + 1
end

t.each_mode("a bug in a body keeps its traceback, at any depth", function(db)
  local err = t.fails("transaction_rolled_back", db:transaction(function()
    buggy_helper(nil)
  end))
  t.contains(err.traceback, "buggy_helper")
  t.contains(tostring(err), "buggy_helper")
  t.lacks(err.message, "stack traceback")

  err = t.fails("transaction_rolled_back", db:transaction(function(tx)
    assert(tx:transaction(function()
      buggy_helper(nil)
    end))
  end))
  t.contains(err.traceback, "buggy_helper")
  t.equal(select(2, tostring(err):gsub("stack traceback", "")), 1)
end)

t.each_mode("a body that raises after a failed call gives that error, and where it raised", function(db)
  local err = t.fails("db_query_failed", db:transaction(function(tx)
    buggy_helper(select(3, tx:query "SELECT 1 / 0"))
  end))
  t.contains(err.traceback, "buggy_helper")
end)

t.each_mode("a body that only returns a failure has no traceback", function(db)
  t.equal(t.fails("transaction_rolled_back", db:transaction(function()
    return false, "too little gold"
  end)).traceback, nil)
end)

t.each_mode("a bug in a COPY's function, or in a logged one, keeps its traceback", function(db)
  local function bug()
    buggy_helper(nil)
  end
  t.contains(t.fails("cancelled", db:copy_rows("players", { "uid" }, bug)).traceback, "buggy_helper")
  t.contains(t.fails("cancelled", db:copy_from("COPY players FROM STDIN", bug)).traceback, "buggy_helper")
  t.contains(t.fails("cancelled", db:copy_to("COPY players TO STDOUT", bug)).traceback, "buggy_helper")
  t.ok(db:transaction(function(tx)
    tx:after_commit(bug)
  end))
  t.logged "buggy_helper"
end)
