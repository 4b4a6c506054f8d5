-- Runs in a state of its own: starts what app.yaml lists, and stops it without losing work.
local config = require "pgev.host.config"
local core = require "pgev.host.core"
local mail = require "pgev.host.mail"
local metrics = require "pgev.host.metrics"
local pg = require "pgev"

local POLL_MS, LAST_CHANCE_MS = 5, 100
local PING_MS = 60000 -- so that acquire_timeout_ms decides, and not a short query budget

local app
local pools = {} -- { id, db }, in the file's order
local services = {} -- { name, actor, state }, likewise; state is "running", "leaving" or "exited"
local probes = {} -- the first connects of optional instances
local status, stop_reason, signalled = 0, nil, false
local running -- an alarm, cancelled when it is time to stop

local function fail(message)
  core.log("error", message)
  status = 1
end

local function request_stop(reason)
  stop_reason = stop_reason or reason
  if running then
    running:cancel()
  end
end

-- Starting

local function configure(path)
  app = config.load(path)
  for _, instance in ipairs(app.instances) do
    local problem = core.open_pool(instance.id, instance.config_json)
    if problem then
      config.refuse(app.path, instance.key .. ".config", problem)
    end
    pools[#pools + 1] = { id = instance.id, db = core.pool(instance.id) }
  end
end

local function connect(instance, db)
  local ok, err = db:ping { timeout_ms = PING_MS }
  if not ok and instance.required then
    config.refuse(app.path, instance.key, ("cannot reach '%s': %s"):format(instance.id, err))
  elseif not ok then
    core.log("warn", ("optional instance '%s' will connect later: %s"):format(instance.id, err))
  end
end

local function load_services()
  for _, actor in ipairs(app.actors) do
    for _, name in ipairs(actor.names) do
      if not core.spawn(name) then
        config.refuse(app.path, actor.key, "cannot make a Lua state for " .. name)
      end
      services[#services + 1] = { name = name, actor = actor, state = "running" }
    end
  end
  for _, service in ipairs(services) do
    local actor = service.actor
    local _, ok, problem = mail.call("control", mail.FOREVER, service.name, "load", actor.source, app.bindings)
    if not ok then
      config.refuse(app.path, actor.key .. ".script", tostring(problem))
    end
  end
end

local function serve_ops(listen)
  local port, problem = core.listen(listen.address, listen.port)
  if not port then
    config.refuse(app.path, "ops.listen", ("cannot listen on %s: %s"):format(listen.text, problem))
  end
  core.log("info", ("serving http://%s%d/ops/metrics"):format(listen.text:match(".*:"), port))
end

local function init(service)
  local args = { name = service.name, config = service.actor.options }
  local _, ok, problem = mail.call("control", mail.FOREVER, service.name, "init", args)
  if not ok then
    fail(("%s: %s: on_init of %s failed: %s"):format(app.path, service.actor.key, service.name, problem))
    request_stop("init_failed")
  end
end

local function start(path)
  configure(path)
  for index, instance in ipairs(app.instances) do
    if instance.required then
      connect(instance, pools[index].db)
    else
      probes[#probes + 1] = pg.async(connect, instance, pools[index].db)
    end
  end
  load_services()
  if app.listen then
    serve_ops(app.listen)
  elseif #services == 0 then
    core.log("warn", path .. " has no actors and no ops.listen, so there is nothing to run")
    request_stop("normal")
  end
end

-- Stopping

---Gives how much is in hand, and a number that moves whenever anything new begins.
local function activity(some_services, some_pools)
  local in_hand, begun = 0, 0
  for _, service in ipairs(some_services) do
    local counters = core.counters(service.name)
    in_hand, begun = in_hand + counters.unfinished, begun + counters.requests
  end
  for _, pool in ipairs(some_pools) do
    local stats = pool.db:stats()
    in_hand, begun = in_hand + stats.pending_async + stats.holding, begun + stats.acquire_total
  end
  return in_hand, begun
end

---Waits for quiet, and gives how much is still in hand. One quiet look is not enough: a coroutine
---may be between an answer and its next call.
local function settle(deadline, some_services, some_pools)
  local before
  while true do
    local in_hand, begun = activity(some_services, some_pools)
    if in_hand == 0 and begun == before or pg.now() >= deadline then
      return in_hand
    end
    before = in_hand == 0 and begun
    pg.sleep(POLL_MS)
  end
end

---A service gets its order even when time is up.
local function give(order, deadline, service, ...)
  local ms = math.max(deadline - pg.now(), LAST_CHANCE_MS)
  local ok, done = mail.call("control", ms, service.name, order, ...)
  if not ok then
    fail(("%s did not finish its %s within shutdown_timeout_ms"):format(service.name, order))
  elseif not done then
    status = 1
  end
end

local function count(is_wanted)
  local found = 0
  for _, service in ipairs(services) do
    found = found + (is_wanted(service) and 1 or 0)
  end
  return found
end

local function close(service)
  for index, other in ipairs(services) do
    if other == service then
      core.close(table.remove(services, index).name)
    end
  end
end

---After shield.exit. A pool does not tell whose calls it has, so the state outlasts them all.
local function retire(service, reason)
  local deadline = pg.now() + app.shutdown_timeout_ms
  give("wind_down", deadline, service)
  if settle(deadline, { service }, {}) > 0 then
    fail(service.name .. " exited with messages unfinished")
  end
  give("exit", deadline, service, reason)
  service.state = "exited"
  if count(function(other) return other.state ~= "exited" end) == 0 then
    return request_stop("normal")
  end
  settle(deadline, {}, pools)
  if not stop_reason then
    close(service)
  end
end

---Last in the file is first to stop, so those that it calls are still there for its last saves.
local function stop(reason)
  local timeout_ms = app.shutdown_timeout_ms
  local deadline = pg.now() + timeout_ms
  local function give_all(order, ...)
    for index = #services, 1, -1 do
      if services[index].state == "running" then
        services[index].state = order == "exit" and "exited" or "running"
        give(order, deadline, services[index], ...)
      end
    end
  end
  for _, probe in ipairs(probes) do
    probe:cancel()
  end
  give_all("shutdown", { reason = reason, deadline_ms = deadline, timeout_ms = timeout_ms })
  give_all("wind_down")
  settle(deadline, services, pools)
  give_all("exit", reason)
  while count(function(service) return service.state == "leaving" end) > 0 do
    pg.sleep(POLL_MS)
  end
  local dropped = settle(deadline, services, pools)
  if dropped > 0 then
    fail(("stopped with %d messages, calls and transactions unfinished"):format(dropped))
  end
end

local function run(path)
  local started, problem = pcall(start, path)
  if not started then
    fail(tostring(problem))
  elseif not stop_reason then
    running = mail.alarm(mail.FOREVER)
    for _, service in ipairs(services) do
      pg.spawn(init, service)
    end
    running:await()
    stop(stop_reason)
  end
  core.finish(status)
end

-- What C calls

local M = {}

---@param path string
function M.run(path)
  pg.spawn(run, path)
end

---@param path string
function M.check(path)
  local ok, problem = pcall(configure, path)
  if not ok then
    fail(tostring(problem))
  elseif next(app.slips) then
    fail(path .. ": a key looks misspelt")
  else
    print(path .. ": ok")
  end
  core.finish(status)
end

function M.signal()
  if signalled then
    fail("a second signal: dropping all that is unfinished")
    return core.finish(status)
  end
  signalled = true
  core.log("info", "stopping")
  request_stop("stopping")
end

---@return string
function M.metrics()
  return metrics(pools, services)
end

---All that a service sends here is a reply, or word of its shield.exit.
function M.receive(sender, kind, id, ...)
  if kind == "reply" then
    return mail.on_reply(id, ...)
  end
  for _, service in ipairs(services) do
    if service.name == sender and service.state == "running" then
      service.state = "leaving"
      pg.spawn(retire, service, select(3, ...))
    end
  end
end

core.refuse_requests()
pg.on_error(function(err, traceback)
  fail(traceback or tostring(err))
  core.finish(status)
end)

return M
