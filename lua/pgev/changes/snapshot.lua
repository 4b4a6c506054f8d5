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

-- After TRUNCATE or a rewrite, a table looks empty to every older snapshot, and a rewrite is not streamed. So this
-- locks the published tables that the role can read, and then compares the files that the snapshot knows with today's.
-- LOCK needs a grant on the whole table; a partition may be readable only through its parent.
local LOCK_TABLES = [[
DECLARE
  found_table pg_catalog.regclass;
BEGIN
  FOR found_table IN
    SELECT DISTINCT r.oid FROM pg_catalog.pg_publication_tables
    JOIN pg_catalog.pg_namespace n ON nspname = schemaname
    JOIN pg_catalog.pg_class c ON relnamespace = n.oid AND relname = tablename
    JOIN LATERAL (SELECT c.oid UNION SELECT pg_catalog.pg_partition_ancestors(c.oid)) kin ON true
    CROSS JOIN LATERAL (SELECT oid, relnamespace FROM pg_catalog.pg_class WHERE oid = kin.oid OFFSET 0) r
    WHERE pubname IN (%s) AND pg_catalog.has_schema_privilege(r.relnamespace, 'USAGE')
    AND pg_catalog.has_any_column_privilege(r.oid, 'SELECT') ORDER BY 1
  LOOP
    EXECUTE pg_catalog.format(CASE WHEN pg_catalog.has_table_privilege(found_table, 'SELECT')
      THEN 'LOCK %%s IN ACCESS SHARE MODE' ELSE 'SELECT FROM %%s LIMIT 0' END, found_table);
  END LOOP;
  SELECT oid INTO found_table FROM pg_catalog.pg_locks JOIN pg_catalog.pg_class ON oid = relation
  WHERE pid = pg_catalog.pg_backend_pid() AND relkind = 'r' AND relfilenode <> 0
  AND relfilenode <> pg_catalog.pg_relation_filenode(oid);
  IF found_table IS NOT NULL THEN
    RAISE serialization_failure USING MESSAGE =
      pg_catalog.format('table %%s was truncated or rewritten after the snapshot was taken', found_table);
  END IF;
END]]
-- That failure, and those of a lock that meets DDL.
local OVERTAKEN = { ["40001"] = true, ["40P01"] = true, ["42P01"] = true }

local function literal(text)
  return "'" .. text:gsub("'", "''") .. "'"
end

local function import_sql(name, publications)
  local names = {}
  for i, publication in ipairs(publications) do
    names[i] = literal(publication)
  end
  return ("SET TRANSACTION SNAPSHOT '%s'; DO %s"):format(name, literal(LOCK_TABLES:format(table.concat(names, ", "))))
end

---Whether an import failed for DDL that came after the snapshot, so that only a new slot can help.
---@param err pgev.Error?
---@return boolean?
function snapshot.was_overtaken(err)
  return err and OVERTAKEN[err.sqlstate]
end

---A function that cannot see a snapshot is given none. It loads through the pool, which may have no
---connection to spare.
---@param hook function?
---@return boolean
function snapshot.is_wanted_by(hook)
  return hook ~= nil and core.can_see_argument(hook, 2)
end

local function try_import(db, source, publications)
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
  local imported, err = core.script(tx, import_sql(name, publications))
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
---@param publications string[]
---@return pgev.Transaction?
---@return pgev.Error?
function snapshot.import(db, source, publications)
  local tx, err
  for _ = 1, TRIES do
    tx, err = try_import(db, source, publications)
    if tx or err and err.code ~= "connection_lost" then
      break
    end
  end
  return tx, err
end

---Keeps trying. Gives nil if the snapshot goes first: the stream has then ended, or has another gap to come.
---@param db userdata
---@param source userdata
---@param publications string[]
---@return pgev.Transaction?
function snapshot.await(db, source, publications)
  local backoff_ms = FIRST_BACKOFF_MS
  while true do
    local tx, err = try_import(db, source, publications)
    if snapshot.was_overtaken(err) then
      core.discard_snapshot(source)
    end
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
