-- Every limit refuses quickly, in a process with little memory.
local kit = require "faults.kit"
local pg = require "pgev"
local t = require "support"

-- ASan reserves terabytes of address space.
if not t.sys.sanitized then
  kit.probe.limit("memory", 400 * kit.MB)
end

-- An earlier test's garbage may have finalizers, which Lua does not run when memory is short.
t.before_each(function()
  collectgarbage()
  collectgarbage()
end)

local PATIENT = { timeout_ms = 100000 }

local function refused(code, db, method, ...)
  local began = kit.cpu_ms()
  local err = t.fails(code, db[method](db, ...))
  t.between(kit.cpu_ms() - began, 0, t.sys.sanitized and 10000 or 2000, "the CPU time")
  t.ok(db:ping())
  return err
end

t.test("the call after max_pending gets pool_exhausted at once", function()
  local db = t.pool { pool_size = 1, acquire_timeout_ms = 60000, query_timeout_ms = 60000 }
  local tx <close> = t.ok(db:begin())
  local ended = {}
  for _ = 1, 100010 do
    coroutine.wrap(function()
      local code = select(2, db:query "SELECT 1").code
      ended[code] = (ended[code] or 0) + 1
    end)()
  end
  pg.sleep(10)
  t.equal(ended, { pool_exhausted = 10 })
  t.equal(db:stats().waiters, 100000)
  t.together { function() db:close(1) end }
  t.eventually(function()
    return ended.closed == 100000
  end)
  tx:rollback()
end)

for name, sql in pairs {
  ["wide rows"] = "SELECT repeat('x', 1000), generate_series(1, 2000000000)",
  ["empty rows"] = "SELECT NULL, generate_series(1, 2000000000)",
  ["one value"] = "SELECT repeat(repeat('x', 1000), 300000)",
} do
  t.test(("a result past max_result_bytes is dropped in transit: %s"):format(name), function()
    local db = t.pool { pool_size = 1, max_result_bytes = 8 * kit.MB }
    t.equal(refused("result_too_large", db, "query", sql, nil, PATIENT).retryable, false)
    kit.until_sql("SELECT count(*) FROM pg_stat_activity WHERE application_name = 'pgev' AND state = 'active'", "0")
  end)
end

t.test("a result past max_result_bytes does not fail its neighbours", function()
  local db = t.pool { pool_size = 1, max_result_bytes = kit.MB, query_timeout_ms = 60000 }
  local function repeated(size)
    return db:query_one("SELECT repeat('x', ?) v", { size })
  end
  t.ok(repeated(1))
  t.together(20, function(i)
    if i == 10 then
      t.fails("result_too_large", repeated(3 * kit.MB))
    else
      t.equal(#t.ok(repeated(200000)).v, 200000)
    end
  end)
end)

t.test("a cursor reads more than fits in memory", function()
  local db = t.pool { max_result_bytes = 8 * kit.MB, query_timeout_ms = 60000 }
  local cursor <close> = t.ok(db:cursor "SELECT repeat('x', 50000) v, generate_series(1, 10000)")
  local count = 0
  repeat
    local rows = t.ok(cursor:fetch(50))
    count = count + #rows
  until #rows == 0
  t.equal(count, 10000)
end)

if not t.sys.sanitized then
  t.test("a result that memory cannot hold is an error, and the pool goes on", function(db)
    t.equal(db:query("SELECT repeat('x', 100000), generate_series(1, 5000)", nil, PATIENT), false)
    t.ok(db:ping())
  end)
end

local function nested(depth, width)
  local value = 1
  for _ = 1, depth do
    value = { value, width == 2 and value or nil }
  end
  return value
end

t.test("a parameter nested past 512, or in a cycle, is refused", function(db)
  t.ok(db:query("SELECT ?::jsonb", { nested(500) }))
  local cycle = {}
  cycle[1], cycle[2] = cycle, cycle
  for _, value in ipairs { nested(513), nested(200000), nested(600, 2), cycle, { [1 << 40] = 1 } } do
    refused("invalid_parameter", db, "query", "SELECT ?::jsonb", { value })
  end
end)

t.test("a parameter past the server's 1 GB is refused before it is copied", function(db)
  local piece, pieces = ("x"):rep(kit.MB), {}
  for i = 1, 1500 do
    pieces[i] = piece
  end
  refused("invalid_parameter", db, "query", "SELECT ?::text[]", { pieces })
end)

t.test("JSON from the server nested past 512 is decode_failed", function(db)
  refused("decode_failed", db, "query", "SELECT (repeat('[', 5000) || repeat(']', 5000))::json")
end)

t.test("65,535 parameters pass, and one more is refused", function(db)
  local function count_of(count)
    return "SELECT cardinality(ARRAY[?::int" .. (", ?"):rep(count - 1) .. "]) v", {}, PATIENT
  end
  t.equal(kit.value(db, count_of(65535)), 65535)
  refused("invalid_parameter", db, "query", count_of(65536))
  refused("invalid_parameter", db, "query", count_of(2000000))
  refused("invalid_parameter", db, "query", "SELECT $2000000000", {})
end)

t.test("a long channel name or payload is refused", function(db)
  t.ok(db:notify(("c"):rep(63), ("p"):rep(7999)))
  refused("invalid_parameter", db, "notify", ("c"):rep(64))
  refused("invalid_parameter", db, "listen", ("c"):rep(64))
  refused("invalid_parameter", db, "notify", "news", ("p"):rep(8000))
  refused("invalid_parameter", db, "notify", "news", ("p"):rep(50 * kit.MB))
end)

t.test("notifications that nobody takes stop at max_backlog", function(db)
  local unread, marker = t.ok(db:listen("flood", nil, { max_backlog = 100 })), t.ok(db:listen "end")
  local before = kit.heap()
  t.ok(db:query("SELECT count(pg_notify('flood', g || repeat('x', 4000))) FROM generate_series(1, 10000) g",
    nil, PATIENT))
  t.ok(db:notify "end")
  t.ok(marker:wait(100000))
  t.between(kit.heap() - before, -math.huge, 8 * kit.MB, "the heap's growth")
  repeat
    local ok, err = unread:wait(1000)
  until not ok and t.fails("gap", ok, err)
  unread:close()
  marker:close()
end)

t.test("distinct statements do not pile up", function()
  for _, size in ipairs { 0, 100 } do
    local db = t.pool { pool_size = 1, statement_cache_size = size, query_timeout_ms = 60000 }
    local function run(from)
      t.together(50, function(worker)
        for i = 1, 40 do
          t.ok(db:query(("SELECT %d, ?::int -- %s"):format(from + worker * 40 + i, ("x"):rep(1000)), { 1 }))
        end
      end)
      return kit.heap()
    end
    local before = run(0)
    t.between(run(10000) - before, -math.huge, kit.MB / 2, "the heap's growth")
  end
end)

t.test("one huge value does not stay pinned to its connection", function()
  local db = t.pool { pool_size = 1 }
  t.ok(db:ping())
  local before = kit.heap()
  t.equal(#kit.value(db, "SELECT ?::text v", { ("x"):rep(20 * kit.MB) }, PATIENT), 20 * kit.MB)
  t.ok(db:ping())
  t.between(kit.heap() - before, -math.huge, 8 * kit.MB, "the heap's growth")
end)
