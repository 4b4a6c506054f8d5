-- What the Lua drivers share. The protocol is described in bench/process.lua.
local cjson = require "cjson"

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

return serve
