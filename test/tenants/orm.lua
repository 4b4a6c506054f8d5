-- Result sets and rows keep the settings that they were read with.
local kit = require "tenants.kit"
local orm = require "pgev.orm"
local t = require "support"

local function visits_on(db)
  return orm.schema(db, {
    visits = { primary_key = "id", has_many = { again = { table = "visits", key = "id" } } },
  }):resultset "visits"
end

-- Whom the row's own statements run as.
local function owner(row, tx)
  t.ok(row:update({ who = require("pgev").sql(kit.WHO) }, tx))
  return row.who
end

t.test("a schema takes a view, and so does using", function(db)
  local view = db:with { settings = kit.as(1) }
  for id, visits in ipairs { visits_on(view), visits_on(db):using(view) } do
    t.equal(t.ok(visits:create { id = id }).who, "player/1")
    t.ok(visits:create_many_async { { id = id + 10 } }:await())
    t.equal(owner(t.ok(visits:find(id, { prefetch = "again" })).again[1]), "player/1")
  end
  t.equal(kit.visitors(), "player/1")
  t.equal(t.ok(orm.schema(view, { mail = {} }):resultset "mail":count()), 10)
end)

t.test("the settings attribute merges by name along a chain", function(db)
  local visits = visits_on(db):search(nil, { settings = kit.as(1) }):search(nil, { settings = { ["APP.tenant"] = 2 } })
  t.equal(owner(t.ok(visits:create { id = 1 })), "player/2")
  t.ok(visits:create_many({ { id = 2 } }, { settings = { role = "auditor" } }))
  t.ok(db:transaction(function(tx) t.ok(visits:using(tx):create { id = 3 }) end))
  t.equal(kit.visitors(), "auditor/2 player/2")
end)

t.test("a row from a transaction keeps its settings after the commit", function(db)
  local row = t.ok(db:with { settings = kit.as(1) }:transaction(function(tx)
    return t.ok(tx:transaction(function(inner) return t.ok(visits_on(db):using(inner):create { id = 1 }) end))
  end, { settings = { ["app.tenant"] = 2 } }))
  t.equal(owner(row), "player/2")
end)

t.test("the rows that create_many returns keep that call's settings", function(db)
  local given = { returning = "*", settings = kit.as(2) }
  for id, visits in ipairs { visits_on(db), visits_on(db:with { settings = kit.as(1) }) } do
    t.equal(owner(t.ok(visits:create_many({ { id = id } }, given)).rows[1]), "player/2")
    t.equal(owner(t.ok(visits:create { id = -id })), id == 1 and "pgev" or "player/1")
  end
  t.equal(owner(t.ok(db:transaction(function(tx)
    return t.ok(visits_on(db):using(tx):create_many_async({ { id = 3 } }, given):await()).rows[1]
  end))), "player/2")
end)

t.test("a view's sets and rows refuse to lose any one of its settings", function(db)
  local visits = visits_on(db):using(db:with { settings = kit.as(1) })
  local row = t.ok(visits:create { id = 1 })
  t.ok(db:transaction(function(tx)
    t.raises("the setting 'role'", row.delete, row, tx)
  end, { settings = { lock_timeout = 100, ["app.tenant"] = 1 } }))
  local roleless = db:with { settings = { ["APP.tenant"] = 2 } }
  t.raises("the setting 'role'", visits.using, visits, roleless)
  t.equal(t.ok(visits:using(roleless:with { settings = { ROLE = "player" } }):create { id = 2 }).who, "player/2")
  local with_role = visits:search(nil, { settings = { Role = "auditor" } })
  t.equal(t.ok(with_role:using(roleless):create { id = 3 }).who, "auditor/2")
end)

t.test("a view's rows refuse a transaction that has no settings", function(db)
  local view = db:with { settings = kit.as(1) }
  local visits = visits_on(view)
  local row = t.ok(visits:create { id = 1 })
  t.ok(db:transaction(function(tx)
    t.raises("begin the transaction on the view", visits.using, visits, tx)
    t.raises("begin the transaction on the view", row.delete, row, tx)
  end))
  t.equal(t.ok(view:transaction(function(tx) return owner(row, tx) end)), "player/1")
end)
