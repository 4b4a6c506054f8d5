-- What a large service has and a small benchmark lacks: many statements, a cold start, a clock, a hot read.
local with = require "bench.merge"

local TABLES = 100

-- The nth has Zipf's nth rank. Each fifth is a write, and each table gets both kinds as they go round.
local function statements(title, count, warm_up)
    local list = {}
    for n = 1, count do
        local number, writes = (n + n // TABLES) % TABLES + 1, n % 5 == 3
        local format = writes and "UPDATE things_%d SET gold = gold + 1, changed_by = %d WHERE id = $1"
            or "SELECT id, name, level FROM things_%d WHERE id = $1 AND level > -%d"
        list[n] = { sql = format:format(number, n), writes = writes }
    end
    return {
        title = title,
        schema = "statements",
        kind = "statements",
        statements = list,
        keys = 1000,
        warm_up = warm_up,
        ledger = "SELECT sum(gold) FROM all_things",
        sampled = true,
    }
end

local two_hundred = statements("200 statements on 100 tables", 200, 1)

return {
    session = {
        title = "read by key with `expires > now()`",
        schema = "service",
        kind = "query",
        sql = "SELECT id, player, token FROM sessions WHERE id = $1 AND expires > now()",
        keys = 100000,
        rows = 1,
    },
    ["statements-200"] = two_hundred,
    ["statements-1000"] = statements("1,000 statements", 1000, 2),
    ["statements-20000"] = statements("20,000 statements", 20000, 1),
    ["statements-cold"] = with(two_hundred, {
        title = "200 statements, a new pool's first second",
        cold = true,
        warm_up = 0.2,
        seconds = 1,
        rounds = 3,
    }),
    leaderboard = {
        title = "one 5 ms leaderboard read, by all",
        schema = "service",
        kind = "same_read",
        sql = "SELECT id, nickname, score FROM scores ORDER BY score DESC LIMIT 10",
        rows = 10,
        first_id = 777,
        sampled = true,
    },
}
