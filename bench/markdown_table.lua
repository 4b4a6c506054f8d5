---A Markdown table that also lines up in a terminal.
---@param headings string[]
---@param lines table<string, string>[] each line's cells, by heading
---@param right_aligned table<string, boolean>
---@return string
return function(headings, lines, right_aligned)
    local grid = {}
    for i = 1, #lines + 2 do
        grid[i] = {}
    end
    for column, heading in ipairs(headings) do
        local width, right = math.max(utf8.len(heading), 3), right_aligned[heading]
        for _, line in ipairs(lines) do
            width = math.max(width, utf8.len(line[heading]))
        end
        local function padded(text)
            local padding = (" "):rep(width - utf8.len(text))
            return right and padding .. text or text .. padding
        end
        grid[1][column] = padded(heading)
        grid[2][column] = ("-"):rep(width - 1) .. (right and ":" or "-")
        for i, line in ipairs(lines) do
            grid[i + 2][column] = padded(line[heading])
        end
    end
    for i, cells in ipairs(grid) do
        grid[i] = "| " .. table.concat(cells, " | ") .. " |\n"
    end
    return table.concat(grid)
end
