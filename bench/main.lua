-- The benchmark: runs the selected cases, prints the table and draws the chart.
local args = require "bench.arguments"

local Proxy = require "support.proxy"
local shell = require "support.shell"
local uv = require "luv"
local Database = require "bench.database"
local draw_chart = require "bench.chart"
local judge = require "bench.judge"
local means = require "bench.means"
local merge = require "bench.merge"
local plan = require "bench.plan"
local publish = require "bench.publish"
local report = require "bench.report"
local run_case = require "bench.case"
local select_cases = require "bench.select"

local function say(format, ...)
    io.stderr:write(format:format(...), "\n")
end

local function quit(message)
    say("bench: %s", message)
    os.exit(1)
end

local cases = select_cases(plan, args)
if #cases == 0 then
    quit "no row of the plan matches these arguments"
end

local started, rows, failed, complete = os.time(), {}, false, true
local setting = merge(args, {
    load = uv.loadavg(),
    db = Database.open(shell.env "PGEV_URL"),
    url = shell.env "PGEV_URL",
    proxy = Proxy.start(tonumber(shell.env "PGPORT")),
})
for number, case in ipairs(cases) do
    say("[%2d/%d] %s --callers %d --rtt %g: %s", number, #cases, case.workload, case.callers, case.rtt,
        table.concat(case.contenders, ", "))
    local runners = run_case(case, setting)
    for name, runner in pairs(runners) do
        if runner.failure then
            failed = true
            say("%s FAILED: %s", name, runner.failure)
        end
    end
    for _, planned in ipairs(case.rows) do
        rows[#rows + 1] = judge(planned, runners)
        complete = complete and not rows[#rows].absent
    end
end
setting.proxy:stop()

print("\n" .. report.table(rows))
for _, group in ipairs(means.GROUPS) do
    local found = means.of(rows, group)
    if found[1] then
        print(("Geometric means of the %s workloads, against postgres.js:\n"):format(group))
        print(report.means(found, plan.mean_goals[group]))
    end
end
print(("%s It took %d s."):format(report.summary(rows), os.time() - started))

local svg = draw_chart(report.against_best_peers(rows))
if svg then
    print("The chart is " .. shell.write(shell.env "PGEV_BUILD" .. "/bench/performance.svg", svg))
end
if args.publish and not complete then
    quit "nothing was published, because some rows have no figures"
elseif args.publish then
    publish(rows, svg, setting)
    print "Rewrote docs/performance.md and docs/performance.svg"
end
os.exit(not failed)
