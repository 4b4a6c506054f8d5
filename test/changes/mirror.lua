-- A copy that another process keeps from the stream ends equal to the table, whatever goes wrong.
local changes = require "changes"
local pg = require "pgev"
local t = require "support"

local ROUNDS = tonumber((...)) or 3
local KEYS = 40
local JOURNAL = t.tmp .. "/journal"

---- The writer ----

local added_columns = 0

local function random_statement()
  local uid, kind = math.random(KEYS), math.random(100)
  local bio = ("repeat(md5('%d'), %d)"):format(math.random(1000), math.random(8) == 1 and math.random(3000) or 1)
  if kind <= 35 then
    return ("INSERT INTO players VALUES (%d, %d, %s) ON CONFLICT DO NOTHING"):format(uid, kind, bio)
  elseif kind <= 60 then
    return ("UPDATE players SET gold = nullif(%d, 40) WHERE uid %% 7 = %d"):format(kind, uid % 7)
  elseif kind <= 70 then
    return ("UPDATE players SET bio = %s WHERE uid = %d"):format(kind > 62 and bio or "NULL", uid)
  elseif kind <= 82 then
    local sql = "UPDATE players SET uid = %d WHERE uid = %d AND NOT EXISTS (SELECT FROM players WHERE uid = %d)"
    return sql:format(uid, math.random(KEYS), uid)
  elseif kind <= 92 then
    return "DELETE FROM players WHERE uid = " .. uid
  elseif kind <= 97 then
    return "INSERT INTO others SELECT generate_series(1, 100)"
  elseif kind == 98 then
    return "TRUNCATE players"
  elseif added_columns == 100 then
    return "SELECT"
  end
  added_columns = added_columns + 1
  local sql = "ALTER TABLE players ADD c%d moods; UPDATE players SET c%d = '{calm}' WHERE uid < %d"
  return sql:format(added_columns, added_columns, uid)
end

local function write_some(db)
  for _ = 1, 25 do
    local statements = { "BEGIN" }
    for _ = 1, math.random(6) do
      local undone = math.random(10) == 1
      table.insert(statements, (undone and "SAVEPOINT s; %s; ROLLBACK TO s" or "%s"):format(random_statement()))
    end
    table.insert(statements, math.random(8) == 1 and "ROLLBACK" or "COMMIT")
    t.ok(db:script(table.concat(statements, "; ")))
  end
end

---- The copy ----

-- It is strict, so a lost change shows even if a later one would have covered it.
local function apply(copy, change)
  local old = change.op ~= "truncate" and copy[(change.old or change.row).uid]
  assert((change.op == "insert") == (old == nil), "the copy cannot take " .. change.op)
  if change.op == "truncate" then
    return {}
  end
  for _, name in ipairs(change.unchanged or {}) do
    change.row[name] = assert(old[name])
  end
  if old then
    copy[old.uid] = nil
  end
  if change.row then
    copy[change.row.uid] = change.row
  end
  return copy
end

local function read_copy()
  local copy, latest, count = {}, 0, 0
  for line in io.lines(JOURNAL) do
    local transaction = pg.json_decode(line)
    assert(not (transaction and transaction.failure), line)
    if transaction and transaction[1].lsn > latest then
      latest, count = transaction[1].lsn, count + 1
      for _, change in ipairs(transaction) do
        copy = apply(copy, change)
      end
    end
  end
  return copy, count
end

---- Faults ----

local function start_client(proxy)
  local command = ('exec "$PGEV_LUA" test/changes/mirror_client.lua %d %s'):format(proxy.port, t.shell.quote(JOURNAL))
  local output = assert(io.popen(command))
  local pid = assert(output:read "n", t.shell.read(JOURNAL):sub(-300))
  return function()
    t.shell.try { "kill", "-KILL", pid }
    output:close()
  end
end

t.test("a copy kept from the stream ends equal to the table", function(db)
  t.sql "CREATE TYPE mood AS ENUM ('calm'); CREATE DOMAIN moods AS mood[]"
  local proxy = t.proxy()
  local kill_client = start_client(proxy)
  t.defer(function()
    kill_client()
  end)
  local faults = {
    changes.kill_walsenders,
    function() proxy:cut_down(math.random(3000)) end,
    function() proxy:cut_down(math.random(100000)) end,
    function() proxy:cut_up(math.random(100)) end,
    function() proxy:reset() end,
    function() t.server:restart() end,
    function()
      t.server:crash()
      t.server:start()
    end,
    function()
      kill_client()
      kill_client = function() end
      write_some(db)
      kill_client = start_client(proxy)
    end,
  }

  for _ = 1, ROUNDS do
    for i = #faults, 1, -1 do
      local j = math.random(i)
      faults[i], faults[j] = faults[j], faults[i]
      write_some(db)
      faults[i]()
      t.eventually(function()
        return db:ping()
      end)
      pg.sleep(math.random(0, 150))
    end
    write_some(db)
    local confirmed = pcall(changes.await_confirmed)
    local copy, transactions = read_copy()
    local rows = {}
    for _, row in ipairs(t.ok(db:query "SELECT * FROM players")) do
      rows[row.uid] = row
    end
    t.equal(copy, rows)
    t.equal({ confirmed, transactions > 100 }, { true, true })
  end
end)
