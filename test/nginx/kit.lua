-- What the tests use inside LuaJIT. Lua 5.4 loads it too, to list their names.
local kit = {}

-- pgmoon's helper module, as far as the adapter looks at it.
kit.Array = { pgmoon_serialize = function() error "the adapter writes arrays itself" end }
package.loaded["pgmoon.arrays"] = { PostgresArray = { __base = kit.Array } }

function kit.array(items)
  return setmetatable(items, kit.Array)
end

function kit.new(extra)
  local config = { port = os.getenv "PGPORT", database = "pgev", user = "pgev" }
  for key, value in pairs(extra or {}) do
    config[key] = value
  end
  return require("pgev.pgmoon").new(config)
end

function kit.connect(extra)
  local pg = kit.new(extra)
  assert(pg:connect())
  return pg
end

local function show(value)
  if type(value) ~= "table" then
    return type(value) == "number" and ("%.17g"):format(value) or type(value) .. " <" .. tostring(value) .. ">"
  end
  local parts = {}
  for key, item in pairs(value) do
    parts[#parts + 1] = tostring(key) .. "=" .. show(item)
  end
  table.sort(parts)
  return "{" .. table.concat(parts, ", ") .. "}"
end

function kit.same(got, want)
  if show(got) ~= show(want) then
    error(("got %s, not %s"):format(show(got), show(want)), 2)
  end
end

function kit.fails(part, result, err)
  if result ~= nil or not tostring(err):find(part, 1, true) then
    error(("got %s and %s, not a failure with %s"):format(show(result), tostring(err), part), 2)
  end
end

-- The one value of the first row.
function kit.value(pg, ...)
  return select(2, next(assert(pg:query(...))[1]))
end

function kit.eventually(condition)
  for _ = 1, 4000 do
    if condition() then
      return
    end
    ngx.sleep(0.005)
  end
  error("the condition never held", 2)
end

-- Runs fn(1) to fn(count) in light threads.
function kit.together(count, fn)
  local threads = {}
  for i = 1, count do
    threads[i] = ngx.thread.spawn(fn, i)
  end
  for _, thread in ipairs(threads) do
    assert(ngx.thread.wait(thread))
  end
end

-- Runs a case with a connected object and an empty table `t`, and gives "ok" or what went wrong.
function kit.run(module, number)
  local pg
  local ok, failure = xpcall(function()
    pg = kit.connect()
    assert(pg:query "DROP TABLE IF EXISTS t; CREATE TABLE t (id serial PRIMARY KEY, n int)")
    require(module)[tonumber(number)].body(pg)
    pg:disconnect()
  end, debug.traceback)
  return ok and "ok" or failure
end

-- A list of cases, and the function that adds to it.
function kit.cases()
  local list = {}
  return list, function(name, body)
    list[#list + 1] = { name = name, body = body }
  end
end

return kit
