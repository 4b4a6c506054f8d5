-- Expands the plan into the rows that the arguments ask for, grouped into cases. A case is one
-- workload at one number of callers on one link; its contenders take turns.
local contenders = require "bench.contenders"
local merge = require "bench.merge"
local workloads = require "bench.workloads"

local DEFAULTS = { callers = 1, rtt = 0, ours = "pgev", against = false, measure = "rate" }

local function list(value)
    return type(value) == "table" and value or { value }
end

local function has(values, wanted)
    for _, value in ipairs(list(values)) do
        if value == wanted then
            return true
        end
    end
    return false
end

local function multiply(rows, field, values)
    local product = {}
    for _, row in ipairs(rows) do
        for _, value in ipairs(list(values)) do
            product[#product + 1] = merge(row, { [field] = value })
        end
    end
    return product
end

local function expand(entry, args)
    entry = merge(DEFAULTS, { workload = entry[1] }, entry)
    local rows = { entry }
    for _, field in ipairs { "workload", "rtt", "callers", "ours", "against", "measure" } do
        rows = multiply(rows, field, args[field] or entry[field])
    end
    for _, row in ipairs(rows) do
        if args.alone and (row.ours == args.alone or row.against == args.alone) then
            row.ours, row.against = args.alone, false
            row.measure = (row.measure == "time" or row.measure:find "cpu") and "rate" or row.measure
        end
        if args.alone or not (has(entry.callers, row.callers) and has(entry.rtt, row.rtt)) then
            row.at_least, row.at_most, row.chart = nil, nil, nil
        end
    end
    return rows
end

local function is_wanted(row, args)
    for _, name in ipairs { row.ours, row.against or nil } do
        if contenders[name].blocks and row.callers > 1 then
            return false
        end
    end
    local is_named = has(args.workloads, row.workload) or has(args.workloads, workloads[row.workload].group)
    return (#args.workloads == 0 or is_named)
        and (not args.alone or row.ours == args.alone)
        and (not args.peers or has(args.peers, row.against) or has(args.peers, row.ours))
end

local function has_target(row)
    return row.at_least or row.at_most
end

-- A comparison is repeated only to show another target.
local function add_row(case, row)
    for i, other in ipairs(case.rows) do
        local same = other.ours == row.ours and other.against == row.against and other.measure == row.measure
        if same and not (has_target(row) and has_target(other)) then
            case.rows[i] = merge(other, row)
            return
        end
    end
    case.rows[#case.rows + 1] = row
    for _, name in ipairs { row.ours, row.against or nil } do
        if not has(case.contenders, name) then
            case.contenders[#case.contenders + 1] = name
        end
    end
end

local function precedes(a, b)
    if a.rank ~= b.rank then
        return a.rank < b.rank
    elseif a.rtt ~= b.rtt then
        return a.rtt < b.rtt
    end
    return a.callers < b.callers
end

---@param plan table[]
---@param args table
---@return table[] cases
return function(plan, args)
    local cases, by_key, ranks = {}, {}, {}
    for _, entry in ipairs(plan) do
        for _, row in ipairs(expand(entry, args)) do
            local key = ("%s %d %g"):format(row.workload, row.callers, row.rtt)
            if is_wanted(row, args) then
                ranks[row.workload] = ranks[row.workload] or #cases
                if not by_key[key] then
                    by_key[key] = merge(row, { rank = ranks[row.workload], rows = {}, contenders = {} })
                    cases[#cases + 1] = by_key[key]
                end
                add_row(by_key[key], row)
            end
        end
    end
    table.sort(cases, precedes)
    return cases
end
