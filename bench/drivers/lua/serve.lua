-- What the Lua drivers share. The protocol is described in bench/process.lua.
local cjson = require "cjson"
local uv = require "luv"
local weigh = require "bench.weigh"

local serve = {}

-- lua-cjson makes every number a float.
local function restore_integers(value)
    if type(value) == "table" then
        for key, item in pairs(value) do
            value[key] = restore_integers(item)
        end
    end
    return math.type(value) and math.tointeger(value) or value
end

---@return table job the job that this process was started for
function serve.job()
    local file <close> = assert(io.open(arg[1]))
    return restore_integers(cjson.decode(file:read "a"))
end

---Answers the runner until it closes our input.
---@param round fun(seconds: number, warming: boolean): table
function serve.rounds(round)
    local warming = true
    for seconds in io.lines() do
        print(cjson.encode(round(tonumber(seconds), warming)))
        io.stdout:flush()
        warming = false
    end
end

---Serves rounds of one caller's reads.
---@param job table
---@param query fun(key: integer): table[]
function serve.blocking_reads(job, query)
    serve.rounds(function(seconds)
        local calls, cpu, start = 0, os.clock(), uv.hrtime()
        while true do
            local key = math.random(job.keys)
            local rows = query(key)
            assert(#rows == job.rows and rows[1].id == key, "wrong result")
            local elapsed = (uv.hrtime() - start) / 1e9
            calls = calls + 1
            if elapsed >= seconds then
                return { calls = calls, seconds = elapsed, cpu = os.clock() - cpu, key = key, weight = weigh(rows) }
            end
        end
    end)
end

return serve
