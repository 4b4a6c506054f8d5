-- Rewrites the measured part of docs/performance.md, and its chart.
local shell = require "support.shell"
local uv = require "luv"
local drivers = require "bench.drivers"
local results = require "bench.results"

local DOCS = shell.env "PGEV_ROOT" .. "/docs/"
local START = "<!-- ./run bench --publish writes from here... -->\n"
local END = "<!-- ...to here. -->\n"

local function conditions(setting)
    local cpus = uv.cpu_info()
    local lua, luasql = shell.run "lua5.4 -v", require("luasql.postgres")._VERSION
    local peers = { drivers.version "postgres.js", drivers.version "asyncpg", luasql:match "LuaSQL %S+" }
    local facts = {
        { "Hardware", ("%d cores of %s, %.0f GiB"):format(#cpus, cpus[1].model, uv.get_total_memory() / 2 ^ 30) },
        { "System", shell.run '. /etc/os-release && echo "$PRETTY_NAME, $(uname -m)"' },
        { "Server", "PostgreSQL " .. setting.db:run("SHOW server_version"):match "%S+" },
        { "Libraries", ("libpq %s, %s"):format(shell.run "pkg-config --modversion libpq", lua:match "Lua %S+") },
        { "Peers", table.concat(peers, "; ") },
        { "Rounds", ("%d of %g s"):format(setting.rounds, setting.seconds) },
        { "Load average before the run", ("%.1f"):format(setting.load) },
    }
    for i, fact in ipairs(facts) do
        facts[i] = ("- %s: %s.\n"):format(table.unpack(fact))
    end
    return table.concat(facts)
end

---@param rows table[]
---@param svg string
---@param setting table
return function(rows, svg, setting)
    local page = shell.read(DOCS .. "performance.md")
    local _, first = assert(page:find(START, 1, true))
    local last = assert(page:find(END, first, true))
    local parts = { page:sub(1, first), results(rows), "### Conditions\n", conditions(setting), page:sub(last) }
    shell.write(DOCS .. "performance.md", table.concat(parts, "\n"))
    shell.write(DOCS .. "performance.svg", svg)
end
