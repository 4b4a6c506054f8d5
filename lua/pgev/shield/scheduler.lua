-- Suspends calls in Shield's own host, which has timers but cannot watch a descriptor.
--
-- A timer steps pgev. Only the host may run a handler's code, or its reply is never sent. So a
-- handler that is due is resumed just long enough to call shield.sleep, and the host does the rest.
local context = require "pgev.shield.context"
local core = require "pgev.core"
local task = require "pgev.task"

local BUSY_MS, LISTENING_MS, IDLE_MS = 1, 10, 200
local LINGER_MS = 20 -- one call tends to follow another

local scheduler = {}

local shield, publish
local timer, period, busy_until = nil, nil, 0
local parked, due = setmetatable({}, { __mode = "v" }), {}
local resumes = setmetatable({}, { __mode = "k" }) -- when the host may resume each of its own waits
local blocked -- the token of a call that found no timer, and so runs the loop itself

---- The timer ----

-- Shield runs a timer's callback on the coroutine that made the timer, and does not keep it alive.
local makers = {}

local tick

-- Shield refuses a timer outside a message, as while a script loads. The old one then stays.
local function tick_every(ms)
  if period == ms then
    return
  end
  local maker = coroutine.create(shield.timer)
  local ok, id = coroutine.resume(maker, ms, tick)
  if ok and id and id ~= 0 then
    makers[#makers + 1] = maker
    if timer then
      shield.cancel_timer(timer)
    end
    timer, period = id, ms
    context.note()
  end
end

local function hand_back()
  local batch = due
  due = {}
  busy_until = core.now() + LINGER_MS
  for _, co in ipairs(batch) do
    coroutine.resume(co, scheduler)
  end
end

-- A handler that the host has resumed cannot set a timer, so the ticks must be quick by then.
local function period_before(time, usual)
  local left = time - core.now()
  return left < 2 * LISTENING_MS and BUSY_MS or left < 2 * IDLE_MS and math.min(usual, LISTENING_MS) or usual
end

local function next_period(pending)
  if core.now() < busy_until then
    return BUSY_MS
  end
  local first = math.huge
  for _, time in pairs(resumes) do
    first = math.min(first, time)
  end
  return period_before(first, pending and LISTENING_MS or IDLE_MS)
end

function tick()
  if makers[2] then
    makers = { makers[#makers] }
  end
  local pending = task.step()
  if due[1] then
    hand_back()
  end
  if publish() then
    busy_until = core.now() + LINGER_MS
  end
  tick_every(next_period(pending))
end

---Tells it that a call is about to be made.
function scheduler.expect_work()
  busy_until = core.now() + LINGER_MS
  tick_every(BUSY_MS)
end

---- The host's own waits ----

local Resume = {
  __close = function(resume)
    resumes[resume] = nil
  end,
}

local ticks = {}

function ticks.expect_resume(ms)
  local resume = setmetatable({}, Resume)
  resumes[resume] = core.now() + ms
  tick_every(period_before(resumes[resume], period or IDLE_MS))
  return resume
end

function ticks.await()
  if not timer then
    return false
  end
  due[#due + 1] = coroutine.running()
  coroutine.yield()
  return true
end

---- Suspending ----

local function suspend(token)
  scheduler.expect_work()
  if not timer and not blocked then
    blocked = token
    repeat
      core.run()
    until not blocked
    return
  end
  parked[token] = true
  task.step() -- sends the call now, and not at the next tick
  if parked[token] then
    parked[token] = coroutine.running()
    if coroutine.yield() == scheduler then -- else pgev reports that someone else resumed it
      shield.sleep(0)
    end
  end
end

local function wake(token)
  local co = parked[token]
  parked[token] = nil
  if token == blocked then
    blocked = nil
    core.stop()
  elseif type(co) == "thread" then
    due[#due + 1] = co
  end
end

---@param host table The `shield` table.
---@param publish_stats fun(): boolean Runs at each tick, and tells whether any pool has a call in hand.
function scheduler.install(host, publish_stats)
  shield, publish = context.use(host, ticks), publish_stats
  task.scheduler { suspend = suspend, wake = wake }
  tick_every(IDLE_MS)
end

return scheduler
