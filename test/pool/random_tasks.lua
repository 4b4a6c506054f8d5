-- Uses the Lua API at random, with closes, cancels, collections and cuts, and checks every write's
-- outcome against the table afterwards. The argument is the number of rounds.
local pg = require "pgev"
local t = require "support"

local ROUNDS, TASKS = tonumber(... or 2), 400
local NEVER, MAYBE, SURELY = 1, 2, 3
local INSERT = "INSERT INTO ledger VALUES (?)"
local READS = {
  "SELECT ?::int n FROM sleepy",
  "SELECT ?::int n, chatter()",
  "SELECT ?::int n FROM generate_series(1, 3000)",
}
local random = math.random

local db, proxy, ledger, threads, futures, faults
-- The handles on which a future has outlived the function that started it.
local has_stray = setmetatable({}, { __mode = "k" })

local function one_in(n)
  return random(n) == 1
end

local function pick(list)
  return list[random(#list)]
end

-- A write or a level counts if it and all the levels around it do. One that is cut off may count.
local function new_entry(level, rows)
  local entry = { id = #ledger + 1, level = level, rows = rows, fate = MAYBE }
  ledger[entry.id] = entry
  return entry
end

local function record(entry, ok, err)
  entry.fate = ok and SURELY or err.maybe_applied and MAYBE or NEVER
  if not ok and (err.message:find "server has ended" or err.message:find "out of turn" or err.sqlstate == "25P02") then
    faults[#faults + 1] = tostring(err)
  end
end

local function options()
  return one_in(12) and { timeout_ms = random(20) } or nil
end

local function disturb()
  local co = threads[#threads - random(0, 10)]
  local f = futures[#futures - random(0, 5)]
  if one_in(3) then
    collectgarbage(one_in(8) and "collect" or "step")
  elseif one_in(2) and f then
    f:cancel()
  elseif co and coroutine.status(co) == "suspended" then
    coroutine.close(co)
  end
end

local actions = {}

local function act(handle, level, depth)
  local action = actions[random(#actions)]
  action(handle, level, depth + 1)
end

local function act_often(handle, level, depth)
  for _ = 1, depth < 3 and random(0, 3) or 0 do
    act(handle, level, depth)
  end
end

local function write(handle, level)
  local entry = new_entry(level, 1)
  local sql = one_in(4) and "INSERT INTO ledger SELECT ? FROM sleepy" or INSERT
  record(entry, handle:execute(sql, { entry.id }, options()))
end

local function read(handle)
  local n = random(1000)
  local ok, rows = handle:query(pick(READS), { n }, options())
  assert(not ok or rows[#rows].n == n, "another caller's rows")
end

local function write_many(handle, level)
  local entry, rows = new_entry(level, 50), {}
  for i = 1, entry.rows do
    rows[i] = { entry.id }
  end
  if one_in(2) then
    record(entry, handle:execute_many(INSERT, rows, options()))
  else
    record(entry, handle:copy_rows("ledger", { "id" }, rows, options()))
  end
end

local function write_later(handle, level)
  local entry = new_entry(level, 1)
  local f = handle:execute_async(INSERT, { entry.id })
  futures[#futures + 1] = f
  if one_in(2) then
    record(entry, f:await())
  end
end

local function transact(handle, level, depth)
  local entry = new_entry(level, 0)
  record(
    entry,
    handle:transaction(function(tx)
      act_often(tx, entry, depth)
      return not one_in(8), "changed its mind"
    end)
  )
end

local function transact_later(handle, level, depth)
  local entry = new_entry(level, 0)
  local f = handle:transaction_async(function(tx)
    act_often(tx, entry, depth)
  end)
  futures[#futures + 1] = f
  record(entry, f:await())
end

local function transact_explicitly(handle, level, depth)
  local entry = new_entry(level, 0)
  local ok, tx <close> = handle:begin()
  entry.fate = NEVER
  if ok then
    act_often(tx, entry, depth)
    if not one_in(4) then
      entry.fate = MAYBE
      record(entry, tx:commit())
    end
  end
end

local function connect(handle, _, depth)
  if handle.connection then
    handle:connection(function(conn)
      local ok, err = pcall(act_often, conn, nil, depth)
      -- A stray future's COPY rightly refuses the calls beside it.
      if not ok and not (has_stray[conn] and tostring(err):find "busy with a COPY") then
        error(err, 0)
      end
    end)
  end
end

local function browse(handle)
  local ok, cursor <close> = handle:cursor "SELECT generate_series(1, 100)"
  if ok then
    cursor:fetch(random(150))
  end
end

local function export(handle)
  handle:copy_to("COPY (SELECT generate_series(1, 30000)) TO STDOUT", function()
    disturb()
    assert(not one_in(4), "no room")
  end)
end

local function import(handle, level)
  local entry, given = new_entry(level, 3), 0
  record(
    entry,
    handle:copy_from("COPY ledger FROM STDIN", function()
      given = given + 1
      if one_in(2) then
        pg.sleep(random(0, 1))
      end
      disturb()
      assert(not one_in(12), "no input")
      return given <= entry.rows and entry.id .. "\n" or nil
    end, options())
  )
end

local function generate(handle, level, depth)
  pg.wrap(act)(handle, level, depth)
end

local function branch(handle, level, depth)
  local f = handle:async(act, handle, level, depth)
  futures[#futures + 1] = f
  local _ <close> = setmetatable({}, {
    __close = function()
      has_stray[handle] = has_stray[handle] or not f:is_ready()
    end,
  })
  if one_in(3) then
    pg.sleep(random(0, 2))
    f:cancel()
  end
  f:await()
end

local function rest()
  pg.sleep(random(0, 3))
  disturb()
end

actions = {
  write, write, write, read, write_many, write_later, transact, transact, transact_later, transact_explicitly,
  connect, connect, browse, export, import, generate, branch, branch, rest,
}

-- Hooks and finalizers cannot yield, so their calls block.
local function meddle()
  disturb()
  if one_in(10) and db:transaction_level() == 0 then
    pcall(write, db)
  end
end

local function open_pool()
  db = pg.pool {
    port = proxy.port,
    pool_size = random(4),
    query_timeout_ms = 500,
    statement_cache_size = pick { 0, 2, 256 },
    log = disturb,
    on_notice = meddle,
    on_query = one_in(2) and function()
      if one_in(10) then
        disturb()
      end
    end or nil,
  }
end

local function note_raise(err)
  if not (pg.is_error(err) and err.code == "cancelled") then
    faults[#faults + 1] = tostring(err)
  end
end

local function run_tasks(cuts)
  for _ = 1, TASKS do
    threads[#threads + 1] = pg.spawn(act, db, nil, 0)
    if one_in(10) then
      setmetatable({}, { __gc = disturb })
    elseif cuts and one_in(40) then
      proxy[pick { "cut_up", "cut_down" }](proxy, random(500))
    elseif one_in(200) then
      local old <close> = db
      open_pool()
      if one_in(2) then
        old:close(20)
      end
    end
    pg.sleep(db:stats().waiters > 8 and 10 or random(0, 2))
  end
  for _, co in ipairs(threads) do
    t.eventually(function()
      return coroutine.status(co) == "dead"
    end)
  end
  t.eventually(function()
    local stats = db:stats()
    return stats.in_use + stats.holding + stats.waiters + stats.pending_async == 0
  end)
  t.ok(db:close())
end

local function fate_of(entry)
  return entry and math.min(entry.fate, fate_of(entry.level)) or SURELY
end

local function audit()
  t.eventually(function()
    return t.sql "SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'client backend'" == "1"
  end)
  for id, count in t.sql("SELECT id, count(*) FROM ledger GROUP BY id"):gmatch "(%d+)|(%d+)" do
    ledger[tonumber(id)].found = tonumber(count)
  end
  for _, entry in ipairs(ledger) do
    local fate = fate_of(entry)
    local right = entry.found == entry.rows and fate ~= NEVER or not entry.found and (entry.rows == 0 or fate ~= SURELY)
    assert(right, ("write %d has fate %d, and %s of its %d rows"):format(entry.id, fate, entry.found, entry.rows))
  end
end

t.test("every write ends as its caller was told, whatever is closed, cancelled, collected or cut", function()
  t.sql [[CREATE TABLE ledger (id int);
    CREATE VIEW sleepy AS SELECT 1 FROM pg_sleep(CASE WHEN random() < 0.05 THEN 0.06 ELSE 0.001 END);
    CREATE FUNCTION chatter() RETURNS void LANGUAGE plpgsql AS $$ BEGIN RAISE NOTICE 'a'; END $$]]
  pg.on_error(note_raise)
  for round = 1, ROUNDS do
    t.sql "TRUNCATE ledger"
    proxy, ledger, threads, futures, faults = t.proxy(), {}, {}, {}, {}
    open_pool()
    run_tasks(round % 2 == 0)
    audit()
    t.equal(faults, {})
  end
end)
