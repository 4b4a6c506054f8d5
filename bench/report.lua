-- The table, as Markdown that also lines up in a terminal.
local contenders = require "bench.contenders"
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

local function work(row)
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
local RIGHT_ALIGNED = { Callers = true, RTT = true, Ours = true, Theirs = true, Ratio = true }

local function cells(row)
    return {
        work(row),
        callers(row),
        ("%g"):format(row.rtt),
        (measures[row.measure].title:gsub("UNIT", workloads[row.workload].unit or "call")),
        number(row.figure),
        row.against and contenders[row.against].title or "",
        number(row.theirs),
        row.ratio and number(row.ratio) .. "x" or "",
        row.ratio and number(row.lowest) .. "–" .. number(row.highest) or "",
        both(row.cpu, row.their_cpu),
        both(row.server_cpu, row.their_server_cpu),
        target(row),
        verdict(row),
    }
end

local function align(grid)
    for column, heading in ipairs(HEADINGS) do
        local width, right = 3, RIGHT_ALIGNED[heading]
        for _, line in ipairs(grid) do
            width = math.max(width, utf8.len(line[column]))
        end
        grid[2][column] = ("-"):rep(width - 1) .. (right and ":" or "-")
        for _, line in ipairs(grid) do
            local padding = (" "):rep(width - utf8.len(line[column]))
            line[column] = right and padding .. line[column] or line[column] .. padding
        end
    end
end

---@param rows table[]
---@return string
function report.table(rows)
    local grid = { { table.unpack(HEADINGS) }, { table.unpack(HEADINGS) } }
    for _, row in ipairs(rows) do
        grid[#grid + 1] = cells(row)
    end
    align(grid)
    for i, line in ipairs(grid) do
        grid[i] = "| " .. table.concat(line, " | ") .. " |\n"
    end
    return table.concat(grid)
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
