-- Every way to write, on every kind of handle, over few connections, with timeouts, closes and cuts.
local flows = require "flows"
local pg = require "pgev"
local t = require "support"

local WORKERS, JOBS = 8, math.tointeger(tonumber(... or 600))
local MARK = "INSERT INTO marks VALUES (?)"

t.sql "CREATE TABLE marks (job int)"

local function budget()
  return { timeout_ms = math.random(3) == 1 and math.random(12) or 20000 }
end

-- Gives first and second, with pauses, and sometimes fails instead of ending.
local function producer(first, second)
  local next_item = flows.yielding(first, second)
  return function()
    pg.sleep(math.random(0, 1))
    return next_item(), math.random(8) == 1 and "a failed producer" or nil
  end
end

-- Each leaves exactly two marks, or none.
local WRITES = {
  function(on, job)
    return on:execute("INSERT INTO marks SELECT ?::int FROM generate_series(1, 2), pg_sleep(0.002)", { job }, budget())
  end,
  function(on, job)
    return on:batch({ { MARK, { job } }, { "SELECT pg_sleep(0.002)" }, { MARK, { job } } }, budget())
  end,
  function(on, job)
    return on:execute_many(MARK, { { job }, { job } }, budget())
  end,
  function(on, job)
    local insert = MARK:gsub("?", job)
    return on:script(("%s; SELECT pg_sleep(0.002); %s"):format(insert, insert), budget())
  end,
  function(on, job)
    return on:copy_rows("marks", { "job" }, producer({ job }, { job }), budget())
  end,
  function(on, job)
    return on:copy_from("COPY marks FROM STDIN", producer(job .. "\n", job .. "\n"), budget())
  end,
  function(on, job)
    local SQL = "COPY (INSERT INTO marks VALUES (%d), (%d) RETURNING repeat('x', 99999)) TO STDOUT"
    return on:copy_to(SQL:format(job, job), function() return math.random(6) > 1 end, budget())
  end,
}

local function read_a_little(on, job)
  local ok, cursor <close> = on:cursor("SELECT ?::int AS job FROM generate_series(1, 3000)", { job }, budget())
  if ok then
    local fetched, rows = cursor:fetch(math.random(4000))
    t.equal(fetched and rows[1].job or job, job)
  end
end

local function write(on, job, depth)
  if math.random(6) == 1 then
    read_a_little(on, job)
  end
  if depth < 3 and math.random(3) == 1 then
    return on:transaction(function(tx)
      if math.random(3) == 1 then
        tx:transaction(function(doomed)
          return false, write(doomed, -job, depth + 2)
        end)
      end
      return write(tx, job, depth + 1)
    end, budget())
  end
  return WRITES[math.random(#WRITES)](on, job)
end

local function perform(db, job)
  if math.random(4) > 1 then
    return write(db, job, 0)
  end
  return db:connection(function(conn)
    conn:execute "SET work_mem = '9MB'"
    return write(conn, job, 0)
  end)
end

local function work(db, outcomes)
  while #outcomes < JOBS do
    local job = #outcomes + 1
    outcomes[job] = "abandoned"
    local ok, err = perform(db, job)
    -- A body that raised met a fault in the driver, or an assertion.
    assert(ok or type(err.cause) ~= "string" or not err.cause:find "%.lua:%d", err)
    outcomes[job] = ok and "done" or err.maybe_applied and "unknown" or "failed: " .. err
    local read, row = db:query_one "SELECT leftovers()"
    t.equal(read and row.leftovers or "", "")
  end
end

local function run(db, disturb)
  local outcomes, workers = {}, {}
  t.sql "TRUNCATE marks"
  for i = 1, WORKERS do
    workers[i] = flows.start(work, db, outcomes)
  end
  while #outcomes < JOBS do
    pg.sleep(math.random(40))
    local i = math.random(WORKERS)
    if workers[i].results then
      workers[i].join()
    end
    assert(coroutine.close(workers[i].coroutine))
    workers[i] = flows.start(work, db, outcomes)
    disturb()
  end
  for _, worker in ipairs(workers) do
    worker.join()
  end
  return outcomes
end

local function audit(db, outcomes)
  flows.assert_clean(db)
  local marks, done = {}, 0
  for job, count in t.sql("SELECT job, count(*) FROM marks GROUP BY 1"):gmatch "(%S+)|(%d+)" do
    assert(outcomes[tonumber(job)], "a savepoint that was rolled back left a mark: " .. job)
    marks[tonumber(job)] = tonumber(count)
  end
  for job, outcome in ipairs(outcomes) do
    local stands = outcome == "done" or not outcome:find "^failed" and marks[job]
    t.equal(marks[job], stands and 2 or nil, ("the marks of job %d (%s)"):format(job, outcome))
    done = done + (outcome == "done" and 1 or 0)
  end
  t.between(done, JOBS // 20, JOBS - 1, "the jobs done")
end

t.test("each write is whole, and as it was reported", function()
  local db = t.pool { pool_size = 2, acquire_timeout_ms = 20000, query_timeout_ms = 20000 }
  audit(db, run(db, collectgarbage))
end)

t.test("the same holds over a slow network that cuts connections", function()
  local proxy = t.proxy()
  local db = t.pool { url = proxy.url, pool_size = 3, acquire_timeout_ms = 20000, query_timeout_ms = 20000 }
  proxy:delay(1)
  local outcomes = run(db, function()
    if db:stats().size == 3 and math.random(4) == 1 then
      proxy[math.random(2) == 1 and "cut_up" or "cut_down"](proxy, math.random(300))
    end
  end)
  proxy:cut_up(1 << 30)
  proxy:cut_down(1 << 30)
  t.eventually(function() return db:ping() end)
  audit(db, outcomes)
end)
