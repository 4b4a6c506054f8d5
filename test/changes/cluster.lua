-- A primary with a streaming standby, which keeps the primary's failover slots where the server can.
local changes = require "changes"
local kit = require "faults.kit"
local t = require "support"

local Cluster = {}
Cluster.__index = Cluster

Cluster.KEEPS_SLOTS = tonumber(t.sql "SHOW server_version_num") >= 170000

-- Both servers are stopped after the test.
function Cluster.new()
  local primary = t.new_server "autovacuum = off"
  changes.set_up(primary)
  primary:sql "SELECT pg_create_physical_replication_slot('standby')"
  local standby = primary:standby("primary_slot_name = standby", "hot_standby_feedback = on", "cluster_name = standby")
  t.defer(function()
    pcall(primary.crash, primary)
    pcall(standby.crash, standby)
  end)
  local url = ("postgresql://pgev@127.0.0.1:%d,127.0.0.1:%d/pgev"):format(primary.port, standby.port)
  return setmetatable({ primary = primary, standby = standby, url = url }, Cluster)
end

-- It flushes a marker, since the WAL may have been written up to the middle of a record. Older servers flush
-- one only in a transaction, whose id would keep a standby from copying slots.
function Cluster:await_replay()
  local arguments = Cluster.KEEPS_SLOTS and "false, '', '', flush => true" or "true, '', ''"
  local marker = self.primary:sql(("SELECT pg_logical_emit_message(%s)"):format(arguments))
  kit.until_sql(("SELECT pg_last_wal_replay_lsn() >= '%s'"):format(marker), "t", self.standby)
end

-- The standby takes a copy only once the slot has moved past what the standby had when it looked.
function Cluster:copy_slots()
  if not Cluster.KEEPS_SLOTS then
    return
  end
  t.eventually(function()
    self.primary:sql "SELECT pg_log_standby_snapshot()"
    self:await_replay()
    self.standby:sql "SELECT pg_sync_replication_slots()"
    return self.standby:sql "SELECT count(*) FROM pg_replication_slots WHERE synced AND NOT temporary" == "1"
  end, 60000)
end

-- From here on the standby receives nothing.
function Cluster:cut_off_standby()
  self:await_replay()
  self.standby:sql "ALTER SYSTEM SET primary_conninfo = ''"
  self.standby:reload()
  kit.until_sql("SELECT count(*) FROM pg_stat_wal_receiver", "0", self.standby)
end

function Cluster:fail_over()
  self.primary:crash()
  self.standby:promote()
end

return Cluster
