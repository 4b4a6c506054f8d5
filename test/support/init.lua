-- What a Lua suite uses: `local t = require "support"`. See docs/testing.md.
local Proxy = require "support.proxy"
local Server = require "support.server"
local check = require "support.check"
local runner = require "support.runner"
local shell = require "support.shell"
local sys = require "support.sys"

local t = {
  test = runner.test,
  main_thread = runner.main_thread,
  each_mode = runner.each_mode,
  before_each = runner.before_each,
  skip = runner.skip,
  defer = runner.defer,
  seed = runner.seed,
  logs = runner.logs,
  pool = runner.pool,
  shell = shell,
  sys = sys,
  now = sys.now,
  root = shell.env "PGEV_ROOT",
  build = shell.env "PGEV_BUILD",
  tmp = os.getenv "PGEV_TMP",
  server = os.getenv "PGEV_SERVER" and Server.at(os.getenv "PGEV_SERVER"),
}

for name, assertion in pairs(check) do
  t[name] = assertion
end

function t.sql(sql)
  return t.server:sql(sql)
end

t.new_server = Server.new

function t.proxy(server)
  local proxy = Proxy.start((server or t.server).port)
  t.defer(function()
    proxy:stop()
  end)
  return proxy
end

function t.setenv(name, value)
  local before = os.getenv(name)
  sys.setenv(name, value)
  t.defer(function()
    sys.setenv(name, before)
  end)
end

-- Polls, with the loop running, until fn gives a true value, and returns that.
function t.eventually(fn, timeout_ms)
  local deadline = t.now() + (timeout_ms or 20000)
  while true do
    local value = fn()
    if value then
      return value
    elseif t.now() > deadline then
      error("the condition never held", 2)
    end
    require("pgev").sleep(5)
  end
end

-- together(n, fn) runs fn(1) to fn(n), and together { f, g } runs f and g, each in a coroutine.
-- Waits for all, and gives each one's results as a list.
function t.together(count, fn)
  local pg, functions = require "pgev", type(count) == "table" and count
  local results, left, raised = {}, functions and #functions or count, nil
  local function finish(i, ok, ...)
    results[i], left = { ... }, left - 1
    raised = raised or not ok and runner.describe(...)
  end
  for i = 1, left do
    pg.spawn(function()
      finish(i, xpcall(functions and functions[i] or fn, runner.describe, i))
    end)
  end
  while left > 0 and not raised do
    pg.sleep(1)
  end
  return raised and error(raised, 0) or results
end

-- Waits until the pool has nothing in flight, such as the inspection of a statement.
function t.settle(db)
  t.eventually(function() return db:stats().in_use == 0 end)
end

-- Runs fn until the statements that it uses have their classes, and are prepared.
function t.warm(fn, ...)
  for _ = 1, 6 do
    t.ok(fn(...))
  end
end

-- Waits for a log line that contains part.
function t.logged(part)
  return t.eventually(function()
    for _, line in ipairs(t.logs) do
      if line:find(part, 1, true) then
        return line
      end
    end
  end)
end

return t
