-- Opens, closes and cuts subscriptions at random, while each channel counts upwards. The argument is
-- the number of steps.
local pg = require "pgev"
local t = require "support"

local STEPS, CHANNELS = tonumber(... or 1500), 4
local random = math.random

local sent, listeners, faults = {}, {}, {}
local heard, holes = 0, 0

local function dawdle()
  if random(30) == 1 then
    pg.sleep(random(0, 20))
  end
end

-- `last` is what it has heard or, at first, the latest that may have been sent too early for it.
local function hear(self, payload)
  local number = tonumber(payload)
  if self.started and number <= self.last then
    faults[#faults + 1] = ("%d came after %d"):format(number, self.last)
  elseif number > self.last + 1 then
    self.missed, holes = true, holes + 1
    if self.waits and not self.at_gap then
      faults[#faults + 1] = ("%d came after %d, with no gap between"):format(number, self.last)
    end
  end
  self.started, self.at_gap, self.last, heard = true, false, number, heard + 1
  dawdle()
end

local function take_all(self)
  repeat
    local ok, payload = self.subscription:wait(random(3) == 1 and random(0, 5) or nil)
    if ok then
      hear(self, payload)
    elseif payload.code == "gap" then
      self.at_gap = true
    end
  until not ok and payload.code == "closed"
end

local function subscribe(db, self)
  local options = { max_backlog = random(2) == 1 and random(8) or nil, timeout_ms = random(5) == 1 and 1 or nil }
  function options.on_gap()
    self.warned = true
  end
  local ok, subscription = db:listen(tostring(self.channel), not self.waits and function(payload)
    self.last = self.last or tonumber(payload) -- a handler may run before listen returns
    hear(self, payload)
  end or nil, options)
  if ok then
    self.subscription, self.last = subscription, self.last or sent[self.channel] + 1
    if self.waits then
      take_all(self)
    end
  end
end

local function leave(self)
  if self.subscription then
    self.subscription:close()
  else
    coroutine.close(self.thread)
  end
end

local function send(sender, channel)
  t.ok(sender:notify(tostring(channel), sent[channel] + 1))
  sent[channel] = sent[channel] + 1
end

local function disturb(db, proxy)
  local chance = random(100)
  if chance <= 6 then
    local self = { channel = random(CHANNELS), waits = random(2) == 1 }
    self.thread = pg.spawn(subscribe, db, self)
    listeners[#listeners + 1] = self
  elseif chance <= 6 + #listeners // 2 then
    leave(table.remove(listeners, random(#listeners)))
  elseif chance == 100 and random(3) == 1 then
    proxy[random(2) == 1 and "cut_up" or "cut_down"](proxy, random(100))
  elseif chance == 99 then
    collectgarbage()
  end
end

local function is_up_to_date(self)
  return not self.subscription and coroutine.status(self.thread) == "dead"
    or self.started and self.last == sent[self.channel]
end

t.test("a subscription hears every message in order, or is told of the gap", function(sender)
  local proxy = t.proxy()
  local db = t.pool { port = proxy.port }
  for channel = 1, CHANNELS do
    sent[channel] = 0
  end
  for _ = 1, STEPS do
    send(sender, random(CHANNELS))
    pg.sleep(random(0, 1))
    disturb(db, proxy)
  end
  for _, self in ipairs(listeners) do
    t.eventually(function()
      send(sender, self.channel)
      pg.sleep(30)
      return is_up_to_date(self)
    end)
    assert(self.warned or not self.missed, "it missed messages, and on_gap never ran")
  end
  t.ok(db:close())
  t.equal(faults, {})
  t.between(heard, STEPS / 10, math.huge, "the messages heard")
  t.between(holes, 1, math.huge, "the holes")
end)
