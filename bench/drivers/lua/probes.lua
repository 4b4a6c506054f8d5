-- pgev's figures that are not speeds: memory, and how long the loop is held.
local pg = require "pgev"
local calls = require "bench.drivers.lua.calls"
local must = require("bench.drivers.lua.tally").must

local function status_kib(field)
    local file <close> = assert(io.open "/proc/self/status")
    return tonumber(file:read("a"):match(field .. ":%s*(%d+)"))
end

local function resident_kib()
    collectgarbage()
    return status_kib "VmRSS"
end

-- Runs move(db, job), which returns how many rows it moved, beside a 1 ms timer.
local function stream(move)
    return function(db, job)
        local reply, cpu, start = { hold_ms = 0 }, os.clock(), pg.now()
        pg.spawn(function()
            while not reply.calls do
                local before = os.clock()
                pg.sleep(1)
                reply.hold_ms = math.max(reply.hold_ms, (os.clock() - before) * 1000)
            end
        end)
        pg.run(function()
            assert(move(db, job) == job.rows, "wrong count")
            reply.calls = 1
        end)
        reply.seconds, reply.cpu = (pg.now() - start) / 1000, os.clock() - cpu
        reply.peak_mib = status_kib "VmHWM" / 1024
        reply.written = job.ledger and job.rows
        return reply
    end
end

local probes = {}

function probes.memory(db, job)
    local call, callers, answered = calls.prepare(db, job), {}, 0
    pg.run(call)
    for i = 1, job.callers do
        callers[i] = coroutine.create(function()
            coroutine.yield()
            call()
            answered = answered + 1
        end)
        assert(coroutine.resume(callers[i]))
    end
    local before = resident_kib()
    for _, caller in ipairs(callers) do
        assert(select(2, coroutine.resume(caller)) == pg.PENDING, "the call did not suspend")
    end
    local kib_each = (resident_kib() - before) / job.callers
    pg.run()
    assert(answered == job.callers, "calls were lost")
    return { kib_each = kib_each }
end

probes.cursor = stream(function(db, job)
    local cursor <close> = must(db:cursor(job.sql))
    local count = 0
    for row in cursor:rows() do
        count = count + 1
        assert(row.id == count, "wrong row")
    end
    return count
end)

probes.copy_to = stream(function(db, job)
    local lines = 0
    must(db:copy_to(("COPY (%s) TO STDOUT"):format(job.sql), function(chunk)
        lines = lines + select(2, chunk:gsub("\n", "\n"))
    end))
    return lines
end)

probes.copy_rows = stream(function(db, job)
    local id = 0
    return must(db:copy_rows("events", { "id", "note" }, function()
        id = id + 1
        return id <= job.rows and { id, "a streamed row" } or nil
    end)).affected
end)

return probes
