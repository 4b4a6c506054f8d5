-- A reader for bench/changes.lua.
local pg = require "pgev"
local uv = require "luv"

local left, delays = tonumber(arg[2]), {}
local began, cpu = pg.now(), os.clock()

local function say(...)
    io.stdout:write(table.concat({ ... }, " "), "\n"):flush()
end

assert(pg.pool():changes({ publication = "bench", slot = arg[1] }, function(change)
    if change.row.sent then
        local seconds, microseconds = uv.gettimeofday()
        delays[#delays + 1] = seconds * 1e3 + microseconds / 1e3 - change.row.sent
    end
    left = left - 1
    if left == 0 then
        say((pg.now() - began) / 1000, os.clock() - cpu, table.unpack(delays))
    end
end))
say "ready"
pg.sleep(60000)
