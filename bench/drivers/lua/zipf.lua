-- Ranks by Zipf's law, with YCSB's skew, drawn in constant time by the approximation that YCSB uses.
local SKEW, EXACT_TERMS = 0.99, 1000

-- The sum of 1 / rank ^ SKEW. An integral stands for the tail.
local function zeta(count)
    local sum, exact = 0, math.min(count, EXACT_TERMS)
    for rank = 1, exact do
        sum = sum + rank ^ -SKEW
    end
    return sum + ((count + 0.5) ^ (1 - SKEW) - (exact + 0.5) ^ (1 - SKEW)) / (1 - SKEW)
end

---@param count integer
---@return fun(): integer draw gives a rank from 1 to count
return function(count)
    local total, first_two = zeta(count), zeta(2)
    local spread = (1 - (2 / count) ^ (1 - SKEW)) / (1 - first_two / total)
    local random, floor, power = math.random, math.floor, 1 / (1 - SKEW)
    return function()
        local chance = random()
        if chance * total < first_two then
            return chance * total < 1 and 1 or 2
        end
        return 1 + floor(count * (1 - spread * (1 - chance)) ^ power)
    end
end
