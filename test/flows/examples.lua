-- The programs in docs/examples.
local flows = require "flows"
local pg = require "pgev"
local t = require "support"

local FOLDER = t.root .. "/docs/examples/"

local function run(name)
  return t.shell.run { "timeout", "25", t.shell.env "PGEV_LUA", FOLDER .. name }
end

t.main_thread("the wallet tells a debit, a duplicate and too little gold apart", function()
  t.equal(run "wallet.lua",
    "a sword for 60:\tdebited\nthe same order:\tduplicate\na shield for 60:\ttoo_little_gold\ngold left:\t40")
end)

local function load_quietly(name)
  return assert(loadfile(FOLDER .. name, "t", setmetatable({ print = tostring }, { __index = _G })))()
end

-- Leaves 40 gold in wallet 1.
local function load_debit()
  t.sql "DROP TABLE IF EXISTS wallets, debits"
  return load_quietly "wallet.lua"
end

t.main_thread("a debit whose outcome was unknown is settled by repeating it", function()
  local debit, proxy, seen = load_debit(), t.proxy(), {}
  t.sql "UPDATE wallets SET gold = 1000"
  for try = 1, 1000 do
    local db <close> = t.pool { url = proxy.url, pool_size = 1 }
    t.ok(db:ping())
    proxy:cut_down(try * 7)
    local outcome = debit(db, "try " .. try, 1, 1)
    proxy:cut_down(1 << 30)
    local again = debit(db, "try " .. try, 1, 1)
    seen[outcome .. ", " .. again] = true
    t.equal(flows.value(db, "SELECT gold FROM wallets"), 1000 - try)
    if outcome == "debited" then
      break
    end
  end
  seen["unknown, debited"] = nil -- only if a cut falls exactly between the last answer and the COMMIT
  t.equal(seen, { ["failed, debited"] = true, ["unknown, duplicate"] = true, ["debited, duplicate"] = true })
end)

t.main_thread("debits that race take the gold once, and never overdraw", function(db)
  local debit, tally = load_debit(), {}
  t.together(40, function(i)
    local outcome = debit(db, "race " .. i % 10, 1, 10)
    tally[outcome] = (tally[outcome] or 0) + 1
  end)
  t.equal(tally, { debited = 4, duplicate = 12, too_little_gold = 24 })
  t.equal(t.sql "SELECT gold FROM wallets", "0")
end)

t.main_thread("the job queue runs each job once, without waiting for a poll", function()
  t.equal(run "job_queue.lua", "20 sent, 1 failed")
  t.equal(t.sql "SELECT count(DISTINCT uid) FROM mail", "20")
  t.contains(t.sql "SELECT failure FROM jobs", "mail_uid_check")
end)

t.main_thread("the cache follows a change, and one that it missed", function()
  local output = run "cache.lua"
  t.contains(output, "at first:\t60\nafter a change:\t70\n")
  t.contains(output, "after a missed change:\t80")
end)

t.main_thread("the live cache follows changes, one that it missed, and its own writes", function()
  t.sql "DROP TABLE IF EXISTS prices"
  t.equal((run "live_cache.lua":gsub("pgev: warning[^\n]*\n", "")), "at first:\t60\nafter an update:\t70\n"
    .. "after a missed update:\t80\nafter a new name:\tnil\t80\nafter 300 increments:\t380")
end)

t.main_thread("the live cache keeps its increments over late echoes, gaps and a load that fails", function()
  t.sql "DROP TABLE IF EXISTS prices; DROP PUBLICATION IF EXISTS shop"
  local price_cache = load_quietly "live_cache.lua"
  local proxy = t.proxy()
  proxy:delay(10)
  t.together(1, function()
    local cache = price_cache(t.pool { listen_url = proxy.url })
    for i = 1, 300 do
      cache.set("blade", cache.get "blade" + 1)
      if i % 100 == 50 then
        proxy:reset()
      end
      if i % 5 == 0 then
        t.ok(cache.save():await())
      end
      pg.sleep(2)
    end
    t.equal({ cache.get "blade", t.sql "SELECT gold FROM prices" }, { 680, "680" })
    local admin = t.pool() -- these wait for any load that is under way, so they must not hold the loop
    t.ok(admin:script "ALTER TABLE prices RENAME gold TO silver")
    proxy:reset()
    t.logged "on_gap raised"
    t.ok(admin:script "ALTER TABLE prices RENAME silver TO gold; UPDATE prices SET gold = 1")
    t.eventually(function()
      return cache.get "blade" == 1
    end)
  end)
end)

t.main_thread("the C program moves the gold", function()
  t.sql(t.shell.read(FOLDER .. "schema.sql"))
  t.equal(t.shell.run { t.build .. "/test/flows/transfer" }, "ash has 450\nbirch has 170")
end)
