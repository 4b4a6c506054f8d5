-- Faults that strike while the server is committing, when it is too late to roll back.
local kit = require "faults.kit"
local pg = require "pgev"
local t = require "support"

-- Each commit pauses after its point of no return. Logging the duration then makes the server look for
-- a pending cancel, which it reports as an error although it has committed.
local server = t.new_server(
  "fsync = on", "commit_delay = 100000", "commit_siblings = 0", "log_min_duration_statement = 0")
server:sql "CREATE TABLE debits (id int)"

local INSERT = "INSERT INTO debits VALUES (?)"

local WRITES = {
  { "a statement", function(db, id)
    return db:execute(INSERT, { id })
  end },
  { "a batch", function(db, id)
    return db:batch { { "SELECT 1" }, { INSERT, { id } } }
  end },
  { "a batch that changes the schema", function(db, id)
    return db:batch { { ("CREATE TABLE made%d ()"):format(id) }, { INSERT, { id } }, { "DROP TABLE made" .. id } }
  end },
  { "a transaction", function(db, id)
    return db:transaction(function(tx)
      tx:execute(INSERT, { id })
    end)
  end },
  { "a script", function(db, id)
    return db:script((INSERT:gsub("?", id)), { timeout_ms = 2000 })
  end },
  { "COPY", function(db, id)
    return db:copy_rows("debits", { "id" }, { { id } })
  end },
  { "a connection's own COMMIT", function(db, id)
    return db:connection(function(conn)
      conn:execute "BEGIN"
      conn:execute(INSERT, { id })
      return conn:execute "COMMIT"
    end)
  end },
}

for _, signal in ipairs { "cancel", "terminate" } do
  for _, write in ipairs(WRITES) do
    t.test(("pg_%s_backend while %s commits leaves the outcome true"):format(signal, write[1]), function()
      local db = t.pool { port = server.port, pool_size = 1 }
      local admin, outcomes = t.pool { port = server.port }, {}
      t.ok(admin:execute "TRUNCATE debits")
      for id = 1, 2 do
        local pid = t.eventually(function()
          local ok, row = db:query_one "SELECT pg_backend_pid() v"
          return ok and row.v
        end)
        local writing = pg.async(write[2], db, id)
        pg.sleep(30 * id)
        t.ok(admin:query(("SELECT pg_%s_backend(?)"):format(signal), { pid }))
        outcomes[id] = kit.outcome(writing:await())
      end
      t.ok(admin:script "BEGIN; LOCK debits; COMMIT") -- waits for a commit that outlived its socket
      kit.audit(server, "debits", outcomes)
    end)
  end
end

-- A cancel ends that wait with a warning and a success, which no caller must get.
t.test("a commit that waits for an absent synchronous standby is never acknowledged", function()
  server:sql "TRUNCATE debits"
  server:sql "ALTER SYSTEM SET synchronous_standby_names = 'absent'"
  server:restart()
  local db, outcomes = t.pool { port = server.port, pool_size = 8, query_timeout_ms = 200 }, {}
  t.together(3 * #WRITES, function(worker)
    pg.sleep(worker * 40)
    local ok, err = WRITES[worker % #WRITES + 1][2](db, worker)
    assert(not ok, "write " .. worker .. " was acknowledged")
    outcomes[worker] = kit.outcome(ok, err)
  end)
  server:sql "ALTER SYSTEM RESET synchronous_standby_names"
  server:restart()
  kit.audit(server, "debits", outcomes)
end)
