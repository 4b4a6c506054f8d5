-- What is compared, and the targets. An entry gives a row for each combination of its lists.
--
--   [1]                a workload
--   callers, rtt       by default one caller, and loopback; rtt is the round trip in ms
--   ours, against      contenders; ours is by default pgev from Lua, suspended
--   measure            by default the rate
--   at_least, at_most  the target for ours / theirs or, with nothing to compare, for our figure
--   chart              its work is drawn and published, against the best peer
--   rounds             at most this many

local CALLERS, LINKS = { 1, 8, 64, 1024 }, { 0, 1 }
local INTERFACES = { "pgev-blocking", "pgev-c" }

local function interfaces(workload, callers, rtt, ours, at_most)
    local entry = { workload, ours = ours or INTERFACES, against = "pgev", measure = "time", at_most = at_most or 1.2 }
    entry.callers, entry.rtt = callers, rtt
    return entry
end

local function futures(workload, callers, rtt)
    return interfaces(workload, callers, rtt, "pgev-future", 1.3)
end

-- 64 callers against postgres.js, with a target for each link.
local function on_loopback(workload, at_least, chart)
    return { workload, callers = 64, against = "postgres.js", at_least = at_least, chart = chart }
end

local function at_1_ms(workload, at_least, chart)
    return { workload, callers = 64, rtt = 1, against = "postgres.js", at_least = at_least, chart = chart }
end

local PUBLIC = {
    "tpcb", "tpcb-together", "sysbench-read", "sysbench-transaction", "queries", "queries-at-once", "fortunes",
    "ycsb-a", "ycsb-b",
}
local SERVICE = { "session", "statements-200", "statements-1000", "statements-20000", "statements-cold", "leaderboard" }
local TENANTS = { "tenant-read-4", "tenant-read-1000", "tenant-write-4", "tenant-write-1000" }

-- 64 callers with one call each are near the limit that a 1 ms round trip sets.
local function crowded(workloads)
    return { workloads, callers = 256, rtt = 1, against = "postgres.js", rounds = 3 }
end

local function catalog_share(workloads)
    return { workloads, callers = 64, rtt = LINKS, measure = "catalog", at_most = 5 }
end

-- Each segment starts with the sentinel, so its share is largest where the server has least else to do.
local function sentinel_share(workloads)
    return { workloads, callers = 64, rtt = LINKS, measure = "sentinel" }
end

return {
    -- For the geometric mean of a group's ratios, with 64 callers.
    mean_goals = { public = 2 },

    on_loopback("tpcb", 1.5, true), at_1_ms("tpcb", 1.35),
    on_loopback("tpcb-together", 2, true), at_1_ms("tpcb-together", 2.5),
    on_loopback("sysbench-read", 1.2, true), at_1_ms("sysbench-read", 1),
    on_loopback("sysbench-transaction", 1.3, true), at_1_ms("sysbench-transaction", 1.15),
    on_loopback("queries", 3.5, true), at_1_ms "queries",
    on_loopback("queries-at-once", 3, true), at_1_ms "queries-at-once",
    on_loopback("fortunes", 2.3, true), at_1_ms("fortunes", 1.1),
    on_loopback("ycsb-a", 1.2, true), at_1_ms "ycsb-a",
    on_loopback("ycsb-b", 1.7, true), at_1_ms "ycsb-b",
    crowded(PUBLIC),
    catalog_share(PUBLIC), sentinel_share(PUBLIC),

    on_loopback("session", 3), at_1_ms("session", 1),
    on_loopback("statements-200", 1.3), at_1_ms("statements-200", 1),
    on_loopback("statements-1000", 1.1, true), at_1_ms("statements-1000", 1),
    on_loopback("statements-20000", 0.5, true), at_1_ms("statements-20000", 0.5),
    on_loopback("statements-cold", 0.7), at_1_ms("statements-cold", 0.7),
    on_loopback("leaderboard", 10, true), at_1_ms("leaderboard", 10),
    crowded(SERVICE),
    catalog_share(SERVICE), sentinel_share(SERVICE),

    { "read", against = "luasql", chart = true },
    { "read", against = "pgbench", at_least = 0.85 },
    { "read", against = "luasql-unprepared" },
    { "read", callers = 8, against = "postgres.js", at_least = 2, chart = true },
    { "read", callers = 64, against = "postgres.js", at_least = 3, chart = true },
    { "read", callers = 64, against = "postgres.js", measure = "cpu", at_most = 0.5 },
    { "read", callers = 256, against = "postgres.js", at_least = 4, chart = true },
    { "read", callers = 256, against = "postgres.js", measure = "server_cpu", at_most = 0.333 },
    { "read", callers = 256, rtt = 1, against = "postgres.js", at_least = 2, chart = true },
    { "read", callers = 256, rtt = LINKS, against = "postgres.js", measure = "cpu", at_most = 0.4 },
    { "read", callers = 256, rtt = LINKS, against = "threads", at_least = 5 },
    { "read", callers = 256, against = "asyncpg" },
    { "read", callers = CALLERS, rtt = LINKS, against = { "postgres.js", "asyncpg", "threads" } },
    interfaces("read", { 1, 64, 1024 }, LINKS),
    futures("read", { 1, 64, 1024 }, LINKS),
    { "read", ours = "pgev-orm", against = "pgev", measure = "time", at_most = 2 },
    { "read", callers = 64, ours = "pgev-orm", against = "pgev", measure = "time" },
    { "read-text", callers = 256, against = "postgres.js", at_least = 3, chart = true },
    { "read-20", callers = 64, against = "postgres.js", at_least = 2 },
    { "read-20", callers = 256, against = "postgres.js", at_least = 2.7, chart = true },
    { "read-like", callers = 64, against = "postgres.js", at_least = 1 },
    { "read-pooler", callers = 64, rtt = 1, against = "pgev-unpipelined", at_least = 5, chart = true },
    {
        { "view", "stable", "pay", "trigger" },
        callers = 64,
        rtt = 1,
        against = "postgres.js",
        at_least = 1,
        chart = true,
    },

    on_loopback({ "deferred", "trigger-execute" }, 0.75),
    on_loopback("one-off", 0.85),
    at_1_ms({ "deferred", "trigger-execute", "one-off" }, 0.95, true),
    { "update-pooler", callers = 64, rtt = 1, against = "pgev-unpipelined", at_least = 5, chart = true },
    { "update-pooler", callers = 64, against = "pgev-unpipelined" },

    { "update", callers = 64, against = "postgres.js", at_least = 0.95, chart = true },
    { "update", callers = 64, against = { "asyncpg", "threads" } },
    { "update", callers = CALLERS, rtt = LINKS, against = "postgres.js", at_least = 0.95 },
    { "update", callers = 64, ours = "pgev-group", against = "postgres.js", at_least = 2, chart = true },
    { "update", callers = 64, ours = "pgev-ordered", against = "pgev", measure = "time", at_most = 1.2 },
    interfaces("update", 64),
    futures("update", 64),
    { "durable", callers = 64, against = "postgres.js", at_least = 0.95, chart = true },
    { "durable", callers = { 1, 1024 }, against = "postgres.js", at_least = 0.95 },
    { "durable", callers = 64, ours = "pgev-group", against = "postgres.js", at_least = 8, chart = true },
    { "durable-hot", callers = 64, ours = { "pgev", "pgev-group" }, against = "postgres.js" },
    { "durable-failing", callers = 64, ours = "pgev-group", against = "pgev", at_least = 0.95 },

    { TENANTS, callers = 64, rtt = 1, against = "pgev-no-settings", at_least = 0.8 },
    at_1_ms(TENANTS, 5, true),
    { TENANTS, callers = 64, rtt = 1, against = "postgres.js-batch" },

    { "transaction", callers = 64, rtt = 1, against = "postgres.js", at_least = 1.8, chart = true },
    { "transaction", callers = 64, rtt = 1, against = "asyncpg" },
    { "transaction", callers = { 1, 64 }, rtt = LINKS, against = "postgres.js" },
    { "transaction", callers = 1024, against = "postgres.js" },
    { "batch", callers = 64, rtt = 1, against = "postgres.js-transaction", at_least = 5 },
    { "batch", callers = 64, rtt = 1, against = "postgres.js", chart = true },
    { "batch", callers = 64, against = "postgres.js" },

    { "rows", against = "floor", measure = "cpu", at_most = 1.1 },
    { "rows", against = "asyncpg", chart = true },
    { "rows", against = "luasql", at_least = 2 },
    { "rows", callers = { 1, 8 }, against = { "asyncpg", "postgres.js" } },
    interfaces("rows"),
    futures("rows"),
    { "rows", ours = "pgev-orm", against = "pgev", measure = "time", at_most = 1.5 },
    { "rows-large", against = { "asyncpg", "postgres.js" } },
    -- A hundred times the rows: were the cost quadratic, the ratio would be 100.
    { "prefetch", against = "pgev-small-prefetch", measure = "time", at_most = 2 },

    { "arrays", against = "asyncpg", at_least = 1.0, chart = true },
    { "arrays", against = "postgres.js" },
    { "bytea", against = "asyncpg", at_least = 1.0, chart = true },
    { "bytea", against = "postgres.js" },
    { "bytea-large", against = "asyncpg" },
    { "json-read", against = "pgev-cjson", at_least = 1.0 },
    { "json-read", against = "postgres.js", chart = true },
    { "json-write", against = "pgev-cjson", at_least = 1.0 },
    { "json-write", against = "postgres.js" },

    { "many-small", against = "asyncpg" },
    { "many", against = "asyncpg", at_least = 1.1, chart = true },
    { "copy-small", against = "asyncpg", at_least = 1.0, chart = true },
    { "copy", against = "asyncpg", at_least = 1.0, chart = true },

    { "notify", against = "postgres.js", chart = true },
    { "notify-delay", against = "postgres.js", measure = { "p50", "p99" } },

    { "mixed", rtt = 1, against = "postgres.js", measure = "p50", at_most = 1.0 },
    { "mixed", rtt = 1, against = "postgres.js", measure = "p99", at_most = 0.5 },
    { "stall", callers = 64, measure = "longest", at_most = 150 },
    { "stall", callers = 64, against = "postgres.js", measure = "longest", chart = true },
    {
        { "stall-row", "stall-commit", "stall-writes", "stall-batch", "stall-reads" },
        callers = 64,
        measure = "longest",
        at_most = 150,
    },
    { { "stall-opaque", "stall-opaque-commit" }, callers = 64, measure = "longest", at_most = 150 },

    { "suspended", callers = 10000, measure = "memory", at_most = 2 },
    { { "stream-cursor", "stream-out", "stream-in" } },
    { { "stream-cursor", "stream-out", "stream-in" }, measure = "peak", at_most = 50 },
    { { "stream-cursor", "stream-out", "stream-in" }, measure = "hold", at_most = 20 },
}
