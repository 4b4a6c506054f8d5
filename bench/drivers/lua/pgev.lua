-- pgev from Lua, with default settings. `via` picks the interface.
local pg = require "pgev"
local calls = require "bench.drivers.lua.calls"
local merge = require "bench.merge"
local probes = require "bench.drivers.lua.probes"
local serve = require "bench.drivers.lua.serve"
local tally = require "bench.drivers.lua.tally"
local weigh = require "bench.weigh"

local job = serve.job()
local config = merge({
    url = job.url,
    pool_size = job.pool_size,
    decode = job.via == "cjson" and { jsonb = "text" } or nil,
}, job.config or {})
local now = pg.now

if job.probe then
    return serve.rounds(function()
        return probes[job.probe](pg.pool(config), job)
    end)
end

local db, deck

local function open_pool()
    db, deck = pg.pool(config), {}
    for _, work in ipairs(job.mix or { job }) do
        local call = calls.prepare(db, work)
        for _ = 1, work.share or 1 do
            deck[#deck + 1] = call
        end
    end
end
open_pool()

-- An open subscription would keep pg.run from returning, so the last task stops it.
local tasks = 0
local function run_task(task, ...)
    task(...)
    tasks = tasks - 1
    if tasks == 0 then
        pg.stop()
    end
end

local function spawn(...)
    tasks = tasks + 1
    pg.spawn(run_task, ...)
end

local last_result

local function repeat_calls(reply, deadline)
    local only, waits, count, time = not job.mix and deck[1], reply.waits, 0, now()
    while time < deadline do
        local start = time
        local result, key = (only or deck[math.random(#deck)])()
        count, time = count + 1, now()
        -- Keeping earlier results would give the collector more to do.
        if time >= deadline then
            last_result, reply.key = result, key
        end
        if waits then
            waits[#waits + 1] = time - start
        end
    end
    reply.calls = reply.calls + count
end

local function arrive(call, due, waits)
    call()
    waits[#waits + 1] = now() - due
end

local function arrive_at_random(reply, deadline)
    local due = now()
    while due < deadline do
        while now() < due do
            pg.sleep(math.max(due - now(), 0))
        end
        spawn(arrive, deck[math.random(#deck)], due, reply.waits)
        reply.calls = reply.calls + 1
        due = due - math.log(1 - math.random()) * 1000 / job.rate
    end
end

local function stall(call, warming)
    for _ = 1, warming and 10 or 1 do
        pg.sleep(warming and 10 or 100)
        call()
    end
end

local function start_tasks(reply, deadline, warming)
    for _, work in ipairs(job.beside or {}) do
        local call = calls.prepare(db, warming and merge(work, { key = work.warm_key }) or work)
        for _ = 1, warming and not work.warm_key and 0 or work.times or 1 do
            spawn(stall, call, warming)
        end
    end
    for _ = 1, job.callers or 1 do
        spawn(job.rate and arrive_at_random or repeat_calls, reply, deadline)
    end
end

serve.rounds(function(seconds, warming)
    if job.cold then
        tally.must(db:close())
        open_pool()
    end
    tally.start()
    local reply, cpu, start = { calls = 0, waits = job.timed and {} }, os.clock(), now()
    if job.via == "blocking" then
        repeat_calls(reply, start + seconds * 1000)
    else
        start_tasks(reply, start + seconds * 1000, warming)
        pg.run()
    end
    reply.seconds, reply.cpu = (now() - start) / 1000, os.clock() - cpu
    reply.written, reply.weight = tally.written, last_result and weigh(last_result)
    reply.sample = tally.sample()
    last_result = nil
    return reply
end)
