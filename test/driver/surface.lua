-- What is public: each name is in the reference and annotated, and nothing else is exported.
local orm = require "pgev.orm"
local pg = require "pgev"
local t = require "support"

local reference = t.shell.read "docs/reference.md"
local sources = t.shell.run "find lua -name '*.lua' -exec cat {} +"

local function methods(object)
  return getmetatable(object).__index
end

-- Each public table, by the prefix that the reference gives its names.
local function public_tables(db)
  local schema = orm.schema(db, { pg_class = {} })
  local cursor <close> = t.ok(db:cursor "SELECT 1")
  local subscription = t.ok(db:listen "news")
  subscription:close()
  t.sql "DROP PUBLICATION IF EXISTS news; CREATE PUBLICATION news"
  local stream <close> = t.ok(db:changes({ publication = "news" }, print))
  return {
    ["pg."] = pg,
    ["db:"] = methods(db),
    ["tx:"] = t.ok(db:transaction(methods)),
    ["conn:"] = t.ok(db:connection(methods)),
    ["cur:"] = methods(cursor),
    ["sub:"] = methods(subscription),
    ["stream:"] = methods(stream),
    ["f:"] = methods(pg.done()),
    ["orm."] = orm,
    ["schema:"] = methods(schema),
    ["rs:"] = methods(schema:resultset "pg_class"),
    ["row:"] = orm.Row,
  }
end

-- The public names that fail a check.
local function names_without(db, check)
  local failing = {}
  for prefix, members in pairs(public_tables(db)) do
    assert(next(members), prefix .. " has no names")
    for name, value in pairs(members) do
      if not name:find "^_" and not check(prefix, name, value) then
        failing[#failing + 1] = prefix .. name
      end
    end
  end
  table.sort(failing)
  return table.concat(failing, " ")
end

t.test("every public name is in the reference", function(db)
  local function listed(prefix, name)
    return reference:find("`" .. prefix:gsub("%p", "%%%0") .. name .. "[`( ]")
  end
  t.equal(names_without(db, function(prefix, name)
    return listed(prefix, name) or (prefix == "tx:" or prefix == "conn:") and listed("db:", name)
  end), "")
end)

t.test("every name in the reference exists", function(db)
  local tables = public_tables(db)
  for prefix, name in reference:gmatch "`(%a+[.:])([%w_]+)" do
    assert(not tables[prefix] or tables[prefix][name], prefix .. name .. " does not exist")
  end
end)

-- A public Lua function sits behind a C closure, which keeps its caller's line.
local function unwrapped(fn)
  local name, inner = debug.getupvalue(fn, 1)
  return name == "" and type(inner) == "function" and inner or fn
end

local function has_annotated_definition(value)
  local info = type(value) == "function" and debug.getinfo(unwrapped(value), "S")
  if not info or info.what ~= "Lua" then
    return false
  end
  local lines = {}
  for line in io.lines(info.source:sub(2)) do
    lines[#lines + 1] = line
  end
  return lines[info.linedefined - 1]:find "^%s*%-%-%-"
end

t.test("every public name has LuaLS annotations", function(db)
  t.equal(names_without(db, function(_, name, value)
    return has_annotated_definition(value)
      or sources:find("%-%-%-[^\n]*\n%s*[%w.]-%f[%w_]" .. name .. " =")
      or sources:find("%-%-%-@field " .. name .. " ")
  end), "")
end)

local function exports(file)
  local command = "nm -D --defined-only -j " .. t.shell.quote(t.build .. file)
  return t.shell.run(command .. " | grep -v -e '^__odr_asan' | LC_ALL=C sort")
end

t.main_thread("the library exports the functions of its headers, and nothing else", function()
  local declared = {}
  for name in t.shell.run("cat include/pgev.h include/pgev_changes.h"):gmatch "\nPGEV_API [^(]-(pgev_[%w_]+)%(" do
    declared[#declared + 1] = name
  end
  table.sort(declared)
  t.equal(exports "/src/libpgev.so", table.concat(declared, "\n"))
end)

t.main_thread("the Lua module exports only its entry point", function()
  t.equal(exports "/src/lua/pgev/core.so", "luaopen_pgev_core")
end)
