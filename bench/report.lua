-- The tables of results.
local contenders = require "bench.contenders"
local markdown_table = require "bench.markdown_table"
local measures = require "bench.measures"
local merge = require "bench.merge"
local workloads = require "bench.workloads"

local report = {}

---@return string text with three significant digits, and commas
function report.number(value)
    local rounded = tonumber(("%.3g"):format(value))
    if rounded < 100 then
        return (rounded < 10 and "%.2f" or "%.1f"):format(rounded)
    end
    return (("%d"):format(rounded):reverse():gsub("(%d%d%d)", "%1,"):reverse():gsub("^,", ""))
end

local function number(value)
    return value and report.number(value) or ""
end

local function both(ours, theirs)
    return number(ours) .. (theirs and " / " .. number(theirs) or "")
end

---@return string name of the row's work, and of our way to do it
function report.work(row)
    local title = workloads[row.workload].title
    return row.ours == "pgev" and title or title .. ", " .. contenders[row.ours].title
end

local function callers(row)
    return workloads[row.workload].rate and "" or tostring(row.callers)
end

local function target(row)
    local bound = row.at_least or row.at_most
    return bound and ("%s %g%s"):format(row.at_least and "≥" or "≤", bound, row.against and "x" or "") or ""
end

local function verdict(row)
    local words = { row.absent or nil }
    if row.met ~= nil then
        words[#words + 1] = row.met and "met" or "MISSED"
    end
    words[#words + 1] = row.peer_wins and "peer wins" or nil
    return table.concat(words, ", ")
end

local HEADINGS = {
    "Work", "Callers", "RTT", "Measure", "Ours", "Against", "Theirs", "Ratio", "Range", "Client µs", "Server µs",
    "Target", "Verdict",
}
local RIGHT_ALIGNED = {
    Callers = true, RTT = true, Ours = true, Theirs = true, Ratio = true, Workloads = true, Mean = true,
}

local function cells(row)
    return {
        Work = report.work(row),
        Callers = callers(row),
        RTT = ("%g"):format(row.rtt),
        Measure = measures[row.measure].title:gsub("UNIT", workloads[row.workload].unit or "call"),
        Ours = number(row.figure),
        Against = row.against and contenders[row.against].title or "",
        Theirs = number(row.theirs),
        Ratio = row.ratio and number(row.ratio) .. "x" or "",
        Range = row.ratio and number(row.lowest) .. "–" .. number(row.highest) or "",
        ["Client µs"] = both(row.cpu, row.their_cpu),
        ["Server µs"] = both(row.server_cpu, row.their_server_cpu),
        Target = target(row),
        Verdict = verdict(row),
    }
end

---@param rows table[]
---@param headings? string[] the columns to show; by default, all
---@return string
function report.table(rows, headings)
    local lines = {}
    for i, row in ipairs(rows) do
        lines[i] = cells(row)
    end
    return markdown_table(headings or HEADINGS, lines, RIGHT_ALIGNED)
end

---@return string name such as "1 ms, 64 callers"
function report.link(row)
    return ("%s, %d callers"):format(row.rtt > 0 and ("%g ms"):format(row.rtt) or "loopback", row.callers)
end

---@param means table[] from bench/means.lua
---@param goal? number adds a verdict on each mean of a whole group with 64 callers
---@return string
function report.means(means, goal)
    local function named(row)
        return ("%sx: %s"):format(number(row.ratio), report.work(row))
    end
    local lines = {}
    for i, mean in ipairs(means) do
        local is_judged = goal and mean.is_whole and mean.callers == 64
        lines[i] = {
            Link = report.link(mean),
            Workloads = tostring(#mean.rows),
            Mean = number(mean.ratio) .. "x",
            Worst = named(mean.worst),
            Best = named(mean.best),
            Goal = is_judged and ("≥ %gx, %s"):format(goal, mean.ratio >= goal and "met" or "MISSED") or "",
        }
    end
    return markdown_table({ "Link", "Workloads", "Mean", "Worst", "Best", goal and "Goal" }, lines, RIGHT_ALIGNED)
end

-- How far ahead of its peer the row is.
local function lead(row)
    return measures[row.measure].higher_wins and row.ratio or 1 / row.ratio
end

---For each charted row, the row of the same work against the peer that does it best.
---@param rows table[]
---@return table[]
function report.against_best_peers(rows)
    local best = {}
    for _, charted in ipairs(rows) do
        local choice = charted.chart and not charted.absent and charted
        for _, row in ipairs(choice and charted.against and rows or {}) do
            local same = row.workload == charted.workload and row.callers == charted.callers and row.rtt == charted.rtt
                and row.ours == charted.ours and row.measure == charted.measure
            if same and row.ratio and row.peer_wins ~= nil and lead(row) < lead(choice) then
                choice = row
            end
        end
        best[#best + 1] = choice and merge(choice, { chart = true }) or nil
    end
    return best
end

---@param rows table[]
---@return string
function report.summary(rows)
    local targets, met, peers, wins = 0, 0, 0, 0
    for _, row in ipairs(rows) do
        targets = targets + ((row.at_least or row.at_most) and 1 or 0)
        met = met + (row.met and 1 or 0)
        peers = peers + (row.peer_wins ~= nil and 1 or 0)
        wins = wins + (row.peer_wins and 1 or 0)
    end
    return ("%d of %d targets are met. A peer wins %d of the %d rows that have one."):format(met, targets, wins, peers)
end

return report
