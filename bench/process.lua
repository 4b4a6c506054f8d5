-- A driver is a process. It starts with its job, and for each line of input, a number of seconds,
-- runs one round and prints one line of JSON. The first round is the warm-up. The fields are:
--
--   calls, seconds, cpu  calls made, in how long, using how many seconds of the process's CPU
--   written              rows written
--   key, weight          the last result's key, and its weight (see bench/weigh.lua)
--   sample               instead, when the workload is `sampled`: the last read's `sql`, `params` and `weight`
--   waits                each call's milliseconds, when the workload is `timed`
local cjson = require "cjson"
local uv = require "luv"

local GRACE_SECONDS = 120

---@class bench.Process
local Process = {}
Process.__index = Process

---@param command string[]
---@return bench.Process
function Process.start(command)
    local self = setmetatable({ input = uv.new_pipe(), output = uv.new_pipe(), text = "" }, Process)
    local options = { args = { table.unpack(command, 2) }, stdio = { self.input, self.output, 2 } }
    self.handle = assert(uv.spawn(command[1], options, function()
        self.ended = true
    end))
    self.output:read_start(function(_, chunk)
        self.text = self.text .. (chunk or "")
    end)
    return self
end

-- Runs the loop until done(); kills the process if that takes too long.
function Process:wait(seconds, done)
    local timer = uv.new_timer()
    uv.update_time()
    timer:start(math.ceil((seconds + GRACE_SECONDS) * 1000), 0, function()
        self.handle:kill "sigkill"
    end)
    while not (self.ended or done()) do
        uv.run "once"
    end
    timer:close()
end

---@param seconds number
---@return table reply
function Process:round(seconds)
    self.text = ""
    self.input:write(seconds .. "\n")
    self:wait(seconds, function()
        return self.text:sub(-1) == "\n"
    end)
    if self.ended then
        error("the driver crashed or hung", 0)
    end
    return cjson.decode(self.text)
end

function Process:stop()
    self.input:close()
    self:wait(0, function() end)
    self.output:close()
    self.handle:close()
end

return Process
