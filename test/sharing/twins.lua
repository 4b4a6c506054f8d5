-- Identical reads that wait together share one run, and nothing else.
local kit = require "sharing.kit"
local pg = require "pgev"
local t = require "support"

t.sql [[CREATE TABLE scores AS SELECT g AS id, g % 3 AS league, 0 AS points FROM generate_series(1, 30) g;
  CREATE TABLE pause AS SELECT 1 AS rounds;
  CREATE SEQUENCE tickets]]

-- The time of its statement tells one run from another.
local BOARD = "SELECT statement_timestamp()::text AS run, array_agg(id ORDER BY id) AS ids FROM scores"
local LEAGUE = BOARD .. " WHERE league = ANY(?)"
local SLOW = BOARD .. " WHERE (SELECT count(*) FROM (SELECT generate_series(1, rounds) FROM pause) g) > 0"

local function count_keys(set)
  local count = 0
  for _ in pairs(set) do
    count = count + 1
  end
  return count
end

-- Gives the rows of 40 calls that are made at once, and how many runs they came from.
local function burst(db, sql, params, options)
  local rows, runs = {}, {}
  t.together(40, function(i)
    rows[i] = t.ok(db:query_one(sql, params and params(i), options))
    runs[rows[i].run] = true
  end)
  return rows, count_keys(runs)
end

local function until_shared(db, sql, params)
  t.eventually(function() return select(2, burst(db, sql, params)) == 1 end, 30000)
end

t.test("calls with no parameters share a run, but no table", function()
  local db = kit.pool()
  until_shared(db, BOARD)
  local rows = burst(db, BOARD)
  local tables = {}
  for _, row in ipairs(rows) do
    t.equal(#row.ids, 30)
    tables[row], tables[row.ids] = true, true
  end
  t.equal(count_keys(tables), 80)
end)

t.test("only equal parameters share one", function()
  local db = kit.pool()
  until_shared(db, LEAGUE, function() return { { 1 } } end)
  local leagues = { { 0 }, { 1 }, { 0, 1 }, { "1" }, {} }
  local sizes = { 10, 10, 20, 10 }
  local rows, runs = burst(db, LEAGUE, function(i) return { leagues[i % 5 + 1] } end)
  for i, row in ipairs(rows) do
    t.equal(row.ids and #row.ids, sizes[i % 5 + 1])
    t.equal(row.ids and row.ids[1], ({ 3, 1, 1, 1 })[i % 5 + 1])
  end
  t.between(runs, 5, 20) -- each of 4 connections may run each
end)

t.test("a read that may vary, and one that opts out, run for each call", function()
  local db = kit.pool { pool_size = 1 } -- two backends may start in the same microsecond
  until_shared(db, BOARD)
  t.equal(select(2, burst(db, BOARD, nil, { pipeline = false })), 40)
  for _ = 1, 20 do
    t.equal(select(2, burst(db, "SELECT random() AS run")), 40)
    t.equal(select(2, burst(db, "SELECT nextval('tickets') AS run")), 40)
    t.settle(db)
  end
end)

t.test("a read made after a write has returned sees it", function()
  local db = kit.pool()
  local sql = "SELECT statement_timestamp()::text AS run, points FROM scores WHERE id = 1"
  until_shared(db, sql)
  kit.busy(db, function()
    for points = 1, 200 do
      t.ok(db:execute("UPDATE scores SET points = ? WHERE id = 1", { points }))
      t.equal(t.ok(db:query_one(sql)).points, points)
    end
  end, function() t.ok(db:query_one(sql)) end)
end)

for name, pause in pairs { quick = 1, slow = 3000000 } do
  t.test("of a " .. name .. " read, each keeps its own cancel and its own timeout", function()
    local db = kit.pool()
    t.sql("UPDATE pause SET rounds = " .. pause)
    until_shared(db, SLOW)
    local release = kit.hold "LOCK scores"
    local futures = {}
    for i = 1, 20 do
      futures[i] = db:query_one_async(SLOW, nil, i % 5 == 3 and { timeout_ms = 200 } or nil)
    end
    pg.sleep(5)
    for i = 1, 20, 5 do -- the first of all leads
      futures[i]:cancel()
    end
    for i = 3, 20, 5 do
      t.equal(select(2, futures[i]:await()).code, "timeout")
    end
    release()
    local runs = {}
    for i, future in ipairs(futures) do
      local ok, answer = future:await()
      t.equal(ok or answer.code, i % 5 == 1 and "cancelled" or i % 5 == 3 and "timeout" or true)
      runs[ok and answer.run or runs] = true
    end
    t.between(count_keys(runs) - 1, 1, 11)
  end)
end

t.test("each gets the error of a run that fails, or that is too large", function()
  local db = kit.pool { max_result_bytes = 100000 }
  local sql = "SELECT statement_timestamp()::text AS run, repeat('x', 1000000 / rounds) FROM pause"
  t.sql "UPDATE pause SET rounds = 1000"
  until_shared(db, sql)
  for rounds, code in pairs { [0] = "db_query_failed", [1] = "result_too_large" } do
    t.sql("UPDATE pause SET rounds = " .. rounds)
    t.together(20, function() t.equal(select(2, db:query_one(sql)).code, code) end)
  end
end)
