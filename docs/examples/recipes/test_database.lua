-- A fresh database for each test, cloned from a template that is built once.
local pg = require "pgev"

local admin = pg.pool()
local UNHURRIED = { timeout_ms = 0 }

local function drop(name)
  assert(admin:execute("DROP DATABASE " .. pg.ident(name) .. " WITH (FORCE)", nil, UNHURRIED))
end

-- Runs fn(db, name) on a new database, which is dropped however fn ends. The server makes up the
-- name, so that test processes can run side by side.
local function with_clone(template, fn)
  local name = select(2, assert(admin:query_one "SELECT 'test_' || gen_random_uuid() AS name")).name
  assert(admin:execute("CREATE DATABASE " .. pg.ident(name) .. " TEMPLATE " .. pg.ident(template), nil, UNHURRIED))
  local _ <close> = setmetatable({}, { __close = function() drop(name) end })
  local db <close> = pg.pool { database = name }
  return fn(db, name)
end

-- Loads schema, which may be pg_dump's output, and calls suite(isolated). Each isolated(test) then
-- runs test(db) on a copy of its own.
return function(schema, suite)
  return with_clone("template0", function(db, template)
    assert(db:script(schema))
    assert(db:close()) -- the server clones no database that has a session
    return suite(function(test)
      return with_clone(template, test)
    end)
  end)
end
