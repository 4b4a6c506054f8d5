-- The exactly-once recipe gives each row one effect, through kills and failovers.
local Cluster = require "changes.cluster"
local changes = require "changes"
local kit = require "faults.kit"
local pg = require "pgev"
local t = require "support"

local KEEPS_SLOTS = Cluster.KEEPS_SLOTS
local DIGEST = "SELECT count(*), md5(string_agg(uid::text, ' ' ORDER BY uid)) FROM "
local LOAD, MIDWAY = 0, 1 -- the advisory locks that the consumer takes

t.before_each(function()
  t.sql "DROP TABLE IF EXISTS effects, loads, consumers; CREATE TABLE effects (uid int); CREATE TABLE loads ()"
end)

local function new_consumer(url, failover)
  local consumer, output, pid = {}, nil, nil
  function consumer.start()
    output = assert(io.popen(('exec "$PGEV_LUA" test/changes/consumer.lua %s %s'):format(url, failover)))
    pid = assert(output:read "n")
  end
  function consumer.kill()
    if pid then
      t.shell.run { "kill", "-KILL", pid }
      pid = nil
      output:close()
    end
  end
  t.defer(consumer.kill)
  return consumer
end

local function await_effects(source, loads)
  local want = source:sql(DIGEST .. "players") .. "|" .. loads
  local sql = ("SELECT *, (SELECT count(*) FROM loads) FROM (%s effects) digest"):format(DIGEST)
  pcall(t.eventually, function()
    return t.sql(sql) == want
  end, 40000)
  t.equal(t.sql(sql), want)
end

-- Runs before, waits until the consumer is held at the lock, and runs meanwhile.
local function hold_at(lock, before, meanwhile)
  t.ok(t.pool():transaction(function(tx)
    t.ok(tx:query("SELECT pg_advisory_xact_lock(?)", { lock }))
    before()
    kit.until_sql("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND NOT granted", "1")
    meanwhile()
  end, { idle_ms = 0 }))
end

t.test("kills at any moment neither drop nor double an effect", function(db)
  local consumer, uid = new_consumer(t.server.url), 0
  local function write()
    for _ = 1, 10 do
      local rows = math.random(3) == 1 and math.random(3000) or 1
      t.ok(db:execute("INSERT INTO players SELECT generate_series(?::int, ?)", { uid + 1, uid + rows }))
      uid = uid + rows
    end
  end
  write()
  hold_at(LOAD, consumer.start, consumer.kill)
  write()
  consumer.start()
  await_effects(t.server, 1)
  local faults = {
    function()
      consumer.kill()
      write()
      consumer.start()
    end,
    changes.kill_walsenders,
    function()
      t.sql "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'consumer'"
    end,
  }
  for round = 1, 24 do
    write()
    pg.sleep(math.random(0, 60))
    faults[round % 4 % 3 + 1]()
  end
  write()
  await_effects(t.server, 1)
end)

-- Each makes the standby's state at the promotion, and gives whether that has all that the consumer got.
local FAILOVERS = {
  level = function(cluster, fail_over)
    changes.insert(11, 20, cluster.primary)
    await_effects(cluster.primary, 1)
    cluster:await_replay()
    fail_over()
    return true
  end,
  behind = function(cluster, fail_over)
    cluster:cut_off_standby()
    changes.insert(11, 20, cluster.primary)
    await_effects(cluster.primary, 1)
    fail_over()
    return false
  end,
  ["in mid-transaction"] = function(cluster, fail_over)
    hold_at(MIDWAY, function()
      cluster.primary:sql [[INSERT INTO players
        SELECT n, CASE n WHEN 1000 THEN 1 END, repeat('x', 1000) FROM generate_series(11, 30000) n]]
      cluster:await_replay()
    end, fail_over)
    return true
  end,
}

for when, run in pairs(FAILOVERS) do
  for _, killed in ipairs { false, true } do
    t.test(("a promotion %s, while the consumer is %s"):format(when, killed and "down" or "running"), function()
      local cluster = Cluster.new()
      local consumer = new_consumer(cluster.url, KEEPS_SLOTS)
      changes.insert(1, 10, cluster.primary)
      consumer.start()
      await_effects(cluster.primary, 1)
      cluster:copy_slots()
      local has_all = run(cluster, function()
        if killed then
          consumer.kill()
        end
        cluster:fail_over()
      end)
      changes.insert(40001, 40100, cluster.standby)
      if killed then
        consumer.start()
      end
      local loads = KEEPS_SLOTS and has_all and 1 or 2
      await_effects(cluster.standby, loads)
      changes.insert(40101, 40101, cluster.standby)
      await_effects(cluster.standby, loads)
    end)
  end
end

t.test("a large transaction takes little memory, with one pool as source and sink", function(db)
  local rows, count, peak = t.sys.sanitized and 30000 or 300000, 0, 0
  local errors = {}
  dofile "docs/examples/recipes/exactly_once.lua" {
    source = db,
    sink = db,
    publication = "game",
    slot = "consumer",
    load = function(tx)
      t.ok(tx:execute "INSERT INTO loads DEFAULT VALUES")
    end,
    apply = function(tx, change)
      count = count + 1
      if count % 100 == 0 then
        t.ok(tx:execute("INSERT INTO effects SELECT generate_series(?::int - 99, ?)", { count, change.row.uid }))
      end
    end,
    on_error = function(err)
      errors[#errors + 1] = err
    end,
  }
  local heap = kit.heap()
  changes.insert(1, rows)
  t.eventually(function()
    peak = math.max(peak, kit.probe.heap() - heap)
    return count == rows
  end, 100000)
  await_effects(t.server, 1)
  t.equal(errors, {})
  t.between(peak, 0, 10 * kit.MB, "the heap's growth")
end)
