-- Who runs the work.
--
--   driver   the program, a key of bench/drivers.lua
--   changes  replace fields of the workload
--   blocks   it can be only one caller
--   jit      it is compiled as it runs
--   peer     it is not pgev
local workloads = require "bench.workloads"

local function pgev(title, via)
    return { title = title, driver = "pgev", changes = { via = via }, blocks = via == "blocking" }
end

return {
    pgev = pgev "pgev",
    ["pgev-blocking"] = pgev("blocking", "blocking"),
    ["pgev-future"] = pgev("future", "future"),
    ["pgev-orm"] = pgev("result set", "orm"),
    ["pgev-cjson"] = pgev("text + lua-cjson", "cjson"),
    ["pgev-group"] = { title = "`group_commit`", driver = "pgev", changes = { config = { group_commit = true } } },
    ["pgev-ordered"] = pgev("`order_key`", "order_key"),
    ["pgev-unpipelined"] = {
        title = "`pipeline = false`",
        driver = "pgev",
        changes = { config = { pipeline = false } },
    },
    ["pgev-no-settings"] = { title = "no settings", driver = "pgev", changes = { login = false, role = false } },
    ["pgev-c"] = { title = "from C", driver = "pgev-c" },
    ["pgev-small-prefetch"] = { title = "1,000 children", driver = "pgev", changes = workloads["prefetch-small"] },

    ["postgres.js"] = { title = "postgres.js", driver = "postgres.js", jit = true, peer = true },
    ["postgres.js-transaction"] = {
        title = "postgres.js `begin`",
        driver = "postgres.js",
        changes = { kind = "transaction" },
        jit = true,
        peer = true,
    },
    ["postgres.js-batch"] = {
        title = "postgres.js `batch`",
        driver = "postgres.js",
        changes = { via = "batch" },
        jit = true,
        peer = true,
    },
    asyncpg = { title = "asyncpg", driver = "asyncpg", peer = true },
    luasql = { title = "LuaSQL", driver = "luasql", blocks = true, peer = true },
    ["luasql-unprepared"] = {
        title = "LuaSQL, unprepared",
        driver = "luasql",
        changes = { unprepared = true },
        blocks = true,
        peer = true,
    },
    floor = { title = "libpq + Lua tables", driver = "floor", blocks = true },
    pgbench = { title = "pgbench", driver = "pgbench", blocks = true, peer = true },
    threads = { title = "worker threads", driver = "threads", peer = true },
}
