-- Gives each change of a stream exactly one effect in a database, through crashes and failovers.
--
-- The effects of a transaction commit together with the stream's position, and the next stream starts
-- from that position. If the source cannot go on from there, everything is loaded again.
local pg = require "pgev"

local RETRY_MS = 250

local function stored_position(self)
  assert(self.sink:script "CREATE TABLE IF NOT EXISTS consumers (slot text PRIMARY KEY, position text)")
  -- This waits for a COMMIT that a killed process left under way.
  local _, row = assert(self.sink:query_one([[
    INSERT INTO consumers VALUES (?) ON CONFLICT (slot) DO UPDATE
    SET position = CASE WHEN NOT ? THEN consumers.position END RETURNING position]], { self.slot, self.has_gap }))
  self.has_gap = false
  return row.position
end

local function open(self, on_end)
  local position, stream, tx = stored_position(self), nil, nil
  if not position then -- a slot that is there belongs to a load that did not finish
    assert(self.source:query(
      "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name = ?", { self.slot }))
  end

  local function commit(reached)
    local _, result = assert(tx:execute(
      "UPDATE consumers SET position = ? WHERE slot = ? AND position IS NOT DISTINCT FROM ?",
      { reached, self.slot, position or pg.null }))
    assert(result.affected == 1, "another consumer has moved the position")
    assert(tx:commit())
    position = reached
  end

  local function on_start(_, snapshot, start)
    if not position then
      local _, loading <close> = assert(self.sink:begin { idle_ms = 0 })
      tx = loading
      self.load(tx, assert(snapshot, "another consumer has made the slot"))
      commit(start)
    end
  end

  stream = select(2, assert(self.source:changes({
    publication = self.publication,
    slot = self.slot,
    failover = self.failover,
    after = position,
    on_start = on_start,
    on_end = on_end,
  }, function(change)
    if change.first then
      tx = select(2, assert(self.sink:begin()))
    end
    self.apply(tx, change)
    if change.last then
      commit(stream:position())
    end
  end)))
end

-- A raise in the handler or in the load comes as the cause of another error.
local function code_of(err)
  while type(err) == "table" and err.cause do
    err = err.cause
  end
  return type(err) == "table" and err.code
end

local function keep_open(self, err)
  while code_of(err) ~= "closed" do
    if err then
      self.has_gap = self.has_gap or code_of(err) == "gap"
      self.on_error(err)
      pg.sleep(RETRY_MS)
    end
    local ok
    ok, err = pcall(open, self, function(ending)
      keep_open(self, ending)
    end)
    if ok then
      return
    end
  end
end

-- Returns once the stream has begun, which then runs until one of the pools is closed.
--   source, sink           pools; they may be the same, with two connections or more
--   publication, slot, failover
--   load(tx, snapshot)     replaces all the effects by those of the rows in the snapshot
--   apply(tx, change)      makes the effect of one change
--   on_error(err)          is told of each failure, before the next try
return function(consumer)
  keep_open(setmetatable({ has_gap = false }, { __index = consumer }))
end
