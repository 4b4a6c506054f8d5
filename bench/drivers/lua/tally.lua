-- What pgev's calls did in a round, for the runner to check against the server.
local weigh = require "bench.weigh"

local tally = { written = 0 }

-- Not upvalues: the generational collector takes whatever is stored in one for old, and so would keep every result.
local last = {}

function tally.start()
    tally.written, last.result = 0, nil
end

---Gives a call's value, or raises its error.
function tally.must(ok, value)
    if not ok then
        error(value)
    end
    return value
end

function tally.wrote(count, expected)
    assert(count == expected, "wrong count")
    tally.written = tally.written + count
end

---Keeps a read, and up to two parameters, as the round's last.
function tally.read(result, sql, first, second)
    last.result, last.sql, last.first, last.second = result, sql, first, second
end

---@return table? sample
function tally.sample()
    return last.result and { sql = last.sql, params = { last.first, last.second }, weight = weigh(last.result) }
end

return tally
