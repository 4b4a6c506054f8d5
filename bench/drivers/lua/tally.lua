-- What pgev's calls did in a round, for the runner to check against the server.
local weigh = require "bench.weigh"

local tally = { written = 0 }

local last_result, last_sql, last_first, last_second

function tally.start()
    tally.written, last_result = 0, nil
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
    last_result, last_sql, last_first, last_second = result, sql, first, second
end

---@return table? sample
function tally.sample()
    return last_result and { sql = last_sql, params = { last_first, last_second }, weight = weigh(last_result) }
end

return tally
