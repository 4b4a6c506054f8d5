-- 200 coroutines move gold between 20 accounts while everything that can go wrong does.
local flows = require "flows"
local pg = require "pgev"
local t = require "support"

local TELLERS, ACCOUNTS, OPENING = 200, 20, 1000
local TRANSFERS_EACH = math.tointeger(tonumber(... or 3))

t.sql [[
  CREATE TABLE accounts (id int PRIMARY KEY, gold int NOT NULL CHECK (gold >= 0));
  -- No key: a transfer made twice must show.
  CREATE TABLE moves (transfer int, leg int, payer int, payee int, amount int)]]

local function open_bank()
  t.sql(("TRUNCATE accounts, moves; INSERT INTO accounts SELECT generate_series(1, %d), %d"):format(ACCOUNTS, OPENING))
  return { transfers = {}, tellers = {}, seen = {} }
end

local function mishap(tx)
  local roll = math.random(60)
  if roll == 1 then
    error("a raise", 0)
  elseif roll == 2 then
    tx:query("SELECT pg_sleep(1)", nil, { timeout_ms = math.random(10) })
  elseif roll == 3 then
    tx:query("SELECT 1", nil, { timeout_ms = 1 })
  elseif roll < 12 then
    pg.sleep(math.random(0, 2))
  end
end

-- Ignores every result. Gives the legs that stand if this level does.
local function move(tx, transfer, depth)
  local payer, payee, amount = math.random(ACCOUNTS), math.random(ACCOUNTS), math.random(400)
  transfer.last_leg = transfer.last_leg + 1
  local legs = { transfer.last_leg }
  tx:execute("UPDATE accounts SET gold = gold - ? WHERE id = ?", { amount, payer })
  mishap(tx)
  if depth < 3 and math.random(3) == 1 then
    local ok, inner = tx:transaction(function(savepoint)
      return move(savepoint, transfer, depth + 1)
    end)
    if ok then
      table.move(inner, 1, #inner, 2, legs)
    end
  end
  tx:execute("UPDATE accounts SET gold = gold + ? WHERE id = ?", { amount, payee })
  tx:execute("INSERT INTO moves VALUES (?, ?, ?, ?, ?)", { transfer.id, legs[1], payer, payee, amount })
  mishap(tx)
  return legs
end

local function make_transfer(bank, db, teller)
  local transfer = { id = #bank.transfers + 1, last_leg = 0, hooks = 0 }
  bank.transfers[transfer.id] = transfer
  local ok, err = db:transaction(function(tx)
    transfer.legs, bank.busy = nil, teller
    tx:after_commit(function() transfer.hooks = transfer.hooks + 1 end)
    transfer.legs = move(tx, transfer, 1)
  end, { attempts = math.random(3), isolation = math.random(4) == 1 and "serializable" or nil })
  assert(ok or err.code ~= "transaction_rolled_back" or err.cause == "a raise", err)
  transfer.outcome = ok and "committed" or err.maybe_applied and "unknown" or "failed"
  bank.seen[ok and "committed" or err.code] = true
end

local function run_bank(bank, db, disturb)
  for i = 1, TELLERS do
    local teller = {}
    bank.tellers[i] = teller
    teller.task = flows.start(function()
      for _ = 1, TRANSFERS_EACH do
        make_transfer(bank, db, teller)
      end
    end)
  end
  local turns = 0
  for _, teller in ipairs(bank.tellers) do
    while not (teller.task.results or teller.closed) do
      pg.sleep(math.random(30) * TRANSFERS_EACH / 3)
      turns = turns + 1
      local victim = math.random(3) > 1 and bank.busy or bank.tellers[math.random(TELLERS)]
      if turns <= TELLERS // 2 and not victim.task.results then
        victim.closed, bank.seen.closed = assert(coroutine.close(victim.task.coroutine)), true
      end
      disturb()
    end
    if not teller.closed then
      teller.task.join()
    end
  end
end

local function audit(bank, db)
  flows.assert_clean(db)
  t.equal(t.sql "SELECT sum(gold) FROM accounts", tostring(ACCOUNTS * OPENING))
  t.equal(t.sql([[SELECT id FROM accounts WHERE gold <> ]] .. OPENING .. [[
    + (SELECT coalesce(sum(amount), 0) FROM moves WHERE payee = id)
    - (SELECT coalesce(sum(amount), 0) FROM moves WHERE payer = id)]]), "", "the accounts that do not add up")
  local recorded = {}
  local listing = t.sql "SELECT transfer, string_agg(leg::text, ',' ORDER BY leg) FROM moves GROUP BY 1"
  for id, legs in listing:gmatch "(%d+)|(%S+)" do
    recorded[tonumber(id)] = legs
  end
  for id, transfer in ipairs(bank.transfers) do
    local outcome = transfer.outcome or "abandoned"
    local stands = outcome == "committed" or outcome ~= "failed" and recorded[id]
    local label = ("transfer %d (%s)"):format(id, outcome)
    t.equal(recorded[id], stands and table.concat(transfer.legs or {}, ",") or nil, label)
    t.equal(transfer.hooks, outcome == "committed" and 1 or 0, label)
  end
  for _, kind in ipairs { "committed", "closed", "timeout", "transaction_aborted", "transaction_rolled_back" } do
    assert(bank.seen[kind], "no transfer ended with " .. kind)
  end
end

local function bank_pool(url, group_commit)
  return t.pool {
    url = url,
    pool_size = 6,
    group_commit = group_commit,
    acquire_timeout_ms = 60000,
    query_timeout_ms = 60000,
    settings = { deadlock_timeout = "10ms" },
  }
end

t.test("the total never changes, and each outcome agrees with the ledger", function()
  local bank, db = open_bank(), bank_pool(t.server.url)
  run_bank(bank, db, function()
    t.equal(flows.value(flows.witness, "SELECT sum(gold) FROM accounts"), ACCOUNTS * OPENING)
  end)
  audit(bank, db)
  t.contains(t.server:log(), "deadlock detected")
end)

t.test("the same holds while connections are cut at random bytes", function()
  local bank, proxy = open_bank(), t.proxy()
  local db = bank_pool(proxy.url)
  run_bank(bank, db, function()
    if db:stats().holding > 1 and math.random(3) == 1 then
      proxy[math.random(2) == 1 and "cut_up" or "cut_down"](proxy, math.random(500))
    end
  end)
  proxy:cut_up(1 << 30)
  proxy:cut_down(1 << 30)
  t.eventually(function() return db:ping() end)
  audit(bank, db)
  assert(bank.seen.connection_lost)
end)

-- One statement for each step, so that a whole transfer can join a group commit.
local function batch_transfer(db, id)
  local payer, payee, amount = math.random(ACCOUNTS), math.random(ACCOUNTS), math.random(40)
  local is_overdraft = math.random(40) == 1
  local ok, err = db:batch {
    { "UPDATE accounts SET gold = gold - ? WHERE id = ?", { is_overdraft and 10 ^ 6 // 1 or amount, payer } },
    { "UPDATE accounts SET gold = gold + ? WHERE id = ?", { amount, payee } },
    { "INSERT INTO moves VALUES (?, 1, ?, ?, ?)", { id, payer, payee, amount } },
  }
  assert(not (ok and is_overdraft), "an overdraft was let through")
  -- No other transfer is large enough to empty an account of these.
  assert(ok or err.code ~= "constraint_violation" or is_overdraft, "another caller's failure")
  assert(ok or is_overdraft or err.retryable, err)
  return ok and "committed" or err.maybe_applied and "unknown" or "failed"
end

t.test("the same holds under group commit, beside transactions and through a crash", function()
  local bank, db = open_bank(), bank_pool(t.server.url, true)
  run_bank(bank, db, function() end)
  audit(bank, db)

  open_bank()
  t.sql "UPDATE accounts SET gold = 100000"
  local outcomes, is_open = {}, true
  local function until_grouped(more)
    local target = db:stats().group_commit_total + more
    t.eventually(function() return db:stats().group_commit_total >= target end, 30000)
  end
  t.together(33, function(teller)
    if teller == 33 then
      until_grouped(300)
      t.server:crash()
      t.server:start()
      until_grouped(300)
      is_open = false
    end
    while is_open do
      local id = #outcomes + 1
      outcomes[id] = "pending"
      outcomes[id] = batch_transfer(db, id)
    end
  end)
  t.equal(t.sql [[SELECT id FROM accounts WHERE gold <> 100000
    + (SELECT coalesce(sum(amount), 0) FROM moves WHERE payee = id)
    - (SELECT coalesce(sum(amount), 0) FROM moves WHERE payer = id)]], "", "the accounts that do not add up")
  local times = {}
  for id, count in t.sql("SELECT transfer, count(*) FROM moves GROUP BY 1"):gmatch "(%d+)|(%d+)" do
    times[tonumber(id)] = tonumber(count)
  end
  for id, outcome in ipairs(outcomes) do
    local stands = outcome == "committed" or outcome == "unknown" and times[id]
    t.equal(times[id], stands and 1 or nil, ("transfer %d (%s)"):format(id, outcome))
  end
end)
