-- The benchmark's own arithmetic: which rows it runs, and how it judges them.
local t = require "support"
local draw_chart = require "bench.chart"
local judge = require "bench.judge"
local merge = require "bench.merge"
local plan = require "bench.plan"
local report = require "bench.report"
local select_cases = require "bench.select"

local ROW = { workload = "read", callers = 1, rtt = 0, ours = "pgev", against = "asyncpg", measure = "rate" }

local function runner(...)
    local replies = {}
    for i, calls in ipairs { ... } do
        replies[i] = { calls = calls, seconds = 1, cpu = 0.5, waits = { calls, 1 } }
    end
    return { job = {}, replies = replies }
end

local function judged(fields, ours, theirs)
    return judge(merge(ROW, fields), { pgev = ours, asyncpg = theirs })
end

t.main_thread("a ratio is that of the medians, and its range that of the rounds", function()
    local row = judged({}, runner(100, 900, 200), runner(100, 100, 50))
    t.equal({ row.figure, row.theirs, row.ratio, row.lowest, row.highest }, { 200.0, 100.0, 2.0, 1.0, 9.0 })
end)

t.main_thread("a target is met at its bound, and missed just past it", function()
    t.equal(judged({ at_least = 2 }, runner(200), runner(100)).met, true)
    t.equal(judged({ at_least = 2 }, runner(199), runner(100)).met, false)
    t.equal(judged({ measure = "cpu", at_most = 0.5 }, runner(200), runner(100)).met, true)
    t.equal(judged({ measure = "cpu", at_most = 0.5 }, runner(199), runner(100)).met, false)
end)

t.main_thread("the longest wait is that of the worst round", function()
    local row = judged({ measure = "longest", against = false, at_most = 150 }, runner(10, 151, 10))
    t.equal({ row.figure, row.met }, { 151, false })
end)

t.main_thread("a peer wins with a higher rate or a shorter wait, and the table and chart say so", function()
    local slower = judged({ at_least = 1, chart = true }, runner(1000), runner(2000))
    t.contains(report.table { slower }, "MISSED, peer wins")
    t.contains(draw_chart { slower }, 'class="loss"')
    t.equal(judged({ measure = "p99" }, runner(20), runner(10)).peer_wins, true)
    t.equal(judged({ measure = "p99" }, runner(10), runner(20)).peer_wins, false)
end)

t.main_thread("a contender that failed or is missing meets no target", function()
    local failed = judged({ at_least = 1 }, runner(200), merge(runner(100), { failure = "wrong result" }))
    local missing = judged({ at_least = 1 }, runner(200), nil)
    t.equal({ failed.absent, missing.absent }, { "FAILED", "not run" })
    t.contains(report.summary { failed, missing }, "0 of 2 targets")
end)

t.main_thread("figures have three significant digits", function()
    for value, text in pairs { [0.5] = "0.50", [9.996] = "10.0", [99.96] = "100", [123456] = "123,000" } do
        t.equal(report.number(value), text)
    end
end)

t.main_thread("a case outside the plan has no targets, and no contender that blocks", function()
    local cases = select_cases(plan, { workloads = { "read" }, callers = { 3 }, rtt = { 0 } })
    t.equal(#cases, 1)
    t.lacks(table.concat(cases[1].contenders, " "), "luasql")
    t.contains(report.summary(cases[1].rows), "0 of 0 targets")
end)

t.main_thread("a contender alone runs only the workloads that the plan gives it", function()
    local cases = select_cases(plan, { workloads = {}, alone = "pgbench" })
    t.equal({ #cases, cases[1].workload, cases[1].contenders }, { 1, "read", { "pgbench" } })
end)
