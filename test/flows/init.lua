-- What these suites share: the tables of schema.sql, emptied before each test, and a witness.
local pg = require "pgev"
local t = require "support"

local flows = {}

t.sql(t.shell.read(t.root .. "/test/flows/schema.sql"))

-- It blocks, so that looking never runs the loop under test.
local witness = t.pool { application_name = "witness", async = false, pool_size = 1, query_timeout_ms = 60000 }
flows.witness = witness

function flows.value(on, sql, params)
  return t.ok(on:query(sql, params, { positional = true }))[1][1]
end

function flows.column(on, sql, params)
  local values = {}
  for i, row in ipairs((t.ok(on:query(sql, params, { positional = true })))) do
    values[i] = row[1]
  end
  return values
end

function flows.pid(on)
  return flows.value(on, "SELECT pg_backend_pid()")
end

flows.INSERT = "INSERT INTO ledger (id) VALUES (?)"

function flows.insert(on, id)
  return on:execute(flows.INSERT, { id })
end

function flows.at_commit(on, action)
  return on:execute("INSERT INTO at_commit VALUES (?)", { action })
end

-- The committed ids.
function flows.ledger()
  return flows.column(witness, "SELECT id FROM ledger ORDER BY id")
end

local OTHERS = "FROM pg_stat_activity WHERE backend_type = 'client backend' AND application_name <> 'witness' AND "

function flows.backends(condition)
  return flows.value(witness, "SELECT count(*) " .. OTHERS .. condition)
end

function flows.kill(condition)
  t.between(#flows.column(witness, "SELECT pg_terminate_backend(pid, 10000) " .. OTHERS .. condition), 1, math.huge)
end

function flows.close_gate()
  flows.value(witness, "SELECT setval('gate', 1)")
end

function flows.open_gate()
  flows.value(witness, "SELECT setval('gate', 0)")
end

function flows.await_gate()
  t.eventually(function()
    return flows.backends "wait_event = 'PgSleep'" > 0
  end)
end

function flows.await_stat(db, name, value)
  t.eventually(function()
    return db:stats()[name] == value
  end)
end

-- No lease is out, no backend is in a transaction, and the next caller finds nothing left behind.
function flows.assert_clean(db)
  flows.await_stat(db, "holding", 0)
  t.eventually(function()
    return flows.backends "state <> 'idle'" == 0
  end)
  t.equal(flows.value(db, "SELECT leftovers()"), "", "what the session kept")
end

-- Starts fn in a coroutine. task.join() waits for it and gives its results.
function flows.start(fn, ...)
  local task = {}
  pg.spawn(function(...)
    task.coroutine = coroutine.running()
    task.results = table.pack(xpcall(fn, debug.traceback, ...))
  end, ...)
  function task.join()
    local results = t.eventually(function()
      return task.results
    end)
    assert(results[1], results[2])
    return table.unpack(results, 2, results.n)
  end
  return task
end

function flows.collect_until(fn)
  t.eventually(function()
    collectgarbage()
    return fn()
  end)
end

function flows.range(first, last)
  local list = {}
  for i = first, last do
    list[#list + 1] = i
  end
  return list
end

-- A function that gives each of its arguments in turn, then nil.
function flows.yielding(...)
  local items, i = { ... }, 0
  return function()
    i = i + 1
    return items[i]
  end
end

-- A field of /proc/self/status, such as VmRSS.
function flows.mebibytes(field)
  return tonumber(t.shell.read("/proc/self/status"):match(field .. ":%s*(%d+)")) / 1024
end

-- ASan keeps freed memory, so there the process's size says nothing.
function flows.assert_grew_under(limit, before)
  if not t.sys.sanitized then
    t.between(flows.mebibytes "VmRSS" - before, -math.huge, limit, "the growth in MiB")
  end
end

t.before_each(function()
  flows.open_gate()
  for _, name in ipairs { "ledger", "at_commit", "unique_at_commit" } do
    t.ok(witness:execute("DELETE FROM " .. name))
  end
  t.eventually(function()
    return flows.value(witness, "SELECT count(pg_terminate_backend(pid)) " .. OTHERS .. "true") == 0
  end)
end)

return flows
