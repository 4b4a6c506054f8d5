-- Change streams: hands a publication's committed changes to a handler, one at a time.
local core = require "pgev.core"
local errors = require "pgev.errors"
local snapshots = require "pgev.changes.snapshot"
local task = require "pgev.task"
local transaction = require "pgev.transaction"

---@class pgev.Change
---@field op "insert"|"update"|"delete"|"truncate"
---@field schema string
---@field table string
---@field row table? The new row, of an insert or an update.
---@field old table? What the replica identity gives, of a delete or an update.
---@field unchanged string[]? Large columns that the server left out of `row`, and that are not NULL.
---@field lsn integer The position of its transaction.
---@field xid integer That transaction's id, as txid_current() gave it.
---@field committed_at number In Unix seconds.
---@field first boolean Whether it is that transaction's first change.
---@field last boolean Whether it is that transaction's last change.

---@class pgev.StreamOptions
---@field publication string|string[]
---@field slot? string Made if missing. Without it, the slot is temporary.
---@field failover? boolean Standbys keep the named slot. It needs PostgreSQL 17.
---@field synchronous? boolean The stream may count as a synchronous standby.
---@field after? string What stream:position() gave. It goes on from there, or fails with `gap`.
---@field on_start? fun(is_new: boolean, snapshot: pgev.Transaction?, position: string) Runs in the caller, first.
---@field on_lost? fun() The connection has dropped.
---@field on_gap? fun(reason: "reconnect"|"slot", snapshot: pgev.Transaction, position: string) Changes wait for it.
---@field on_end? fun(err: pgev.Error) The stream has ended, and not by a close.
---@field timeout_ms? number For the stream to begin.
---@field [string] pgev.NoSuchOption

---@class pgev.Stream
---@field slot string?
---@field package db userdata
---@field package source userdata
---@field package options pgev.StreamOptions
---@field package closed boolean?
local Stream = {}
Stream.__index = Stream
Stream.__name = "pgev.stream"

local changes = {}

local OPTIONS = {
  publication = "table",
  slot = "string",
  failover = "boolean",
  synchronous = "boolean",
  after = "string",
  on_start = "function",
  on_lost = "function",
  on_gap = "function",
  on_end = "function",
  timeout_ms = "number",
}
local SLICE_MS = core.slice_ms
local SLOTS_FOR_A_SNAPSHOT = 5

-- By pool: the named slots that it has met and not dropped. Making one of them again leaves a gap.
local met = setmetatable({}, { __mode = "k" })

-- Gives whether the pool had met the stream's slot.
local function meet_slot(self, exists)
  local slots = met[self.db] or {}
  local before = slots[self.slot]
  met[self.db], slots[self.slot] = slots, exists
  return before
end

-- A new slot that nothing was loaded for goes: the next stream would take it for one that has missed nothing.
local function drop_new_slot(self)
  core.close_stream(self.source)
  local dropped, why = core.drop_stream(self.source)
  if not dropped then
    errors.log(self.db, "error", ("the new slot %q could not be dropped: %s"):format(self.slot, why.message))
  end
  return dropped
end

-- Runs on_start or on_gap, and ends its snapshot.
local function catch_up(self, hook, argument, slot_is_new, snapshot)
  local _ <close> = snapshot
  local ok, raised, traceback = errors.try(self.options[hook], argument, snapshot, self:position())
  if not ok then
    if slot_is_new then
      drop_new_slot(self)
    end
    return errors.caused_by("closed", hook .. " raised", raised, traceback)
  elseif snapshot and core.is_open(snapshot) then
    transaction.rollback(snapshot)
  end
end

-- Gives an error; or nil, whether the slot is new, and the snapshot for on_start.
local function begin(self, tries_left)
  local db, options = self.db, self.options
  local loads = snapshots.is_wanted_by(options.on_start)
  local ok, source, is_new = core.open_stream(db, options, loads or snapshots.is_wanted_by(options.on_gap), function()
    if options.on_lost then
      task.launch(errors.call_logged, self.db, "on_lost", options.on_lost)
    end
  end)
  if not ok then
    return source
  end
  self.source = source
  if not (is_new and loads) then
    return nil, is_new
  end
  local snapshot, err = snapshots.import(db, source, options.publication)
  if not snapshot and drop_new_slot(self) and snapshots.was_overtaken(err) and tries_left > 1 then
    return begin(self, tries_left - 1)
  end
  return err, is_new, snapshot
end

local function report_start(self, is_new, snapshot, gap_follows)
  if not (gap_follows and snapshots.is_wanted_by(self.options.on_gap)) then
    core.release_snapshot(self.source)
  end
  return self.options.on_start and catch_up(self, "on_start", is_new, is_new, snapshot)
end

local function report_gap(self, reason)
  local snapshot
  if snapshots.is_wanted_by(self.options.on_gap) then
    snapshot = snapshots.await(self.db, self.source, self.options.publication)
    if not snapshot then
      return
    end
  end
  core.release_snapshot(self.source)
  if self.options.on_gap then
    return catch_up(self, "on_gap", reason, true, snapshot)
  end
  errors.log(self.db, "warn", ("changes may have been missed (a gap: %s)"):format(reason))
end

-- A named slot comes back to this change at every start, so the error says how to get past it.
local function explain_unreadable(self, err, change)
  local advice = "read its type as text, with the pool's `decode` option"
  if self.slot then
    local past = change.lsn + 1
    advice = ("%s, or skip the whole transaction with SELECT pg_replication_slot_advance('%s', '%X/%X')")
      :format(advice, self.slot, past >> 32, past & 0xFFFFFFFF)
  end
  err.schema, err.table, err.column = change.schema, change.table, err.message:match '^column "(.-)": '
  err.message = ('table "%s"."%s", %s. To get past it, %s'):format(change.schema, change.table, err.message, advice)
end

-- Gives the error that ends the stream, or nothing after a close. Asking for more confirms what has been handled.
-- A transaction that the handler leaves open lasts until the end of the one that is being streamed.
local function deliver(self, handler, replaces_slot)
  local unhandled_gap = replaces_slot and report_gap(self, "slot")
  if unhandled_gap then
    return unhandled_gap
  end
  local db, source, this = self.db, self.source, coroutine.running()
  local next_change, release_owned, now, try = core.next_change, core.release_owned, core.now, errors.try
  while true do
    if not core.stream_in_transaction(source) then
      release_owned(this)
    end
    local ready, err = core.await_change(source)
    if not ready then
      return err.code ~= "closed" and err or nil
    end
    local rest_at = now() + SLICE_MS
    repeat
      local change, unreadable
      change, err, unreadable = next_change(db, source)
      if type(change) == "table" then
        local last = change.last
        local ok, raised, traceback = try(handler, change)
        err = not ok and errors.caused_by("closed", "the handler raised", raised, traceback)
        if last then
          release_owned(this)
        end
      elseif change then
        release_owned(this)
        err = report_gap(self, change)
        release_owned(this)
      elseif err then
        explain_unreadable(self, err, unreadable)
      end
      if err then
        return err
      end
    until not change or now() > rest_at
  end
end

local function run(self, ...)
  local ok, err = pcall(deliver, self, ...)
  local was_open = not self.closed
  self:close()
  core.release_owned(coroutine.running())
  if not ok then
    err = errors.caused_by("closed", "reading a change raised", err)
  elseif not err then
    return
  end
  err.maybe_applied = false
  errors.log(self.db, "error", "a change stream has ended: " .. errors.describe(err))
  if was_open and self.options.on_end then
    errors.call_logged(self.db, "on_end", self.options.on_end, err)
  end
end

local function read_options(given)
  errors.check(given, "table", "in changes(options, handler), the options")
  local options = {}
  for key, value in pairs(given) do
    options[key] = value
  end
  if type(options.publication) == "string" then
    options.publication = { options.publication }
  elseif type(options.publication) ~= "table" or next(options.publication) == nil then
    core.misuse "option 'publication' must be a publication's name, or a list of them"
  end
  errors.check_options(options, OPTIONS)
  errors.check_list(options.publication, "option 'publication'")
  return options
end

-- Closes a stream that a raise keeps from reaching its caller.
local Opening = {
  __close = function(opening)
    if opening[1] and opening[1].source then
      opening[1]:close()
    end
  end,
}

---Follows the committed changes of a publication's tables, and returns once the stream has begun.
---@param db userdata
---@param options pgev.StreamOptions
---@param handler fun(change: pgev.Change)
---@return boolean ok
---@return pgev.Stream|pgev.Error
function changes.open(db, options, handler)
  options = read_options(options)
  errors.check(handler, "function", "in changes(options, handler), the handler")
  local self = setmetatable({ db = db, slot = options.slot, options = options, source = nil }, Stream)
  local opening <close> = setmetatable({ self }, Opening)
  local err, is_new, snapshot = begin(self, SLOTS_FOR_A_SNAPSHOT)
  if err then
    if err.code == "gap" then
      meet_slot(self, true)
    end
    return false, err
  end
  local replaces_slot = self.slot and meet_slot(self, true) and is_new
  err = report_start(self, is_new, snapshot, replaces_slot)
  if err then
    return false, err
  end
  task.launch(run, self, handler, replaces_slot)
  opening[1] = nil
  return true, self
end

---Text that stands for all up to the latest `last` change that the handler was given, for option `after`.
---@return string
function Stream:position()
  return core.stream_position(self.source)
end

---Ends the stream, and keeps a named slot. It can be repeated.
---@return true
function Stream:close()
  self.closed = true
  core.close_stream(self.source)
  return true
end

---Ends the stream if it is open, and removes its slot.
---@param timeout_ms number?
---@return boolean ok
---@return pgev.Error?
function Stream:drop(timeout_ms)
  self:close()
  if self.slot then
    meet_slot(self, nil)
  end
  return core.drop_stream(self.source, timeout_ms)
end

Stream.__close = Stream.close

return changes
