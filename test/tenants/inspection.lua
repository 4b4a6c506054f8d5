-- db:describe, db:classify and db:statements.
local kit = require "tenants.kit"
local pg = require "pgev"
local sharing = require "sharing.kit"
local t = require "support"

t.sql [[CREATE SCHEMA realm; GRANT USAGE ON SCHEMA realm TO PUBLIC; CREATE TYPE mood AS ENUM ('calm');
  CREATE TABLE realm.mail (id text, moods mood[]);
  CREATE FUNCTION answer() RETURNS int STABLE LANGUAGE sql AS 'SELECT 1';
  CREATE FUNCTION realm.answer() RETURNS int LANGUAGE sql AS 'INSERT INTO public.visits VALUES (1) RETURNING 2']]

local IN_REALM = { settings = { search_path = "realm" } }
local BY_ID = { params = { "int4" }, columns = { { name = "body", type = "text" } } }

t.each_mode("describe gives the types for each form of placeholder, and runs nothing", function(db)
  for _, placeholder in ipairs { "?", "$1", ":id" } do
    t.equal(t.ok(db:describe("SELECT body FROM mail WHERE id = " .. placeholder)), BY_ID)
  end
  t.equal(t.ok(db:describe(kit.VISIT)), { params = { "int4" }, columns = {} })
  t.equal(t.ok(db:describe "DROP TABLE visits"), { params = {}, columns = {} })
  t.equal(t.ok(db:describe "SELECT realm.answer()").columns[1].type, "int4")
  t.equal(t.ok(db:describe "SELECT (ARRAY[1, 2])[1:2], point(1, 2), current_user").columns,
    { { name = "array", type = "int4[]" }, { name = "point", type = "point" },
      { name = "current_user", type = "name" } })
  t.equal(t.sql "SELECT count(*) FROM visits", "0")
end)

t.each_mode("describe and classify take a fragment, and give its own mistake", function(db)
  local read = pg.sql("SELECT body FROM mail WHERE :filter", { filter = pg.sql("id = ?", { 1 }) })
  t.equal(t.ok(db:describe(read)), BY_ID)
  t.equal(t.ok(db:describe(pg.sql "SELECT body FROM mail WHERE id = :id")), BY_ID)
  t.equal((t.ok(db:classify(read))), "plain read")
  t.equal(t.ok(db:describe_async(read):await()), BY_ID)
  local err = t.fails("invalid_parameter", db:describe(pg.sql("SELECT ?", { pg.sql(":absent", { other = 1 }) })))
  t.contains(err.message, "absent")
end)

for way, open in pairs { directly = kit.pool, ["behind PgBouncer"] = kit.bounced } do
  t.test("describe and classify follow the call's search path, " .. way, function()
    local db = open { pool_size = 1 }
    local view = db:with(IN_REALM)
    t.equal(t.ok(view:describe_async "SELECT * FROM mail WHERE id = ?":await()),
      { params = { "text" }, columns = { { name = "id", type = "text" }, { name = "moods", type = "mood[]" } } })
    t.equal(t.ok(db:describe "SELECT body FROM mail WHERE id = ?"), BY_ID)
    t.equal({ (t.ok(view:classify "SELECT answer()")), (t.ok(db:classify("SELECT answer()", IN_REALM))),
      (t.ok(db:classify "SELECT answer()")) }, { "plain write", "plain write", "plain read" })
  end)

  t.test("describe and classify give the server's error, " .. way, function()
    local db = open { pool_size = 1 }
    for _, method in ipairs { "describe", "classify" } do
      local err = t.fails("syntax_error", db[method](db, "SELECT ?::int, ?::int, bdy FROM mail"))
      t.equal({ err.sqlstate, err.position, err.maybe_applied }, { "42703", 24, false }, method)
      t.equal(t.fails("syntax_error", db[method](db, "SELEC 1")).sqlstate, "42601")
    end
    t.equal({ kit.who(db), db:stats().create_total }, { "pgev", 1 })
  end)
end

t.test("describe in a transaction sees its tables and its settings", function(db)
  t.ok(db:transaction(function(tx)
    t.ok(tx:execute "CREATE TABLE fresh (at date)")
    t.equal(t.ok(tx:describe "SELECT at, moods FROM fresh, mail").columns[1].type, "date")
    t.ok(tx:execute "DROP TABLE fresh")
  end, IN_REALM))
end)

local function report_on(db, sql)
  for _, report in ipairs(db:statements()) do
    if report.sql == sql then
      return report
    end
  end
end

t.test("statements counts each one's calls, errors and time", function(db)
  t.equal(db:statements(), {})
  for _, id in ipairs { 1, 2, 3, 4, 5, 5 } do
    db:execute(kit.VISIT, { id })
    t.settle(db)
  end
  t.ok(db:query "SELECT pg_sleep(0.05)")
  local report = report_on(db, kit.VISIT)
  t.equal({ report.class, report.calls, report.errors, report.merged, report.why_not_merged },
    { "plain write", 6, 1, 0 })
  report = report_on(db, "SELECT pg_sleep(0.05)")
  t.between(report.total_ms, 50, 60000)
  t.equal({ report.calls, report.reruns, type(report.reason) }, { 1, 0, "string" })
  t.equal(db:stats().statement_miss_total, 2)
  t.contains(require("pgev").metrics(), "pgev_pool_statement_miss_total")
  t.contains(require("pgev").metrics(), "pgev_pool_withdrawn_total")
end)

t.test("statements says why a read is not merged", function()
  local db, READ, LIST = kit.pool(), "SELECT body FROM mail WHERE id = ?", "SELECT body FROM mail WHERE id = ANY(?)"
  -- On a busy machine any run may be slow, and that reason would hide the others.
  local function after_quick_run(sql, params)
    return t.eventually(function()
      t.ok(db:query(sql, params))
      t.settle(db)
      local report = report_on(db, sql)
      return report.why_not_merged ~= "its latest run was slow" and report
    end)
  end
  t.warm(db.query, db, READ, { 1 })
  t.contains(after_quick_run(READ, { 1 }).why_not_merged, "waited together")
  sharing.until_merged(db, READ, function(i) return { i } end)
  local report = after_quick_run(READ, { 1 })
  t.equal({ report.merged, report.why_not_merged }, { db:stats().merged_total })
  sharing.warm_together(db, LIST, { { 1 } })
  t.contains(after_quick_run(LIST, { { 1 } }).why_not_merged, "array")
end)

t.test("a text has an entry for each search path, with its own class", function(db)
  for _, on in ipairs { db, db:with(IN_REALM) } do
    for _ = 1, 6 do
      on:query "SELECT answer()"
      t.settle(db)
    end
  end
  local classes = {}
  for _, report in ipairs(db:statements()) do
    classes[report.class] = report.calls
  end
  t.equal(classes, { ["plain read"] = 6, ["plain write"] = 6 })
end)
