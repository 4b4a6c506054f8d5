-- The results as users read them: ratios, with no targets and no verdicts.
local markdown_table = require "bench.markdown_table"
local means = require "bench.means"
local report = require "bench.report"

local number = report.number

local COLUMNS = {
    "Work", "Callers", "RTT", "Measure", "Ours", "Against", "Theirs", "Ratio", "Range", "Client µs", "Server µs",
}
local HEADINGS = { public = "Public workloads", service = "A large service" }

-- A line for each workload, and a column for each link.
local function by_link(found)
    local headings, right_aligned, lines, line_of = { "Work" }, {}, {}, {}
    for _, mean in ipairs(found) do
        local link = report.link(mean)
        headings[#headings + 1], right_aligned[link] = link, true
        for _, row in ipairs(mean.rows) do
            if not line_of[row.workload] then
                line_of[row.workload] = { Work = report.work(row) }
                lines[#lines + 1] = line_of[row.workload]
            end
            line_of[row.workload][link] = ("%sx (%s)"):format(number(row.ratio), number(row.figure))
        end
    end
    return markdown_table(headings, lines, right_aligned)
end

local function comparison(row)
    return table.concat({ row.workload, row.callers, row.rtt, row.ours, row.against or "", row.measure }, " ")
end

---@param rows table[]
---@return string markdown
return function(rows)
    local parts, shown = {}, {}
    local function add(text)
        parts[#parts + 1] = text
    end
    local function add_table(heading, candidates, is_wanted)
        local chosen = {}
        for _, row in ipairs(candidates) do
            if not shown[comparison(row)] and (not is_wanted or is_wanted(row)) then
                chosen[#chosen + 1], shown[comparison(row)] = row, true
            end
        end
        if chosen[1] then
            add(("### %s\n"):format(heading))
            add(report.table(chosen, COLUMNS))
        end
    end

    for _, group in ipairs(means.GROUPS) do
        local found = means.of(rows, group)
        add(("### %s\n"):format(HEADINGS[group]))
        add "pgev's rate as a multiple of postgres.js's: the geometric mean, and the worst and best workloads.\n"
        add(report.means(found))
        add "Each workload, with pgev's calls a second:\n"
        add(by_link(found))
        for _, mean in ipairs(found) do
            for _, row in ipairs(mean.rows) do
                shown[comparison(row)] = true
            end
        end
    end
    add_table("Each other workload, against its best peer", report.against_best_peers(rows))
    add_table("What a role and a tenant for each call cost", rows, function(row)
        return row.against == "pgev-no-settings"
    end)
    add_table("Where else a peer wins", rows, function(row)
        return row.peer_wins
    end)
    return table.concat(parts, "\n")
end
