-- A ledger under chaos. The argument is the least number of calls; with one, PgBouncer is left out.
local kit = require "faults.kit"
local pg = require "pgev"
local t = require "support"

local CALLS = math.tointeger(tonumber((...)))
local WORKERS, ACCOUNTS, POOL_SIZE = 256, 200, 8
local QUERY_MS, CALL_MS = 400, 600

local SCHEMA = ([[
  DROP TABLE IF EXISTS accounts, entries, pairs, at_commit CASCADE;
  CREATE TABLE accounts AS SELECT g AS id, 0::int8 AS gold FROM generate_series(1, %d) g;
  ALTER TABLE accounts ADD PRIMARY KEY (id);
  CREATE TABLE entries (id int8, account int, amount int);
  CREATE TABLE pairs (id int8 UNIQUE DEFERRABLE INITIALLY DEFERRED);
  -- Its EXECUTE makes it opaque.
  CREATE OR REPLACE FUNCTION stall(ms int) RETURNS int LANGUAGE plpgsql AS $$
    BEGIN EXECUTE 'SELECT pg_sleep($1 / 1000.0) WHERE $1 > 0' USING ms; RETURN 0; END $$;
  CREATE OR REPLACE FUNCTION stall_commit() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    PERFORM pg_sleep(NEW.ms / 1000.0) WHERE NEW.ms > 0;
    IF NEW.fails THEN RAISE unique_violation; END IF; RETURN NEW; END $$;
  CREATE TABLE at_commit (ms int, fails bool);
  CREATE CONSTRAINT TRIGGER stall AFTER INSERT ON at_commit INITIALLY DEFERRED
    FOR EACH ROW EXECUTE FUNCTION stall_commit()]]):format(ACCOUNTS)
local DEBIT = "UPDATE accounts SET gold = gold - :amount WHERE id = :account RETURNING :id::int8 AS id"
local RECORD = "INSERT INTO entries VALUES (:id, :account, :amount) RETURNING id"
local BOTH = "WITH debit AS (" .. DEBIT .. ") " .. RECORD
local BREAK_AT_COMMIT = "INSERT INTO pairs VALUES (:id), (:id)"
local OPAQUE = BOTH .. " + stall(:ms) AS id"
local DEFERRED = "WITH later AS (INSERT INTO at_commit VALUES (:ms, :fails)), " .. BOTH:sub(#"WITH " + 1)

local EXPECTED = {}
for code in ([[timeout connection_failed connection_lost pool_exhausted
  transaction_rolled_back cancelled]]):gmatch "%S+" do
  EXPECTED[code] = true
end

---- The calls. Each gives ok and its own id, or false and an error. ----

local function id_of(ok, row)
  return ok, ok and row.id or row
end

local function ask(db, sql, entry)
  return id_of(kit.within(CALL_MS, db.query_one, db, sql, entry))
end

local function batch(db, statements)
  local ok, results = kit.within(CALL_MS, db.batch, db, statements)
  return ok, ok and results[2].rows[1].id or results
end

local function transaction(db, entry, ending)
  return kit.within(6 * CALL_MS, db.transaction, db, function(tx)
    local ok, id = ask(tx, DEBIT, entry)
    assert(not ok or id == entry.id, "another caller's result")
    ask(tx, RECORD, entry)
    return ending(tx)
  end)
end

-- A few stall for about as long as a fence's deadline, and the time until a probe.
local function stalling(entry)
  entry.ms = math.random(25) == 1 and math.random(30, 110) or 0
  return entry
end

local function one_off(sql, entry)
  return (sql:gsub("%f[:]:(%a+)", function(name) return tostring(entry[name]) end))
end

local FENCED_KINDS = {
  { share = 60, run = function(db, entry)
    return ask(db, OPAQUE, stalling(entry))
  end },
  { share = 60, run = function(db, entry)
    return ask(db, one_off(OPAQUE, stalling(entry)))
  end },
  { share = 60, run = function(db, entry)
    entry.fails = false
    return ask(db, DEFERRED, stalling(entry))
  end },
  { share = 10, fails = "23505", run = function(db, entry)
    entry.fails, entry.ms = true, math.random(4) == 1 and math.random(30, 110) or 0
    return ask(db, one_off(DEFERRED, entry))
  end },
  { share = 10, run = function(db, entry)
    return batch(db, { { "SELECT stall(:ms)", stalling(entry) }, { BOTH, entry } })
  end },
  { share = 5, run = function(db, entry)
    return id_of(db:query_one(one_off(OPAQUE, stalling(entry)), nil, { timeout_ms = math.random(1, 120) }))
  end },
}

local KINDS = {
  { share = 400, reads = true, run = function(db, entry)
    return ask(db, "SELECT :id::int8 AS id, gold FROM accounts WHERE id = :account", entry)
  end },
  { share = 20, reads = true, run = function(db, entry)
    return ask(db, "SELECT :id::int8 AS id, repeat('x', :amount * 300) AS padding", entry)
  end },
  { share = 10, reads = true, fails = "22012", run = function(db, entry)
    return ask(db, "SELECT :id::int8 / (id - id) AS id FROM accounts WHERE id = :account", entry)
  end },
  { share = 300, run = function(db, entry)
    return ask(db, BOTH, entry)
  end },
  { share = 100, run = function(db, entry)
    return batch(db, { { DEBIT, entry }, { RECORD, entry } })
  end },
  { share = 10, fails = "23505", run = function(db, entry)
    return batch(db, { { DEBIT, entry }, { RECORD, entry }, { BREAK_AT_COMMIT, entry } })
  end },
  { share = 10, run = function(db, entry)
    local future = db:query_one_async(BOTH, entry)
    pg.sleep(math.random(0, 30))
    future:cancel()
    return id_of(future:await())
  end },
  { share = 10, run = function(db, entry)
    return id_of(db:query_one(BOTH, entry, { timeout_ms = math.random(1, 60) }))
  end },
  { share = 100, leases = true, run = function(db, entry)
    return transaction(db, entry, function()
      return entry.id
    end)
  end },
  { share = 10, leases = true, run = function(db, entry)
    return transaction(db, entry, function(tx)
      tx:transaction(function(inner)
        ask(inner, RECORD, entry)
        return false, "undone"
      end)
      return entry.id
    end)
  end },
  { share = 10, fails = true, leases = true, run = function(db, entry)
    return transaction(db, entry, function()
      return false, "undone"
    end)
  end },
  { share = 10, fails = "23505", leases = true, run = function(db, entry)
    return transaction(db, entry, function(tx)
      tx:execute(BREAK_AT_COMMIT, entry)
    end)
  end },
  { share = 5, leases = true, run = function(db, entry)
    return transaction(db, entry, function(tx)
      local ok, cursor <close> = tx:cursor "SELECT generate_series(1, 100)"
      return ok and cursor:fetch(10) and entry.id
    end)
  end },
  { share = 5, leases = true, run = function(db, entry)
    local ok, err = db:copy_rows("entries", { "id", "account", "amount" }, { { entry.id, entry.account, 0 } })
    return ok, ok and entry.id or err
  end },
  { share = 5, run = function(db, entry)
    local ok, err = db:script(one_off(BOTH, entry), { timeout_ms = CALL_MS })
    return ok, ok and entry.id or err
  end },
  -- Holds a row past the guard, so that its neighbours are rerun.
  { share = 2, run = function(db, entry)
    return transaction(db, entry, function(tx)
      tx:query "SELECT pg_sleep(0.08)"
      return entry.id
    end)
  end },
}

-- Transactions break up the queue. Without them, pipelines are long and groups are common. With only fenced calls,
-- a stall always has others behind it.
local DECKS = { {}, {}, {} }
for _, kinds in ipairs { KINDS, FENCED_KINDS } do
  for _, kind in ipairs(kinds) do
    for deck = 1, kinds == FENCED_KINDS and 3 or kind.leases and 1 or 2 do
      for _ = 1, kind.share do
        table.insert(DECKS[deck], kind)
      end
    end
  end
end

-- Makes one call, and gives what its outcome says about its entry.
local function call(db, id, tally)
  local deck = DECKS[id // 700 % #DECKS + 1]
  local kind = deck[math.random(#deck)]
  local ok, got = kind.run(db, { id = id, account = math.random(ACCOUNTS), amount = math.random(100) })
  tally[ok and "ok" or got.code] = (tally[ok and "ok" or got.code] or 0) + 1
  if ok then
    assert(not kind.fails, "a call that cannot succeed did")
    t.equal(got, id, "the result")
    return not kind.reads
  end
  local its_own = got.sqlstate and got.sqlstate == kind.fails
  assert(its_own or EXPECTED[got.code], tostring(got))
  assert(got.code ~= "transaction_rolled_back" or got.cause == "undone", tostring(got))
  if got.retryable then
    pg.sleep(math.random(20))
  end
  return not kind.fails and not kind.reads and kit.outcome(ok, got)
end

---- The faults ----

-- Runs a command while the loop goes on.
local function beside(command)
  local marker = t.tmp .. "/finished"
  assert(os.execute(("({ %s; } >/dev/null 2>&1; touch %s) &"):format(command, marker)))
  t.eventually(function()
    return os.remove(marker)
  end, 100000)
end

local function cutting(direction)
  return function(proxy)
    for _ = 1, 10 do
      proxy[direction](proxy, math.random(20000))
      pg.sleep(20)
    end
  end
end

-- A probing connection is the one that holds a shared advisory lock.
local function kill_probes()
  beside [["$PGEV_PG_BIN/psql" -Xc "DO 'BEGIN FOR i IN 1..200 LOOP
    PERFORM pg_terminate_backend(pid) FROM pg_locks WHERE locktype = ''advisory'' AND mode = ''ShareLock'';
    PERFORM pg_sleep(0.002); END LOOP; END'"]]
end

-- What was held arrives after its callers have given up.
local function silence(proxy)
  proxy:silence()
  pg.sleep(CALL_MS + math.random(600))
  proxy:resume()
end

local FAULTS = {
  cutting "cut_up",
  cutting "cut_down",
  function(proxy)
    proxy:reset()
  end,
  function(proxy)
    proxy:disconnect()
  end,
  function(proxy)
    proxy:drop_replies()
    pg.sleep(100)
    proxy:disconnect()
  end,
  function(proxy)
    proxy:delay(math.random(5, 40))
    proxy:delay_cancel(math.random(300))
    pg.sleep(300)
    proxy:delay(0)
    proxy:delay_cancel(0)
  end,
  silence,
  function()
    beside [["$PGEV_PG_BIN/psql" -Xc "SELECT pg_terminate_backend(pid) FROM pg_stat_activity
      WHERE application_name = 'pgev' AND random() < 0.7"]]
  end,
  kill_probes,
  -- Makes every prepared statement be planned again, after a wait for its lock.
  function()
    beside [["$PGEV_PG_BIN/psql" -Xc "SET lock_timeout = 300; ALTER TABLE accounts ALTER gold SET DEFAULT 0"]]
  end,
  function()
    beside [["$PGEV_POSTGRES" restart "$PGEV_SERVER"]]
  end,
  function()
    beside [["$PGEV_POSTGRES" crash "$PGEV_SERVER"; "$PGEV_POSTGRES" start "$PGEV_SERVER"]]
  end,
}

---- The run ----

-- Calls until `least` have been made and each of the faults has struck.
local function storm(db, proxy, book, least, faults)
  local struck, raging = 0, true
  local function chaos()
    while book.count < least or struck < #faults do
      local target = (book.tally.ok or 0) + math.random(200, CALLS and 3000 or 400)
      t.eventually(function()
        return (book.tally.ok or 0) >= target
      end, 60000)
      struck = struck + 1
      faults[faults[struck] and struck or math.random(#faults)](proxy)
    end
    raging = false
  end
  t.together(WORKERS + 1, function(worker)
    if worker > WORKERS then
      return chaos()
    end
    while raging do
      book.count = book.count + 1
      local id = book.count
      book.outcomes[id] = call(db, id, book.tally)
    end
  end)
end

-- Gives the heap and the descriptors of a full pool at rest.
local function rest(db, proxy)
  t.eventually(function()
    local stats = db:stats()
    return stats.in_use + stats.waiters + stats.pending_async + stats.holding == 0 and db:ping()
  end)
  proxy:disconnect()
  t.eventually(function()
    return db:stats().size == 0
  end)
  kit.recovers(db)
  kit.fill(db, POOL_SIZE)
  return kit.heap(), t.sys.descriptors()
end

local function audit(book)
  kit.until_sql("SELECT count(*) FROM pg_stat_activity WHERE application_name = 'pgev' AND state <> 'idle'", "0")
  kit.audit(t.server, "entries", book.outcomes, book.count)
  t.equal(t.sql [[SELECT count(*) FROM accounts LEFT JOIN
    (SELECT account AS id, sum(amount) FROM entries GROUP BY 1) e USING (id) WHERE gold + coalesce(sum, 0) <> 0]],
    "0", "the accounts that disagree with their entries")
end

local function report(book, stats)
  local parts = {}
  for outcome, count in pairs(book.tally) do
    parts[#parts + 1] = outcome .. "=" .. count
  end
  table.sort(parts)
  io.stderr:write(("%d calls: %s; %d connections, %d reruns, %d cancels, %d withdrawn\n"):format(book.count,
    table.concat(parts, " "), stats.create_total, stats.rerun_total, stats.cancel_total, stats.withdrawn_total))
end

local function balances(proxy, group_commit, faults)
  t.sql(SCHEMA)
  local db = t.pool {
    port = proxy.port,
    pool_size = POOL_SIZE,
    query_timeout_ms = QUERY_MS,
    call_timeout_ms = CALL_MS,
    max_lifetime_ms = 20000,
    statement_cache_size = 100, -- one-off texts fill it before the heap is first measured
    group_commit = group_commit,
    log = function() end,
  }
  local least = CALLS or 5000
  -- Filled beforehand, so that it does not count as growth.
  local book = { count = 0, tally = {}, outcomes = {} }
  for id = 1, least + 200000 do
    book.outcomes[id] = false
  end

  storm(db, proxy, book, least // 5, { table.unpack(FAULTS, 1, 3) })
  local heap, descriptors = rest(db, proxy)
  storm(db, proxy, book, least, faults or FAULTS)
  local heap_after, descriptors_after = rest(db, proxy)
  report(book, db:stats())
  io.stderr:write(("heap %+d bytes, descriptors %+d\n"):format(heap_after - heap, descriptors_after - descriptors))
  audit(book)
  assert(book.tally.connection_lost and book.tally.timeout, "the faults missed")
  t.between(db:stats().withdrawn_total, 1, math.huge, "the calls withdrawn from behind a stall")
  t.between(heap_after - heap, -math.huge, kit.MB, "the heap's growth")
  t.equal(descriptors_after, descriptors, "the descriptors")
  return db:stats()
end

t.test("the ledger balances under chaos", function()
  balances(t.proxy())
end)

t.test("the ledger balances under chaos with group commit", function()
  t.between(balances(t.proxy(), true).group_commit_total, 100, math.huge, "the writes that shared a commit")
end)

t.test("the ledger balances while the server's clock is stepped", function()
  local clock, lead = kit.fake_clock(), 0
  -- It ends ahead of all earlier times, since pg_sleep and statement_timeout wait for that clock.
  local function stepping(seconds)
    return function()
      clock.shift(lead - seconds)
      pg.sleep(400)
      lead = lead + seconds
      clock.shift(lead)
      pg.sleep(400)
    end
  end
  balances(t.proxy(), false, { kill_probes, silence, stepping(2), stepping(3600), stepping(5) })
end)

if not CALLS then
  t.test("the ledger balances under chaos in front of PgBouncer", function()
    local bouncer = kit.bouncer { "pool_mode = transaction", "default_pool_size = " .. POOL_SIZE, supervised = true }
    balances(t.proxy(bouncer))
  end)
end
