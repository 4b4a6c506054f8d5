-- What on_query and the slow log tell of who made a call.
local kit = require "tenants.kit"
local t = require "support"

local SLEEP = "SELECT pg_sleep(0.03)"

-- The line of its call, whose arguments are calls on that same line.
local function line_of(_)
  local caller = debug.getinfo(2, "Sl")
  return caller.short_src .. ":" .. caller.currentline
end

local function watched()
  local reports = {}
  return kit.pool { on_query = function(report) reports[#reports + 1] = report end }, reports
end

t.each_mode("a report has the SQLSTATE and the caller's line", function()
  local db, reports = watched()
  for _, call in ipairs {
    function() return (line_of(db:query "SELECT 1 / 0")) end,
    function() return (line_of(db:query_async "SELECT 1 / 0":await())) end,
    function() return (line_of(db:insert("visits", { { id = require("pgev").sql "1 / 0" } }))) end,
  } do
    local where = call()
    t.equal({ reports[#reports].where, reports[#reports].sqlstate }, { where, "22012" })
  end
  local from, where = #reports + 1, line_of(db:copy_rows("visits", { "id" }, { { 1 } }))
  t.equal(#reports - from + 1, 3)
  for i = from, #reports do
    t.equal({ reports[i].where, reports[i].sqlstate }, { where })
  end
end)

t.test("a view's tag is that of its calls and leases, unless they have one", function()
  local db, reports = watched()
  local view = db:with { tag = "outer" }:with { tag = "request" }:with { timeout_ms = 0 }
  t.ok(view:ping())
  t.ok(view:query_async "SELECT 1":await())
  t.ok(view:transaction(kit.who))
  t.ok(view:connection(kit.who, { tag = "own" }))
  t.ok(view:ping { tag = false })
  t.ok(db:ping())
  local tags = {}
  for i, report in ipairs(reports) do
    tags[i] = tostring(report.tag)
  end
  t.equal(table.concat(tags, " "), "request request request request request own own own false nil")
end)

t.test("the slow log has the caller's line, a string tag and each statement of a batch", function()
  local db = kit.pool { slow_query_ms = 20 }
  local view = db:with { tag = "login", settings = kit.as "secret" }
  local where = line_of(view:batch { { "SELECT 1" }, { "SELECT 1" }, { SLEEP } })
  t.contains(t.logged(("slow call at %s, tag login: "):format(where)), "SELECT 1 (2 times); " .. SLEEP)
  where = line_of(view:transaction(function(tx) tx:query(SLEEP) end, { tag = "trade" }))
  t.logged(("slow call at %s, tag trade: "):format(where))
  where = line_of(view:query_async(SLEEP, nil, { tag = {} }):await())
  t.logged(("slow call at %s: "):format(where))
  t.lacks(table.concat(t.logs), "secret")
end)

t.test("a tag cannot forge a line of the log, or flood it", function()
  t.ok(kit.pool { slow_query_ms = 20 }:query(SLEEP, nil, { tag = "ab\nc\27" .. ("é"):rep(5000) }))
  local line = t.logged "tag ab\\nc\\x1bé"
  assert(utf8.len(line) < 400)
end)
