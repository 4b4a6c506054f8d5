-- Time and memory grow no faster than the job. Time is this process's CPU time, which load leaves alone.
local kit = require "faults.kit"
local pg = require "pgev"
local t = require "support"

local function patient_pool()
  return t.pool { query_timeout_ms = 100000, acquire_timeout_ms = 60000 }
end

-- job(db, size, peak) calls peak() when it holds the most. One big job is set against ten small ones,
-- so quadratic growth shows as a factor of ten.
local function grows_linearly(name, size, job)
  t.test(("ten times the %s cost about ten times as much"):format(name), function()
    local db = patient_pool()
    local function cost(times, amount)
      local base, bytes, began = kit.heap(), 0, kit.cpu_ms()
      for round = 1, times do
        job(db, amount, function()
          bytes = round == 1 and kit.heap() - base or bytes
        end)
      end
      return kit.cpu_ms() - began, bytes
    end
    kit.fill(db, 4)
    local small_ms, small_bytes = cost(10, size)
    local big_ms, big_bytes = cost(1, 10 * size)
    t.between(big_ms, 0, 4 * small_ms + 100, "the CPU time")
    t.between(big_bytes, -math.huge, 25 * math.max(small_bytes, 0) + 8 * kit.MB, "the memory")
  end)
end

local function list(count, make)
  local items = {}
  for i = 1, count do
    items[i] = make and make(i) or i
  end
  return items
end

grows_linearly("pending calls", 3000, function(db, count, peak)
  t.together(count, function(i)
    if i == count then
      peak()
    end
    t.equal(kit.value(db, "SELECT ?::int v", { i }), i)
  end)
end)

grows_linearly("cancelled calls", 3000, function(db, count, peak)
  local futures = list(count, function()
    return db:query_async "SELECT 1"
  end)
  peak()
  for i = count, 1, -1 do
    futures[i]:cancel()
    futures[i]:await()
  end
end)

grows_linearly("rows", 30000, function(db, count, peak)
  local rows = t.ok(db:query("SELECT g, 'name' || g AS name FROM generate_series(1, ?::int) g", { count }))
  peak()
  t.equal(#rows, count)
end)

grows_linearly("parameters", 6000, function(db, count, peak)
  t.equal(kit.value(db, "SELECT cardinality(ARRAY[?::int" .. (", ?"):rep(count - 1) .. "]) v", list(count)), count)
  peak()
end)

grows_linearly("named parameters", 6000, function(db, count, peak)
  local params = {}
  local names = list(count, function(i)
    params["p" .. i] = i
    return ":p" .. i .. "::int"
  end)
  t.equal(kit.value(db, "SELECT cardinality(ARRAY[" .. table.concat(names, ", ") .. "]) v", params), count)
  peak()
end)

grows_linearly("array elements and JSON keys", 20000, function(db, count, peak)
  local object = {}
  for i = 1, count do
    object["key" .. i] = i
  end
  local row = t.ok(db:query_one("SELECT ?::int[] a, ?::json j", { list(count), object }))
  peak()
  t.equal({ #row.a, row.j["key" .. count] }, { count, count })
end)

grows_linearly("SQL length", 100000, function(db, count, peak)
  t.equal(kit.value(db, "SELECT 1 v" .. (" /* ? '' */ -- :a\n"):rep(count)), 1)
  peak()
end)

grows_linearly("bytes of a value", 4 * kit.MB, function(db, count, peak)
  local value = kit.value(db, "SELECT ?::text v", { ("x"):rep(count) })
  peak()
  t.equal(#value, count)
end)

grows_linearly("statements of a batch", 3000, function(db, count, peak)
  local results = t.ok(db:batch(list(count, function(i)
    return { "SELECT ?::int v", { i } }
  end)))
  peak()
  t.equal(results[count].rows[1].v, count)
end)

grows_linearly("distinct statements of a batch", 500, function(db, count, peak)
  local results = t.ok(db:batch(list(count, function(i)
    return { ("SELECT ?::int + %d v"):format(i), { 0 } }
  end)))
  peak()
  t.equal(results[count].rows[1].v, count)
end)

grows_linearly("channels", 300, function(db, count, peak)
  local subs = t.together(count, function(i)
    return t.ok(db:listen("channel" .. i))
  end)
  peak()
  t.ok(db:query("SELECT count(pg_notify('channel' || g, 'hello')) FROM generate_series(1, ?::int) g", { count }))
  for _, results in ipairs(subs) do
    t.equal(t.ok(results[1]:wait(60000)), "hello")
    results[1]:close()
  end
end)

---- The loop's longest pause ----

-- The best of a few tries, since a coarse CPU clock may charge one pause for others.
local function never_holds_the_loop(name, limit_ms, job)
  t.test(("%s never holds the loop for %d ms of CPU"):format(name, limit_ms), function()
    local db, best = patient_pool(), math.huge
    local limit = t.sys.sanitized and 10 * limit_ms or limit_ms
    for _ = 1, 5 do
      collectgarbage()
      best = math.min(best, kit.longest_pause(kit.cpu_ms, function()
        job(db)
        pg.sleep(2)
      end))
      if best < limit then
        return
      end
    end
    error(("it held the loop for %.1f ms"):format(best))
  end)
end

never_holds_the_loop("a result of 200,000 rows", 20, function(db)
  local rows = t.ok(db:query [[SELECT g AS id, 'player' || g AS name, g * 0.5::float8 AS score
    FROM generate_series(1, 200000) g]])
  t.equal(rows[200000], { id = 200000, name = "player200000", score = 100000.0 })
end)

never_holds_the_loop("a 20 MB reply beside a 20 MB parameter", 200, function(db)
  t.together {
    function()
      t.equal(#kit.value(db, "SELECT repeat('x', 20000000) v"), 20000000)
    end,
    function()
      t.equal(kit.value(db, "SELECT length(?::text) v", { ("x"):rep(1000):rep(20000) }), 20000000)
    end,
  }
end)
