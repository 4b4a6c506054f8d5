-- Keeps that many callers reading for that long, checks each row, and gives the reads a second.
local skynet = require "skynet"

return function(callers, seconds, read)
  local start, reads, left, done, failure = skynet.hpc(), 0, callers, {}, nil
  local deadline = start + seconds * 1e9
  local function keep_reading()
    while skynet.hpc() < deadline do
      local key = math.random(100000)
      assert(read(key).id == key, "wrong row")
      reads = reads + 1
    end
  end
  for _ = 1, callers do
    skynet.fork(function()
      failure, left = select(2, pcall(keep_reading)) or failure, left - 1
      if left == 0 then
        skynet.wakeup(done)
      end
    end)
  end
  skynet.wait(done)
  assert(not failure, failure)
  return reads / (skynet.hpc() - start) * 1e9
end
