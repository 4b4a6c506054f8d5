-- Messages between services. Each is: sender, kind, call id, deadline, method, arguments.
local core = require "pgev.host.core"
local pg = require "pgev"

local M = {}

---As a number of milliseconds, this is thirty years.
M.FOREVER = 1e12

local REFUSALS = {
  service_not_found = "there is no service named '%s'",
  mailbox_full = "service '%s' has too many messages waiting",
}
local RETRYABLE = { timeout = true, mailbox_full = true }

---@param code string
---@param message string
---@param maybe_applied boolean whether the handler may have run
---@return table
function M.failure(code, message, maybe_applied)
  local fields = { retryable = RETRYABLE[code] or false, maybe_applied = maybe_applied }
  return pg.error(code, message, fields)
end

local function sleep(ms)
  pg.sleep(ms)
end

---A wait that can be cut short: `await` is true after `ms`, and false once `cancel` is called.
---Since pgev does all the suspending, a wait works wherever a query does.
---@param ms number
---@return table future
function M.alarm(ms)
  return pg.async(sleep, math.max(0, math.min(ms, M.FOREVER)))
end

---@param to string
---@param kind "send"|"call"|"control"|"reply"
---@return boolean ok
---@return table? err
function M.post(to, kind, ...)
  local packed, refusal = pcall(core.post, to, kind, ...)
  if not packed then
    return false, M.failure("encode_failed", tostring(refusal), kind == "reply")
  elseif refusal then
    return false, M.failure(refusal, REFUSALS[refusal]:format(to), false)
  end
  return true
end

local waiting, last_id = {}, 0

---Posts a message and waits for the reply.
---@param kind "call"|"control"
---@param ms number
---@param to string
---@param method string
---@return boolean ok
---@return any ... the handler's results, or an error
function M.call(kind, ms, to, method, ...)
  if ms > 0 then
    last_id = last_id + 1
    local id = last_id
    local posted, err = M.post(to, kind, id, pg.now() + ms, method, ...)
    if not posted then
      return false, err
    end
    local wait = { alarm = M.alarm(ms) }
    waiting[id] = wait
    wait.alarm:await()
    waiting[id] = nil
    if wait.reply then
      return table.unpack(wait.reply, 1, wait.reply.n)
    end
  end
  local message = ("%s.%s did not answer within %.0f ms"):format(to, method, math.max(ms, 0))
  return false, M.failure("timeout", message, ms > 0)
end

---Wakes the caller, unless it has given up.
---@param id integer
function M.on_reply(id, ...)
  local wait = waiting[id]
  if wait then
    waiting[id] = nil
    wait.reply = table.pack(...)
    wait.alarm:cancel()
  end
end

return M
