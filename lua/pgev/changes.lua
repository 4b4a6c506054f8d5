-- Change streams: hands a publication's committed changes to a handler, one at a time.
local core = require "pgev.core"
local errors = require "pgev.errors"
local task = require "pgev.task"

---@class pgev.Change
---@field op "insert"|"update"|"delete"|"truncate"
---@field schema string
---@field table string
---@field row table? The new row, of an insert or an update.
---@field old table? What the replica identity gives, of a delete or an update.
---@field unchanged string[]? Large columns that the server left out of `row`, and that are not NULL.
---@field lsn integer The position of its transaction.
---@field last boolean Whether it is that transaction's last change.

---@class pgev.StreamOptions
---@field publication string|string[]
---@field slot? string Made if missing. Without it, the slot is temporary.
---@field on_start? fun(is_new: boolean) Runs in the caller, before the first change.
---@field on_lost? fun() The connection has dropped.
---@field on_gap? fun(reason: "reconnect"|"slot") Changes may be missing; later ones wait for it.
---@field on_end? fun(err: pgev.Error) The stream has ended, and not by a close.
---@field timeout_ms? number For the stream to begin.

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
  on_start = "function",
  on_lost = "function",
  on_gap = "function",
  on_end = "function",
  timeout_ms = "number",
}
local SLICE_MS = 1

-- By pool: the named slots that it has met and not dropped. Making one of them again leaves a gap.
local met = setmetatable({}, { __mode = "k" })

-- Gives whether the pool had met the stream's slot.
local function meet_slot(self, exists)
  local slots = met[self.db] or {}
  local before = slots[self.slot]
  met[self.db], slots[self.slot] = slots, exists
  return before
end

-- Runs on_start or on_gap. If that fails to catch up with a new slot, the slot goes: the next
-- stream would otherwise take it for one that has missed nothing.
local function catch_up(self, hook, argument, slot_is_new)
  local ok, raised, traceback = errors.try(self.options[hook], argument)
  if ok then
    return
  end
  core.close_stream(self.source)
  if slot_is_new then
    local dropped, err = core.drop_stream(self.source)
    if not dropped then
      errors.log(self.db, "error", ("the new slot %q could not be dropped: %s"):format(self.slot, err.message))
    end
  end
  return errors.caused_by("closed", hook .. " raised", raised, traceback)
end

local function report_gap(self, reason)
  if self.options.on_gap then
    return catch_up(self, "on_gap", reason, true)
  end
  errors.log(self.db, "warn", ("changes may have been missed (a gap: %s)"):format(reason))
end

-- Gives the error that ends the stream, or nothing after a close. Asking for more confirms what has been handled.
local function deliver(self, handler, replaces_slot)
  local unhandled_gap = replaces_slot and report_gap(self, "slot")
  if unhandled_gap then
    return unhandled_gap
  end
  local db, source, this = self.db, self.source, coroutine.running()
  local next_change, release_owned, now, try = core.next_change, core.release_owned, core.now, errors.try
  while true do
    local ready, err = core.await_change(source)
    if not ready then
      return err.code ~= "closed" and err or nil
    end
    local rest_at = now() + SLICE_MS
    repeat
      local change
      change, err = next_change(db, source)
      if type(change) == "table" then
        local ok, raised, traceback = try(handler, change)
        err = not ok and errors.caused_by("closed", "the handler raised", raised, traceback)
      elseif change then
        err = report_gap(self, change)
      end
      release_owned(this)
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
  local ok, source, is_new = core.open_stream(db, options.publication, options.slot, options.on_gap ~= nil, function()
    if options.on_lost then
      task.launch(errors.call_logged, self.db, "on_lost", options.on_lost)
    end
  end, options.timeout_ms)
  if not ok then
    if source.code == "gap" then
      meet_slot(self, true)
    end
    return false, source
  end
  self.source = source
  local met_before = self.slot and meet_slot(self, true)
  local err = options.on_start and catch_up(self, "on_start", is_new, is_new)
  if err then
    return false, err
  end
  task.launch(run, self, handler, is_new and met_before)
  opening[1] = nil
  return true, self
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
