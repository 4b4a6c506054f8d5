---@param ... table
---@return table merged a new table with the fields of all; later ones win
return function(...)
    local merged = {}
    for _, fields in ipairs { ... } do
        for name, value in pairs(fields) do
            merged[name] = value
        end
    end
    return merged
end
