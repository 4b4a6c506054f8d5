-- Inside the adapter an error is a table with pgev's fields. Its user gets pgmoon's text for it.
local errors = {}

local FATAL = { connection_lost = true, connection_failed = true, auth_failed = true }
local SOCKET_FAILURE = "receive_message: failed to get type: "

---@param code string
---@param message string
---@return table
function errors.new(code, message)
  return { code = code, message = message, retryable = code == "timeout", maybe_applied = false }
end

---@param message string
---@return table
function errors.refusal(message)
  return errors.new("misuse", message)
end

---What the server would have said, had the statement been sent.
---@param sqlstate string
---@param message string
---@return table
function errors.server(sqlstate, message)
  local err = errors.new("db_query_failed", message)
  err.sqlstate = sqlstate
  return err
end

---@param err table
---@return string
function errors.text(err)
  if err.code == "connection_failed" or err.code == "auth_failed" then
    return err.message:match "FATAL: .*" or err.message
  elseif err.sqlstate then
    return (FATAL[err.code] and "FATAL: " or "ERROR: ") .. err.message
      .. ((err.position or 0) > 0 and (" (%d)"):format(err.position) or "") .. (err.detail and "\n" .. err.detail or "")
  elseif err.code == "timeout" and err.message:find "^timed out" then
    return SOCKET_FAILURE .. "timeout"
  elseif err.code == "connection_lost" or err.code == "closed" then
    return SOCKET_FAILURE .. "closed"
  end
  return err.message
end

return errors
