-- Options come from one list, and parameters are copied in one way.
local core = require "pgev.core"
local pg = require "pgev"
local t = require "support"

t.test("each option in the place of the parameters is refused", function(db)
  for name in pairs(core.option_names.cursor) do
    for _, method in ipairs { "query", "query_one", "execute", "cursor" } do
      t.contains(t.fails("invalid_parameter", db[method](db, "SELECT 1", { [name] = true })).message, "options")
    end
    t.contains(t.fails("invalid_parameter", db:query("SELECT ?", { 1, [name] = true })).message, "options")
    t.contains(t.fails("invalid_parameter", db:query_async("SELECT 1", { [name] = true }):await()).message, "options")
    t.equal(t.ok(db:query_one(("SELECT :%s::int AS n"):format(name), { [name] = 3 })), { n = 3 })
  end
  t.contains(t.fails("invalid_parameter", db:query(pg.sql "SELECT 1", { names = true })).message, "options")
end)

t.test("an unknown option raises, with the options that there are", function(db)
  t.raises("timeout_ms, tag", db.query, db, "SELECT 1", nil, { timeout = 1 })
  t.raises("idle_ms", db.cursor, db, "SELECT 1", nil, { idle = 1 })
  t.raises("isolation", db.begin, db, { names = true })
  t.raises("must be true or false, not number", db.query, db, "SELECT 1", nil, { names = 1 })
  t.raises("must be a number, not string", db.begin, db, { idle_ms = "1" })
  t.raises("milliseconds", db.begin, db, { timeout_ms = -1 })
  t.ok(db:transaction(function(tx)
    t.raises("outermost", tx.begin, tx, { read_only = true })
  end))
end)

t.each_mode("a cursor reads only what its SQL names", function(db)
  local finalized = 0
  local world = { units = {} }
  for i = 1, 20000 do
    world.units[i] = setmetatable({ id = i }, { __gc = function() finalized = finalized + 1 end })
  end
  collectgarbage "stop"
  local before = collectgarbage "count"
  local cursor <close> = t.ok(db:cursor("SELECT :uid::int AS uid", { uid = 7, world = world }))
  local allocated_kb = collectgarbage "count" - before
  collectgarbage "restart"
  collectgarbage()
  t.between(allocated_kb, 0, 100)
  t.equal({ t.ok(cursor:fetch()), finalized, #world.units }, { { { uid = 7 } }, 0, 20000 })
end)

t.test("only what the SQL names is read, however many names it has", function(db)
  local params, names = { unsendable = print }, {}
  local tree = {}
  for _ = 1, 40 do
    tree = { tree, tree } -- a million million leaves
  end
  params.tree = tree
  for i = 1, 200 do
    params["p" .. i], names[i] = i, (":p%d::int"):format(i)
  end
  local sql = "SELECT " .. table.concat(names, " + ") .. " AS sum"
  t.equal(t.ok(db:query_one(sql, params)).sum, 20100)
  t.equal(t.ok(db:query_one("SELECT * FROM (?) AS inside", { pg.sql(sql, params) })).sum, 20100)
end)

t.test("a cursor refuses what a query refuses, in the same words", function(db)
  local proxy = setmetatable({}, { __pairs = function() return next, { a = 1 } end })
  for _, params in ipairs { { doc = proxy }, { doc = print }, { other = 1 } } do
    t.equal(t.fails("invalid_parameter", db:cursor("SELECT :doc::jsonb", params)).message,
      t.fails("invalid_parameter", db:query("SELECT :doc::jsonb", params)).message)
  end
end)
