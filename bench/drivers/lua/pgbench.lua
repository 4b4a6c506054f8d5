-- pgbench, which decodes nothing: the limit for one caller. It runs for whole seconds.
local serve = require "bench.drivers.lua.serve"

local job = serve.job()
local script = arg[1] .. ".sql"
local file = assert(io.open(script, "w"))
file:write(("\\set key random(1, %d)\n%s\n"):format(job.keys, job.sql:gsub("$1", ":key")))
file:close()

-- bash's `time` gives the child's CPU to the millisecond.
local COMMAND = [[LC_ALL=C TIMEFORMAT='cpu %%U %%S' bash -c 'time "$@"' - ]]
    .. [["$PGEV_PG_BIN/pgbench" -n -M prepared %s -f '%s' '%s' 2>&1]]

serve.rounds(function(seconds, warming)
    local length = warming and "-t 10" or "-T " .. math.ceil(seconds)
    local pipe = assert(io.popen(COMMAND:format(length, script, job.url)))
    local output = pipe:read "a"
    assert(pipe:close(), output)
    local calls = tonumber(output:match "actually processed: (%d+)")
    local user, system = output:match "cpu (%S+) (%S+)"
    return { calls = calls, seconds = calls / output:match "tps = (%S+)", cpu = user + system }
end)
os.remove(script)
