-- A fenced call that stalls keeps running, and the calls behind it are withdrawn. Each runs once.
local faults = require "faults.kit"
local kit = require "sharing.kit"
local pg = require "pgev"
local t = require "support"

-- Row 1 waits at the gate, and so does row -1, which then fails.
t.sql [[CREATE FUNCTION gate() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    EXECUTE 'SELECT pg_advisory_xact_lock_shared(1) WHERE abs($1) = 1' USING NEW.id;
    IF NEW.id < 0 THEN RAISE 'refused'; END IF;
    RETURN NEW; END $$;
  CREATE TABLE in_its_body (id int); CREATE TABLE at_commit (id int);
  CREATE TRIGGER gate BEFORE INSERT ON in_its_body FOR EACH ROW EXECUTE FUNCTION gate();
  CREATE CONSTRAINT TRIGGER gate AFTER INSERT ON at_commit INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION gate()]]

local CALLS = 8
local WAITING = "FROM pg_stat_activity WHERE wait_event = 'advisory'"

local function until_at_gate(count)
  faults.until_sql("SELECT count(*) " .. WAITING, tostring(count))
end

-- The delay makes the pool send all of a burst on one connection.
local function distant_pool(server)
  local proxy = t.proxy(server)
  proxy:delay(30)
  local db = kit.pool { port = proxy.port, pool_size = 2 }
  faults.fill(db, 2)
  t.settle(db)
  return db
end

-- Each text is new, so no earlier run that a busy machine made slow can keep it from sharing.
local function insert(db, into, id, options)
  return db:execute_async(("INSERT INTO %s VALUES (%d)"):format(into, id), nil, options)
end

-- Gives the stalled call, once all those behind it have succeeded, and a function that opens the gate.
local function stall(db, into, id)
  local open = kit.hold "SELECT pg_advisory_xact_lock(1)"
  local stalled, behind = insert(db, into, id), {}
  for i = 2, CALLS do
    behind[i - 1] = insert(db, into, i)
    if i == CALLS / 2 then -- the rest go in a segment of their own
      pg.sleep(1)
    end
  end
  for _, future in ipairs(behind) do
    t.equal(t.ok(future:await()).affected, 1)
  end
  until_at_gate(1)
  t.between(db:stats().withdrawn_total, 1, math.huge, "the calls withdrawn")
  return stalled, open
end

local function holds_once(db, into, first)
  t.settle(db)
  t.equal(t.sql("SELECT min(id), count(*), count(DISTINCT id) FROM " .. into),
    ("%d|%d|%d"):format(first, CALLS - first + 1, CALLS - first + 1))
end

local function in_both_places(name, body)
  for _, into in ipairs { "in_its_body", "at_commit" } do
    t.test(("%s (it stalls %s)"):format(name, into:gsub("_", " ")), function()
      t.sql("TRUNCATE " .. into)
      body(into)
    end)
  end
end

for route, server in pairs {
  directly = function() return t.server end,
  ["behind PgBouncer"] = function() return faults.bouncer { "pool_mode = transaction" } end,
} do
  in_both_places("the calls behind a stalled one complete first, and none runs twice: " .. route, function(into)
    local db = distant_pool(server())
    local stalled, open = stall(db, into, 1)
    open()
    t.ok(stalled:await())
    holds_once(db, into, 1)
    t.equal(db:stats().cancel_total, 0)
  end)

  in_both_places("a stalled call that then fails lets none of them run twice: " .. route, function(into)
    local db = distant_pool(server())
    local stalled, open = stall(db, into, -1)
    open()
    local err = t.fails("db_query_failed", stalled:await())
    t.equal({ err.message, err.maybe_applied }, { "refused", false })
    holds_once(db, into, 2)
  end)

  in_both_places("cancelling the stalled call hits no one else: " .. route, function(into)
    local db = distant_pool(server())
    local open = kit.hold "SELECT pg_advisory_xact_lock(1)"
    local futures = {}
    for id = 1, CALLS do
      futures[id] = insert(db, into, id)
    end
    until_at_gate(1)
    futures[1]:cancel()
    for id = 2, CALLS do
      t.ok(futures[id]:await())
    end
    until_at_gate(0)
    open()
    holds_once(db, into, 2)
  end)
end

in_both_places("the calls stay withdrawn when the probing connection is killed", function(into)
  local db = distant_pool()
  local stalled, open = stall(db, into, 1)
  t.equal(t.sql [[SELECT count(pg_terminate_backend(pid, 20000)) FROM
    (SELECT DISTINCT pid FROM pg_locks WHERE locktype = 'advisory' AND mode = 'ShareLock' AND granted) probes]], "1")
  open()
  t.ok(stalled:await())
  holds_once(db, into, 1)
end)

in_both_places("a withdrawn call that then times out is not maybe_applied", function(into)
  local db = distant_pool()
  local open = kit.hold "SELECT pg_advisory_xact_lock(1)"
  -- Their statement is now slow, so the second takes the other connection, and the last stays in the queue.
  local first, second, last = insert(db, into, 1), insert(db, into, 1), insert(db, into, 1, { timeout_ms = 1500 })
  t.equal(t.fails("timeout", last:await()).maybe_applied, false)
  open()
  t.ok(first:await())
  t.ok(second:await())
  t.settle(db)
  t.equal(t.sql("SELECT count(*) FROM " .. into), "2")
  t.equal(db:stats().withdrawn_total, 2)
end)

t.test("a call that no probe could withdraw is maybe_applied when it times out", function()
  t.sql "TRUNCATE in_its_body"
  local db = kit.pool { pool_size = 1 }
  t.ok(db:ping())
  t.settle(db)
  kit.hold "SELECT pg_advisory_xact_lock(1)"
  insert(db, "in_its_body", 1)
  t.equal(t.fails("timeout", insert(db, "in_its_body", 2, { timeout_ms = 500 }):await()).maybe_applied, true)
end)

-- A commit that fails leaves no failed transaction behind, so the next segment's fence must stop itself.
for outcome, id in pairs { succeeds = 1, fails = -1 } do
  in_both_places("a clock set back to when they were sent runs none twice, if the stalled call " .. outcome,
    function(into)
      local clock = faults.fake_clock()
      local db = distant_pool()
      local stalled, open = stall(db, into, id)
      clock.stop_at(tonumber(t.sql("SELECT date_part('epoch', xact_start) " .. WAITING)))
      open()
      t.equal((stalled:await()), id == 1)
      holds_once(db, into, id == 1 and 1 or 2)
    end)
end

for _, step in ipairs { 3600, -3600 } do
  t.test("calls share again after the server's clock is stepped by " .. step, function()
    t.sql "TRUNCATE in_its_body"
    local clock = faults.fake_clock()
    local db = distant_pool()
    clock.shift(step)
    t.together(CALLS, function(id) t.ok(insert(db, "in_its_body", 100 + id):await()) end)
    t.sql "TRUNCATE in_its_body"
    t.settle(db)
    local stalled, open = stall(db, "in_its_body", 1)
    open()
    t.ok(stalled:await())
    holds_once(db, "in_its_body", 1)
  end)
end

-- 2 GB. The setting makes it opaque, so that no guard stops it.
local FLOOD = "SELECT repeat('x', 2000), current_setting('jit'), generate_series(1, 1000000)"

local function flood(db)
  local futures = { db:query_async(FLOOD) }
  for id = 2, CALLS do
    futures[id] = insert(db, "in_its_body", id)
  end
  t.fails("result_too_large", futures[1]:await())
  return futures
end

t.test("the calls behind a result that never pauses are withdrawn, so that it can be stopped", function()
  t.sql "TRUNCATE in_its_body"
  local db = kit.pool { pool_size = 2, max_result_bytes = faults.MB }
  faults.fill(db, 2)
  t.settle(db)
  local futures = flood(db)
  for id = 2, CALLS do
    t.ok(futures[id]:await())
  end
  holds_once(db, "in_its_body", 2)
end)

t.test("with no connection to withdraw them, such a result is still stopped", function()
  local db = kit.pool { pool_size = 1, max_result_bytes = faults.MB }
  t.ok(db:ping())
  t.settle(db)
  t.equal(t.fails("connection_lost", flood(db)[2]:await()).maybe_applied, true)
end)
