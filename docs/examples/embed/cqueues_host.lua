-- Under cqueues, which resumes its own coroutines, so pgev gets a scheduler. Run it in this folder.
local condition = require "cqueues.condition"
local cqueues = require "cqueues"
local pg = require "pgev"

local queue, ticks = cqueues.new(), 0
local done, finished = false, condition.new()

local waiting = {}
pg.scheduler {
  suspend = function(token)
    waiting[token] = condition.new()
    waiting[token]:wait()
  end,
  wake = function(token)
    waiting[token]:signal()
    waiting[token] = nil
  end,
}

queue:wrap(function()
  local driver = { pollfd = pg.fd(), events = "r" }
  while not done do
    cqueues.poll(driver, finished)
    pg.step()
  end
end)

queue:wrap(function()
  while not done do
    cqueues.sleep(0.05)
    ticks = ticks + 1
  end
end)

queue:wrap(function()
  require "workload"()
  done = true
  finished:signal()
end)

assert(queue:loop())
print(("the host's timer fired %d times"):format(ticks))
