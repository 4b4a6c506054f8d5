-- A new slot's snapshot, imported into a transaction on one of the pool's connections.
local core = require "pgev.core"
local errors = require "pgev.errors"
local scope = require "pgev.scope"

local snapshot = {}

local REPEATABLE_READ = 2
-- It is shared, so that a load may use the pool beside it, and other coroutines.
local TRANSACTION = { isolation = REPEATABLE_READ, read_only = true, idle_ms = 0, shared = true }
local UNKNOWN_SNAPSHOT = { ["22023"] = true, ["42704"] = true }
local TRIES = 3
local FIRST_BACKOFF_MS, LONGEST_BACKOFF_MS = 20, 2000

---A function that cannot see a snapshot is given none. It loads through the pool, which may have no
---connection to spare.
---@param hook function?
---@return boolean
function snapshot.is_wanted_by(hook)
  return hook ~= nil and core.can_see_argument(hook, 2)
end

local function try_import(db, source)
  local name = core.snapshot_name(source)
  if not name then
    return nil, errors.new("connection_lost", "the change stream's connection dropped, and its snapshot with it")
  end
  local ok, tx = core.begin(db, TRANSACTION)
  if not ok then
    return nil, tx
  end
  local guard <close> = setmetatable({ lease = tx }, scope.Guard)
  scope.new(tx, 1, scope.current(db))
  local imported, err = core.script(tx, ("SET TRANSACTION SNAPSHOT '%s'"):format(name))
  if imported then
    guard.lease = nil
    return tx
  elseif UNKNOWN_SNAPSHOT[err.sqlstate] then
    local why = "the change stream's connection dropped, or the pool reaches another server than the stream does"
    return nil, errors.caused_by("connection_lost", why, err)
  end
  return nil, err
end

---Tries again only if a connection drops, as the rest of a stream's start does.
---@param db userdata
---@param source userdata
---@return pgev.Transaction?
---@return pgev.Error?
function snapshot.import(db, source)
  local tx, err
  for _ = 1, TRIES do
    tx, err = try_import(db, source)
    if tx or err and err.code ~= "connection_lost" then
      break
    end
  end
  return tx, err
end

---Keeps trying. Gives nil if the snapshot goes first: the stream has then ended, or has another gap to come.
---@param db userdata
---@param source userdata
---@return pgev.Transaction?
function snapshot.await(db, source)
  local backoff_ms = FIRST_BACKOFF_MS
  while true do
    local tx, err = try_import(db, source)
    if tx or not core.snapshot_name(source) then
      return tx
    elseif backoff_ms == FIRST_BACKOFF_MS then
      errors.log(db, "warn", "a change stream waits to import its snapshot: " .. errors.describe(err))
    end
    core.sleep(backoff_ms)
    backoff_ms = math.min(backoff_ms * 2, LONGEST_BACKOFF_MS)
  end
end

return snapshot
