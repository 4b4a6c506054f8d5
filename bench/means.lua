-- Sums up a group of workloads: the geometric mean of its ratios to postgres.js, and its worst and best rows.
local workloads = require "bench.workloads"

local means = { GROUPS = { "public", "service" } }

local function size_of(group)
    local size = 0
    for _, work in pairs(workloads) do
        size = size + (work.group == group and 1 or 0)
    end
    return size
end

local function counts(row, group)
    return workloads[row.workload].group == group and row.ratio and row.measure == "rate"
        and row.ours == "pgev" and row.against == "postgres.js"
end

local function sum_up(mean, group)
    local logs = 0
    mean.worst, mean.best = mean.rows[1], mean.rows[1]
    for _, row in ipairs(mean.rows) do
        logs = logs + math.log(row.ratio)
        mean.worst = row.ratio < mean.worst.ratio and row or mean.worst
        mean.best = row.ratio > mean.best.ratio and row or mean.best
    end
    mean.ratio, mean.is_whole = math.exp(logs / #mean.rows), #mean.rows == size_of(group)
end

---@param rows table[]
---@param group string
---@return table[] means one for each link and number of callers: rtt, callers, rows, ratio, worst, best, is_whole
function means.of(rows, group)
    local found, by_key = {}, {}
    for _, row in ipairs(rows) do
        if counts(row, group) then
            local key = ("%g %d"):format(row.rtt, row.callers)
            if not by_key[key] then
                by_key[key] = { rtt = row.rtt, callers = row.callers, rows = {} }
                found[#found + 1] = by_key[key]
            end
            table.insert(by_key[key].rows, row)
        end
    end
    for _, mean in ipairs(found) do
        sum_up(mean, group)
    end
    return found
end

return means
