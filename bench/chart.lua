-- The chart: a bar for each charted row, from parity to its ratio, on a logarithmic scale.
local contenders = require "bench.contenders"
local report = require "bench.report"
local workloads = require "bench.workloads"

local WIDTH, TOP, STEP, BOTTOM = 1000, 84, 26, 36
local PEER_X, LEFT, RIGHT = 420, 570, 940

-- It paints its own background, because a page's theme may differ from the browser's.
local STYLE = [[
text { font: 13px system-ui, sans-serif; fill: #1f2328 }
.page { fill: #ffffff; stroke: #d1d9e0 }
.title { font-size: 17px; font-weight: 600 }
.soft { fill: #59636e }
.ratio { font-weight: 600 }
.grid { stroke: #d1d9e0 }
.parity { stroke: #59636e }
.win { fill: #2470c8 }
.loss { fill: #d9730d }
@media (prefers-color-scheme: dark) {
  text { fill: #f0f6fc }
  .page { fill: #0d1117; stroke: #3d444d }
  .soft { fill: #9198a1 }
  .grid { stroke: #3d444d }
  .parity { stroke: #9198a1 }
  .win { fill: #4493f8 }
}]]

local function text(x, y, class, anchor, content)
    return ('<text x="%.1f" y="%d" class="%s" text-anchor="%s">%s</text>'):format(x, y, class, anchor, content)
end

local function label(row)
    local callers = row.callers > 1 and (", %d callers"):format(row.callers) or ""
    local way = row.ours == "pgev" and "" or ", " .. contenders[row.ours].title:gsub("`", "")
    local title = workloads[row.workload].title:gsub("`", "")
    return title .. way .. callers .. (row.rtt > 0 and (", %g ms"):format(row.rtt) or "")
end

-- Gives a ratio's x, and the powers of two at the ends of the axis.
local function scale(rows)
    local low, high = -1, 1
    for _, row in ipairs(rows) do
        low = math.min(low, math.floor(math.log(row.ratio, 2)))
        high = math.max(high, math.ceil(math.log(row.ratio, 2)))
    end
    local function x_of(ratio)
        return LEFT + (math.log(ratio, 2) - low) / (high - low) * (RIGHT - LEFT)
    end
    return x_of, low, high
end

local function gridline(x, ratio, bottom)
    local line = '<line x1="%.1f" x2="%.1f" y1="%d" y2="%d" class="%s"/>'
    return line:format(x, x, TOP - 4, bottom, ratio == 1 and "parity" or "grid")
        .. text(x, bottom + 18, "soft", "middle", ("%gx"):format(ratio))
end

local function bar(row, y, x_of)
    local parity, x, wins = x_of(1), x_of(row.ratio), row.ratio >= 1
    local rect = '<rect x="%.1f" y="%d" width="%.1f" height="16" class="%s"/>'
    return text(20, y + 13, "label", "start", label(row))
        .. text(PEER_X, y + 13, "soft", "start", "vs " .. contenders[row.against].title:gsub("`", ""))
        .. rect:format(math.min(x, parity), y, math.max(math.abs(x - parity), 1), wins and "win" or "loss")
        .. text(math.max(x, parity) + 6, y + 13, "ratio", "start", report.number(row.ratio) .. "x")
end

---@param all_rows table[]
---@return string? svg nil when no row is charted
return function(all_rows)
    local rows = {}
    for _, row in ipairs(all_rows) do
        rows[#rows + 1] = row.chart and row.ratio and row.measure == "rate" and row or nil
    end
    if #rows == 0 then
        return nil
    end
    local bottom, x_of, low, high = TOP + #rows * STEP, scale(rows)
    local height, title = bottom + BOTTOM, "pgev's throughput, as a multiple of another driver's"
    local parts = {
        ('<svg xmlns="http://www.w3.org/2000/svg" width="%d" viewBox="0 0 %d %d">'):format(WIDTH, WIDTH, height),
        ("<title>%s</title>\n<style>\n%s\n</style>"):format(title, STYLE),
        ('<rect x="0.5" y="0.5" width="%d" height="%d" rx="8" class="page"/>'):format(WIDTH - 1, height - 1),
        text(20, 34, "title", "start", title),
        text(20, 56, "soft", "start", "Right of 1x, pgev wins. Pool of 4; one caller on loopback unless stated."),
    }
    for power = low, high do
        parts[#parts + 1] = gridline(x_of(2 ^ power), 2 ^ power, bottom)
    end
    for i, row in ipairs(rows) do
        parts[#parts + 1] = bar(row, TOP + (i - 1) * STEP + 3, x_of)
    end
    return table.concat(parts, "\n") .. "\n</svg>\n"
end
