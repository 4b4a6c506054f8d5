-- Runs one case: starts its contenders, warms each up, and gives them rounds in turn.
local cjson = require "cjson"
local uv = require "luv"
local Process = require "bench.process"
local catalog_share = require "bench.catalog_share"
local contenders = require "bench.contenders"
local drivers = require "bench.drivers"
local measures = require "bench.measures"
local merge = require "bench.merge"
local pooler = require "bench.pooler"
local workloads = require "bench.workloads"

local POOL_SIZE = 4
local WARM_UP_SECONDS = 0.2
local CATALOG_SECONDS = 0.5

local function expect(what, got, wanted)
    if got ~= wanted then
        error(("%s is %s, not %s"):format(what, got, wanted), 0)
    end
end

local function hold_lock(db, sql, seconds)
    db:run("BEGIN; " .. sql)
    local timer = uv.new_timer()
    uv.update_time()
    timer:start(math.ceil(seconds * 1000), 0, function()
        db:run "COMMIT"
        timer:close()
    end)
end

local function checked_round(db, runner, seconds, warming)
    local job = runner.job
    if job.reset then
        db:run(job.reset)
    end
    local before = job.ledger and db:run(job.ledger)
    if job.lock and not warming then
        hold_lock(db, job.lock, seconds)
    end
    local server_cpu = db:cpu()
    local reply = runner.process:round(seconds)
    -- pgbench's backends end with each round, and their CPU time goes with them.
    reply.server_cpu = contenders[runner.name].driver ~= "pgbench" and db:cpu_since(server_cpu) or nil
    if job.ledger then
        expect("the count of rows written", db:run(job.ledger) - before, reply.written)
    end
    if job.sampled then
        local sample = assert(reply.sample, "the round made no read")
        expect("the last result's weight", sample.weight, db:weight(sample.sql, sample.params))
    elseif job.keys and not job.ledger and not job.once and contenders[runner.name].driver ~= "pgbench" then
        expect("the result's weight", reply.weight, db:fixed_weight(job.same_as or job.sql, reply.key))
    end
    return reply
end

local function start(case, name, setting)
    local contender = contenders[name]
    local job = merge(workloads[case.workload], contender.changes or {}, {
        url = case.rtt > 0 and setting.proxy.url or setting.url,
        pool_size = POOL_SIZE,
        callers = case.callers,
        rtt = case.rtt,
    })
    job.url = job.login and job.url:gsub("//[^@]+", "//" .. job.login, 1) or job.url
    job.input = job.source and cjson.decode(setting.db:run(job.source))
    local command = drivers.command(contender.driver, job)
    if setting.under then
        command = { "sh", "-c", setting.under .. ' "$@"', "sh", table.unpack(command) }
    end
    return { name = name, job = job, process = Process.start(command), replies = {} }
end

local function round_seconds(job, setting)
    return (job.lock or job.cold) and job.seconds or math.max(setting.seconds, job.seconds or 0)
end

local function take_turn(runner, setting, round)
    local job, warming = runner.job, round == 0
    local seconds = warming and (job.warm_up or WARM_UP_SECONDS) or round_seconds(job, setting)
    -- A JIT needs many calls, which a slow link would not give it.
    setting.proxy:delay(warming and contenders[runner.name].jit and 0 or job.rtt)
    local ok, reply = pcall(checked_round, setting.db, runner, seconds, warming)
    if not ok then
        runner.failure = reply
    elseif not warming then
        runner.replies[round] = reply
    end
end

-- Watching slows the server, so it has a round of its own, which gives no other figure.
local function watch_catalog(runner, setting)
    local seconds = math.max(round_seconds(runner.job, setting), CATALOG_SECONDS)
    local ok, shares = pcall(catalog_share.during, setting.db, function()
        checked_round(setting.db, runner, seconds)
    end)
    runner[ok and "shares" or "failure"] = shares
end

local function reconfigured(db, settings)
    db:configure(settings)
    return setmetatable({}, { __close = function() db:configure(settings, true) end })
end

---@param case table
---@param setting table db, url, proxy, rounds, seconds, under
---@return table<string, table> runners by contender: its job, and its replies or its failure
return function(case, setting)
    local work, runners, by_name = workloads[case.workload], {}, {}
    setting.db:load(work.schema)
    local _ <close> = work.server and reconfigured(setting.db, work.server)
    local pgbouncer <close> = work.pooler and pooler.insert_behind(setting.proxy)
    setting = merge(setting, { url = pgbouncer and pgbouncer.url })
    for _, name in ipairs(case.contenders) do
        if drivers.is_ready(contenders[name].driver) then
            by_name[name] = start(case, name, setting)
            runners[#runners + 1] = by_name[name]
        end
    end
    local last = work.once and 1 or math.min(setting.rounds, work.rounds or case.rounds or math.huge)
    for round = work.once and 1 or 0, last do
        for turn = 1, #runners do
            local runner = runners[(round + turn) % #runners + 1]
            if not runner.failure then
                take_turn(runner, setting, round)
            end
        end
    end
    for _, row in ipairs(case.rows) do
        local runner = by_name[row.ours]
        if measures[row.measure].of_case and not runner.failure and not runner.shares then
            watch_catalog(runner, setting)
        end
    end
    for _, runner in ipairs(runners) do
        runner.process:stop()
    end
    return by_name
end
