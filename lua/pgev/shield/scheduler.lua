-- Suspends calls in Shield's own host, which has timers but cannot watch a descriptor.
--
-- A timer steps pgev. Only the host may run a handler's code, or its reply is never sent. So a
-- handler that is due is resumed just long enough to call shield.sleep, and the host does the rest.
local core = require "pgev.core"
local task = require "pgev.task"

local BUSY_MS, LISTENING_MS, IDLE_MS = 1, 10, 200
local LINGER_MS = 20 -- one call tends to follow another

local scheduler = {}

local shield, publish
local timer, period, busy_until = nil, nil, 0
local parked, due = setmetatable({}, { __mode = "v" }), {}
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
  end
end

local function hand_back()
  local batch = due
  due = {}
  for _, co in ipairs(batch) do
    coroutine.resume(co, scheduler)
  end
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
  tick_every(core.now() < busy_until and BUSY_MS or pending and LISTENING_MS or IDLE_MS)
end

---Tells it that a call is about to be made.
function scheduler.expect_work()
  busy_until = core.now() + LINGER_MS
  tick_every(BUSY_MS)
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
  shield, publish = host, publish_stats
  task.scheduler { suspend = suspend, wake = wake }
  tick_every(IDLE_MS)
end

return scheduler
