-- Applies each .sql file of a folder once, in order of name. Several processes may run it at once.
-- Run it with: ./run lua docs/examples/recipes/migrate.lua FOLDER
local pg = require "pgev"

local LOCK = 7262001 -- any number that nothing else uses
local LOCK_TIMEOUT_MS, PAUSE_MS, TRIES = 100, 1000, 120

local function file_names(folder)
  local listing <close> = assert(io.popen("ls -- '" .. folder:gsub("'", [['\'']]) .. "/'"))
  local names = {}
  for name in listing:lines() do
    names[#names + 1] = name:match "^.*%.sql$"
  end
  table.sort(names)
  return names[1] and names or error("there is no .sql file in " .. folder)
end

-- It polls, because CREATE INDEX CONCURRENTLY waits for every running statement. One that was
-- blocked in pg_advisory_lock would deadlock with it.
local function lock(conn)
  while not select(2, assert(conn:query_one("SELECT pg_try_advisory_lock(?) AS held", { LOCK }))).held do
    conn:pause(100)
  end
end

-- While DDL waits for a table's lock, every query of that table waits behind it. So it gives up
-- soon, and tries again once they have had their turn.
local function apply_in_transaction(conn, name, sql)
  for try = 1, TRIES do
    local ok, err = conn:transaction(function(tx)
      tx:insert("migrations", { { name = name } })
      tx:script(sql)
    end, { timeout_ms = 0, settings = { lock_timeout = LOCK_TIMEOUT_MS } })
    if ok or err.sqlstate ~= "55P03" or try == TRIES then
      return ok, err
    end
    io.stderr:write(name, ": waiting for a lock\n")
    conn:pause(PAUSE_MS)
  end
end

local function apply(conn, name, sql)
  local ok, err = apply_in_transaction(conn, name, sql)
  if not ok and err.sqlstate == "25001" then -- it cannot run in a transaction
    ok, err = conn:script(sql, { timeout_ms = 0 })
    if ok then
      ok, err = conn:insert("migrations", { { name = name } })
    end
  end
  conn:execute "RESET ALL" -- a file's SET must not reach the next
  return ok or error(name .. ": " .. err, 0)
end

local folder = assert(arg[1], "usage: migrate.lua FOLDER")
local db <close> = pg.pool()

assert(db:connection(function(conn)
  lock(conn)
  assert(conn:execute "CREATE TABLE IF NOT EXISTS migrations (name text PRIMARY KEY, at timestamptz DEFAULT now())")
  for _, name in ipairs(file_names(folder)) do
    local _, done = assert(conn:query_one("SELECT FROM migrations WHERE name = ?", { name }))
    if not done then
      local file <close> = assert(io.open(folder .. "/" .. name, "rb"))
      apply(conn, name, file:read "a")
      print("applied " .. name)
    end
  end
end))
