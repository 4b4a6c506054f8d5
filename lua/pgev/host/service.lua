-- Runs in each service's state: loads its script, and gives each message a coroutine.
local api = require "pgev.host.api"
local core = require "pgev.host.core"
local errors = require "pgev.errors"
local mail = require "pgev.host.mail"
local pg = require "pgev"

local script, ready = {}, false
local backlog = {} -- the messages that wait for on_init; nil once it has ended

-- Requests from other services

local function wants_context(handler, position)
  if script.pass_ctx ~= nil then
    return script.pass_ctx
  end
  local name = debug.getlocal(handler, position)
  return name == "ctx" or name == "_ctx"
end

-- `function M:get()` gets the script as its self, ahead of any context.
local function call_handler(handler, context, ...)
  if debug.getlocal(handler, 1) ~= "self" then
    if wants_context(handler, 1) then
      return handler(context, ...)
    end
    return handler(...)
  elseif wants_context(handler, 2) then
    return handler(script, context, ...)
  end
  return handler(script, ...)
end

local function outcome(ok, ...)
  if ok then
    return true, ...
  end
  return false, mail.failure("handler_error", errors.describe((...)), true)
end

local function handle(sender, deadline, method, ...)
  if not ready then
    return false, mail.failure("service_not_found", core.name .. " failed to start", false)
  end
  local handler = script[method]
  if type(handler) ~= "function" or method:find("^on_") then
    local message = ("%s has no method '%s'"):format(core.name, method)
    api.report(("%s, which %s asked for"):format(message, sender))
    return false, mail.failure("method_not_found", message, false)
  end
  return outcome(xpcall(call_handler, api.caught, handler, { sender = sender, deadline = deadline }, ...))
end

local function answer(sender, id, ...)
  if id then
    local _, err = mail.post(sender, "reply", id, ...)
    if err and err.code == "encode_failed" then
      api.report(("cannot answer %s: %s"):format(sender, err.message))
      mail.post(sender, "reply", id, false, err)
    end
  end
end

local function serve(sender, id, ...)
  answer(sender, id, handle(sender, ...))
  core.handled(id ~= nil)
end

-- Orders from the supervisor. Each returns true, or false and why.

local orders = {}

local function hook(name, ...)
  if not ready or script[name] == nil then
    return true
  end
  return (xpcall(script[name], api.caught, ...))
end

function orders.load(source, bindings)
  local path = source.script
  for _, folder in ipairs(source.folders) do
    package.path = ("%s;%s/?.lua;%s/?/init.lua"):format(package.path, folder, folder)
  end
  api.install(bindings)
  local chunk, problem = loadfile(path, "t")
  if not chunk then
    return false, problem
  end
  local ok, result = pcall(chunk)
  if not ok or type(result) ~= "table" then
    return false, ok and path .. " must return a table" or tostring(result)
  end
  script = result
  return true
end

local function run_on_init(args)
  if script.on_init == nil then
    return true
  end
  local ran, ok, reason = xpcall(script.on_init, api.caught, args)
  if not ran then
    return false, tostring(ok)
  end
  return ok ~= false and (ok ~= nil or reason == nil), tostring(reason or "it returned false")
end

function orders.init(args)
  local ok, problem = run_on_init(args)
  ready = ok
  for _, message in ipairs(backlog) do
    pg.spawn(table.unpack(message, 1, message.n))
  end
  backlog = nil
  return ok, problem
end

function orders.shutdown(context)
  api.stop_timers((pg.now() + context.deadline_ms) / 2) -- half of the time is left for saving
  return hook("on_shutdown", context)
end

function orders.wind_down()
  api.wind_down()
  return true
end

function orders.exit(reason)
  core.refuse_requests()
  return hook("on_exit", reason)
end

local function obey(sender, id, _, order, ...)
  answer(sender, id, true, orders[order](...))
end

local function receive(sender, kind, id, ...)
  if kind == "reply" then
    return mail.on_reply(id, ...)
  end
  local _, name = ...
  local job = kind == "control" and obey or serve
  if backlog and not (job == obey and (name == "load" or name == "init")) then
    backlog[#backlog + 1] = table.pack(job, sender, id, ...)
  else
    pg.spawn(job, sender, id, ...)
  end
end

pg.on_error(api.report)

return { receive = receive }
