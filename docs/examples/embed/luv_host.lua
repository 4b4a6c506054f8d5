-- Under libuv. Run it in this folder.
local pg = require "pgev"
local uv = require "luv"

local ticks = 0
local timer = uv.new_timer()
timer:start(50, 50, function()
  ticks = ticks + 1
end)

local poll = uv.new_poll(pg.fd())
poll:start("r", function()
  if not pg.step() then
    poll:close()
    timer:close()
  end
end)

pg.spawn(require "workload")
uv.run()
print(("the host's timer fired %d times"):format(ticks))
