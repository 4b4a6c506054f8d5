-- Turns the replies of a case's contenders into one row's figures and verdict.
local contenders = require "bench.contenders"
local measures = require "bench.measures"
local merge = require "bench.merge"

local function median(values)
    local sorted = merge(values)
    table.sort(sorted)
    return (sorted[(#sorted + 1) // 2] + sorted[#sorted // 2 + 1]) / 2
end

-- Gives the figure over all rounds, then each round's.
local function figure(runner, measure)
    if measure.of_case then
        return measure.of_case(runner)
    end
    local rounds = {}
    for i, reply in ipairs(runner.replies) do
        rounds[i] = measure.of(reply, runner.job)
    end
    if #rounds > 0 then
        return measure.worst and math.max(table.unpack(rounds)) or median(rounds), rounds
    end
end

local function compare(row, our_rounds, runner)
    local measure = measures[row.measure]
    local their_rounds
    row.theirs, their_rounds = figure(runner, measure)
    row.their_cpu, row.their_server_cpu = figure(runner, measures.cpu), figure(runner, measures.server_cpu)
    row.ratio, row.lowest, row.highest = row.figure / row.theirs, math.huge, 0
    for i, ours in ipairs(our_rounds) do
        row.lowest = math.min(row.lowest, ours / their_rounds[i])
        row.highest = math.max(row.highest, ours / their_rounds[i])
    end
    row.peer_wins = contenders[row.against].peer and (measure.higher_wins and row.ratio or 1 / row.ratio) < 1
end

---@param planned table a row of the plan
---@param runners table<string, table> what its case gave
---@return table row
return function(planned, runners)
    local row = merge(planned)
    for _, name in ipairs { row.ours, row.against or nil } do
        local runner = runners[name]
        row.absent = row.absent or not runner and "not run" or runner and runner.failure and "FAILED"
    end
    if row.absent then
        return row
    end
    local our_rounds
    row.figure, our_rounds = figure(runners[row.ours], measures[row.measure])
    row.cpu = figure(runners[row.ours], measures.cpu)
    row.server_cpu = figure(runners[row.ours], measures.server_cpu)
    if row.against then
        compare(row, our_rounds, runners[row.against])
    end
    if row.at_least or row.at_most then
        local value = row.ratio or row.figure
        row.met = value >= (row.at_least or value) and value <= (row.at_most or value)
    end
    return row
end
