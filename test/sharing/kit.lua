-- What the suites about sharing have in common.
local pg = require "pgev"
local t = require "support"

local kit = {}

t.sql "CREATE TABLE bystanders AS SELECT g AS id, 0 AS n FROM generate_series(1, 50) g"

-- Long budgets, so that a slow machine fails nothing.
function kit.pool(config)
  config = config or {}
  config.query_timeout_ms, config.acquire_timeout_ms = config.query_timeout_ms or 60000, 60000
  return t.pool(config)
end

function kit.read_or_write(db, id)
  if id % 2 == 0 then
    return t.equal(t.ok(db:query_one("SELECT id FROM bystanders WHERE id = ?", { id })), { id = id })
  end
  t.equal(t.ok(db:execute("UPDATE bystanders SET n = n + 1 WHERE id = ?", { id })).affected, 1)
end

-- Runs body among 50 callers, each of which repeats work(db, id). Gives how often each has by now.
function kit.busy(db, body, work)
  local over, counts, tasks = false, {}, {}
  local function least()
    return math.min(table.unpack(counts))
  end
  for id = 1, 50 do
    counts[id] = 0
    tasks[id] = function()
      while not over do
        (work or kit.read_or_write)(db, id)
        counts[id] = counts[id] + 1
        pg.sleep(0.5)
      end
    end
  end
  tasks[#tasks + 1] = function()
    local _ <close> = setmetatable({}, { __close = function() over = true end })
    t.eventually(function() return least() > 5 end, 60000)
    body(least)
  end
  t.together(tasks)
end

-- Has the statement classed and prepared on several connections, with calls that run together.
function kit.warm_together(db, sql, params)
  for _ = 1, 4 do
    t.together(12, function() t.ok(db:query(sql, params)) end)
    t.settle(db)
  end
end

-- params(i) must differ for each i, or the calls would only run as one. By default it gives { i }.
function kit.until_merged(db, sql, params)
  t.eventually(function()
    local before = db:stats().merged_total
    t.together(12, function(i) t.ok(db:query(sql, params and params(i) or { i })) end)
    return db:stats().merged_total > before
  end, 30000)
end

-- Gives a function that counts a text in what the server has logged from now on.
function kit.watch_log()
  local from = #t.server:log() + 1
  return function(text)
    return select(2, t.server:log():sub(from):gsub(text:gsub("%p", "%%%0"), ""))
  end
end

-- Runs sql in another session's transaction, which stays open until the returned function is called.
function kit.hold(sql)
  local held, released, ended = false, false, false
  local other = kit.pool()
  pg.spawn(function()
    other:transaction(function(tx)
      held = tx:script(sql)
      t.eventually(function() return released end, 100000)
    end, { idle_ms = 0 })
    ended = true
  end)
  t.eventually(function() return held end)
  t.defer(function() released = true end)
  return function()
    released = true
    t.eventually(function() return ended end)
  end
end

return kit
