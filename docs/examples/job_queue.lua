-- A job queue: SKIP LOCKED shares the jobs out, and NOTIFY wakes the workers.
-- Run it with: ./run lua docs/examples/job_queue.lua
local pg = require "pgev"

local WORKERS, POLL_MS = 3, 30000

-- The notification is sent at COMMIT, so no worker wakes before it can see the job.
local function enqueue(db, job)
  return db:transaction(function(tx)
    tx:execute("INSERT INTO jobs (job) VALUES (?)", { job })
    tx:notify "jobs"
  end)
end

-- The job's writes and its removal commit together. A job that fails is undone, and kept with its error.
local function run_next(db, perform)
  return db:transaction(function(tx)
    local _, row = assert(tx:query_one
      "SELECT id, job FROM jobs WHERE failure IS NULL ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED")
    if not row then
      return "empty"
    end
    local ok, err = tx:transaction(function(savepoint)
      return perform(savepoint, row.job)
    end)
    if ok then
      tx:execute("DELETE FROM jobs WHERE id = ?", { row.id })
    else
      tx:execute("UPDATE jobs SET failure = ? WHERE id = ?", { err.message, row.id })
    end
  end)
end

-- Works until the pool is closed.
local function work(db, perform)
  -- Listen before the first look, or a job that comes between the two would wake nobody.
  local _, sub <close> = assert(db:listen "jobs")
  while true do
    local ok, outcome = run_next(db, perform)
    if not ok or outcome == "empty" then
      -- A message, a gap and a timeout all mean the same: look again.
      local woken, err = sub:wait(ok and POLL_MS or 1000)
      if not woken and err.code == "closed" then
        return
      end
    end
  end
end

local function send_mail(tx, job)
  return tx:execute("INSERT INTO mail (uid, body) VALUES (:uid, :body)", job)
end

pg.run(function()
  local db = pg.pool()
  assert(db:script [[
    CREATE TABLE jobs (id bigserial PRIMARY KEY, job jsonb NOT NULL, failure text);
    CREATE TABLE mail (uid int CHECK (uid > 0), body text);
  ]])
  for _ = 1, WORKERS do
    pg.spawn(work, db, send_mail)
  end

  for uid = 0, 20 do
    assert(enqueue(db, { uid = uid, body = "Your daily reward" }))
  end
  repeat
    pg.sleep(10)
    local _, waiting = assert(db:query_one "SELECT FROM jobs WHERE failure IS NULL LIMIT 1")
  until not waiting

  local _, totals = assert(db:query_one "SELECT count(*) AS sent, (SELECT count(*) FROM jobs) AS failed FROM mail")
  print(("%d sent, %d failed"):format(totals.sent, totals.failed))
  assert(db:close())
end)
