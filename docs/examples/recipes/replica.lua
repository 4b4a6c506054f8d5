-- Writes go to the primary and reads to a standby. A reader can ask to see a write of its own.
local pg = require "pgev"

-- Only these send a read to the primary. One that was too slow for the standby, or found it too
-- busy, would only take that load to the server that writes.
local STANDBY_IS_GONE = { connection_failed = true, connection_lost = true }

local Store = {}
Store.__index = Store

-- Gives `true, result, position`. Keep the position with the player's session.
function Store:write(sql, params)
  local ok, result = self.primary:execute(sql, params)
  if not ok then
    return false, result
  end
  local known, row = self.primary:query_one "SELECT pg_current_wal_lsn() AS position"
  return true, result, known and row.position or "FFFFFFFF/FFFFFFFF" -- which no standby has reached
end

-- With a position, a standby that lags behind it is passed over. A batch runs on one connection, so
-- the server that is asked is the one that is read.
function Store:read(sql, params, position, options)
  local ok, results = self.replica:batch({
    { "SELECT WHERE pg_last_wal_replay_lsn() < ?::pg_lsn", { position } },
    { sql, params },
  }, options)
  if ok and results[1].affected == 0 then
    return true, results[2].rows
  elseif not ok and not STANDBY_IS_GONE[results.code] then
    return false, results
  end
  return self.primary:query(sql, params, options)
end

-- url lists every server, in any order: postgresql://db1,db2,db3/game
return function(url)
  return setmetatable({
    primary = pg.pool { name = "primary", url = url, target_session_attrs = "primary" },
    replica = pg.pool { name = "replica", url = url, target_session_attrs = "prefer-standby" },
  }, Store)
end
