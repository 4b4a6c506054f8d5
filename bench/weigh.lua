---Sums a result's numbers, string lengths and trues. A value that was left undecoded weighs wrong.
---@param value any
---@param measure_string? fun(text: string): integer
---@return number
local function weigh(value, measure_string)
    if type(value) == "table" then
        local sum = 0
        for _, item in pairs(value) do
            sum = sum + weigh(item, measure_string)
        end
        return sum
    elseif type(value) == "string" then
        return (measure_string or string.len)(value)
    elseif type(value) == "boolean" then
        return value and 1 or 0
    end
    return value
end

return weigh
