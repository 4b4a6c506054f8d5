-- A debit that is safe to repeat. Run it with: ./run lua docs/examples/wallet.lua
local pg = require "pgev"

-- The caller picks `request` once per purchase, and uses it for every try. The outcome is one of:
--   "debited"          this call took the gold
--   "duplicate"        an earlier call with this request took it
--   "too_little_gold"  nothing was taken
--   "failed", err      this call took nothing
--   "unknown", err     it may have been taken: repeat the call until one of the first three comes
local function debit(db, request, uid, amount)
  local ok, result = db:transaction(function(tx)
    -- If an earlier try is still committing, this waits for its outcome.
    local _, claim = assert(tx:execute(
      "INSERT INTO debits (request, uid, amount) VALUES (?, ?, ?) ON CONFLICT (request) DO NOTHING",
      { request, uid, amount }))
    if claim.affected == 0 then
      return "duplicate"
    end
    local _, payment = assert(tx:execute(
      "UPDATE wallets SET gold = gold - :amount WHERE uid = :uid AND gold >= :amount",
      { uid = uid, amount = amount }))
    if payment.affected == 0 then
      return false, "too_little_gold" -- rolls the claim back too
    end
    return "debited"
  end, { attempts = 3 })

  if ok then
    return result
  elseif result.cause == "too_little_gold" then
    return "too_little_gold"
  end
  return result.maybe_applied and "unknown" or "failed", result
end

pg.run(function()
  local db <close> = pg.pool()
  assert(db:script [[
    CREATE TABLE wallets (uid int PRIMARY KEY, gold bigint NOT NULL CHECK (gold >= 0));
    CREATE TABLE debits (
      request text PRIMARY KEY,
      uid int NOT NULL REFERENCES wallets,
      amount bigint NOT NULL CHECK (amount > 0)
    );
    INSERT INTO wallets VALUES (1, 100);
  ]])

  print("a sword for 60:", debit(db, "order-1", 1, 60))
  print("the same order:", debit(db, "order-1", 1, 60))
  print("a shield for 60:", debit(db, "order-2", 1, 60))
  local _, wallet = assert(db:query_one "SELECT gold FROM wallets WHERE uid = 1")
  print("gold left:", wallet.gold)
end)

return debit
