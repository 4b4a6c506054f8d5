-- The benchmark's own arithmetic: which rows it runs, and how it judges them.
local t = require "support"
local catalog_share = require "bench.catalog_share"
local draw_chart = require "bench.chart"
local judge = require "bench.judge"
local means = require "bench.means"
local merge = require "bench.merge"
local plan = require "bench.plan"
local report = require "bench.report"
local results = require "bench.results"
local select_cases = require "bench.select"
local workloads = require "bench.workloads"
local zipf = require "bench.drivers.lua.zipf"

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

t.main_thread("a group's name selects its workloads, and no others", function()
    local selected, members = {}, {}
    for _, case in ipairs(select_cases(plan, { workloads = { "public" } })) do
        selected[case.workload] = true
    end
    for name, work in pairs(workloads) do
        members[name] = work.group == "public" or nil
    end
    t.equal({ selected, selected.tpcb }, { members, true })
end)

local function against_postgres_js(workload, ours, fields)
    local planned = merge(ROW, { workload = workload, callers = 64, against = "postgres.js" }, fields or {})
    return judge(planned, { pgev = runner(ours), ["postgres.js"] = runner(100) })
end

t.main_thread("a group's mean is geometric, for each link, and of its own rates alone", function()
    local found = means.of({
        against_postgres_js("tpcb", 50),
        against_postgres_js("tpcb", 300, { rtt = 1 }),
        against_postgres_js("fortunes", 800),
        against_postgres_js("fortunes", 900, { measure = "cpu" }),
        against_postgres_js("read", 900),
    }, "public")
    t.equal({ #found, report.number(found[1].ratio), report.number(found[2].ratio) }, { 2, "2.00", "3.00" })
    t.equal({ found[1].worst.workload, found[1].best.workload }, { "tpcb", "fortunes" })
end)

t.main_thread("only the mean of a whole group is held to its goal", function()
    local rows = {}
    for name, work in pairs(workloads) do
        rows[#rows + 1] = work.group == "public" and against_postgres_js(name, 150) or nil
    end
    t.contains(report.means(means.of(rows, "public"), 2), "MISSED")
    table.remove(rows)
    t.lacks(report.means(means.of(rows, "public"), 2), "MISSED")
end)

t.main_thread("the published results lead with the public mean, show every loss, and hold no verdict", function()
    local page = results {
        against_postgres_js("read", 25, { at_least = 3 }),
        against_postgres_js("update", 700, { at_least = 1, chart = true }),
        against_postgres_js("tpcb", 50, { at_least = 1.5 }),
        against_postgres_js("fortunes", 800),
    }
    t.equal(page:match "%d%.%d%dx", "2.00x")
    t.contains(page, "0.25x")
    t.contains(page, "7.00x")
    for _, word in ipairs { "Target", "Goal", "MISSED", "≥" } do
        t.lacks(page, word)
    end
end)

t.main_thread("a catalog query names a catalog, or is too long for the server to show", function()
    local function kind_of(sql)
        return catalog_share.kind_of(sql, { pg_class = true, pg_transform = true })
    end
    t.equal(kind_of "SELECT oid FROM pg_catalog.pg_class", "catalog")
    t.equal(kind_of("SELECT " .. ("1, "):rep(338)), "catalog")
    t.equal(kind_of "SELECT * FROM pg_catalog.unnest($1), my_pg_class", "work")
    t.equal(kind_of "/* pgev's sentinel */ SELECT query_to_xml('TABLE pg_class', true, true, '')", "sentinel")
    t.equal(kind_of "SELECT WHERE pg_catalog.pg_relation_is_updatable('pg_catalog.pg_transform', false)", "sentinel")
    t.equal(kind_of "RELEASE SAVEPOINT pgev_check", "sentinel")
end)

t.main_thread("Zipf's first rank has the share that it has in YCSB, and no rank is out of range", function()
    math.randomseed(1)
    local of_many, of_few, firsts, seen = zipf(1e10), zipf(5), 0, {}
    for _ = 1, 100000 do
        firsts, seen[of_few()] = firsts + (of_many() == 1 and 1 or 0), true
    end
    t.equal(math.abs(firsts / 100000 - 1 / 26.469) < 0.003, true)
    t.equal(seen, { true, true, true, true, true })
end)
