-- The command line.
local argparse = require "argparse"
local contenders = require "bench.contenders"
local merge = require "bench.merge"
local plan = require "bench.plan"
local workloads = require "bench.workloads"

local function sorted_keys(map)
    local keys = {}
    for key in pairs(map) do
        keys[#keys + 1] = key
    end
    table.sort(keys)
    return keys
end

local function planned_workloads()
    local names, groups = {}, {}
    for _, entry in ipairs(plan) do
        for _, name in ipairs(type(entry[1]) == "table" and entry[1] or { entry[1] }) do
            names[name], groups[workloads[name].group] = true, true
        end
    end
    return names, groups
end

-- These make argparse's converters, which give a value, or nil and a message.
local function one_of(map)
    return function(word)
        return map[word] and word, ("%q is not one of: %s"):format(word, table.concat(sorted_keys(map), ", "))
    end
end

local function at_least(least, convert)
    return function(word)
        local number = tonumber(word) and (convert or tonumber)(tonumber(word))
        local expected = convert and "a whole number" or "a number"
        return number and number >= least and number or nil, ("%q is not %s from %g up"):format(word, expected, least)
    end
end

local function list_of(convert)
    return function(words)
        local values = {}
        for word in (words .. ","):gmatch "(.-)," do
            local value, problem = convert(word)
            if not value then
                return nil, problem
            end
            values[#values + 1] = value
        end
        return values
    end
end

local names, groups = planned_workloads()
local count = at_least(1, math.tointeger)
local parser = argparse("./run bench", "Measures pgev beside other drivers."):help_max_width(100)
parser:epilog(("Workloads: %s.\n\nGroups of them: %s.\n\nContenders: %s."):format(
    table.concat(sorted_keys(names), ", "),
    table.concat(sorted_keys(groups), ", "),
    table.concat(sorted_keys(contenders), ", ")
))
parser:argument("workloads", "Workloads or groups; by default, all."):args("*"):convert(one_of(merge(names, groups)))
parser:option("--callers", "Numbers of callers, such as 1,64."):convert(list_of(count))
parser:option("--rtt", "Round trips in ms, such as 0,1."):convert(list_of(at_least(0)))
parser:mutex(
    parser:option("--peers", "Only the rows with these contenders."):convert(list_of(one_of(contenders))),
    parser:option("--alone", "Run this contender, and compare it with none."):convert(one_of(contenders))
)
parser:option("--rounds", "Rounds for each contender.", "5"):convert(count)
parser:option("--seconds", "The length of a round.", "0.2"):convert(at_least(0.001))
parser:option("--under", "A command to run each driver under, such as 'perf record -g'.")
parser:flag("--publish", "Rewrite the figures in docs/performance.md, and its chart.")

local args = parser:parse()
if args.publish and (args.workloads[1] or args.callers or args.rtt or args.peers or args.alone or args.under) then
    parser:error "--publish needs the whole benchmark: it takes only --rounds and --seconds"
end
return args
