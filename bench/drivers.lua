-- How each driver is installed and started.
local cjson = require "cjson"
local shell = require "support.shell"

local SOURCES, BUILT = shell.env "PGEV_ROOT" .. "/bench/drivers/", shell.env "PGEV_BUILD" .. "/bench/"
local IN_NODE_FOLDER = "cd " .. shell.quote(SOURCES .. "node") .. " && "
local PYTHON_HOME = BUILT .. "python"
local PYTHON = os.getenv "PGEV_BENCH_PYTHON" or PYTHON_HOME .. "/bin/python"

local function script(interpreter, path)
    return function(job)
        local job_file = shell.run 'mktemp "$PGEV_TMP/job.XXXXXX"'
        return { interpreter, SOURCES .. path, shell.write(job_file, cjson.encode(job)) }
    end
end

local function program(name)
    return function(job)
        return { BUILT .. name, job.url, job.pool_size, job.callers, job.kind, job.sql, job.keys, job.rows }
    end
end

local DRIVERS = {
    pgev = { command = script("lua5.4", "lua/pgev.lua") },
    luasql = { command = script("lua5.4", "lua/luasql.lua") },
    floor = { command = script("lua5.4", "lua/floor.lua") },
    pgbench = { command = script("lua5.4", "lua/pgbench.lua") },
    ["pgev-c"] = { command = program "bench-pgev" },
    threads = { command = program "bench-threads" },
    ["postgres.js"] = {
        command = script("node", "node/driver.js"),
        version = IN_NODE_FOLDER .. 'found=$(npm ls) && echo "postgres.js ${found##*@} on Node.js $(node -v)"',
        install = IN_NODE_FOLDER .. "npm ci --ignore-scripts --silent",
        advice = "install Node.js 18 or later, and npm",
    },
    asyncpg = {
        command = script(PYTHON, "python/driver.py"),
        version = {
            PYTHON,
            "-c",
            "import asyncpg, uvloop; print('asyncpg', asyncpg.__version__, 'on uvloop', uvloop.__version__)",
        },
        install = "micromamba create -y -c conda-forge asyncpg=0.31 uvloop=0.22 -p " .. shell.quote(PYTHON_HOME),
        advice = "install micromamba, or set PGEV_BENCH_PYTHON to a Python that has asyncpg and uvloop",
    },
}

local function installed_version(driver)
    local status, output = shell.try(driver.version)
    return status == 0 and output
end

local function install(name, driver)
    io.stderr:write(("Installing %s\n"):format(name))
    local _, output = shell.try(driver.install)
    local version = installed_version(driver)
    if not version then
        io.stderr:write(("%s\n%s is left out: %s.\n"):format(output, name, driver.advice))
    end
    return version
end

local drivers = {}

---Installs the driver if it must, or says how to.
---@param name string
---@return boolean
function drivers.is_ready(name)
    local driver = DRIVERS[name]
    if driver.version and driver.found == nil then
        driver.found = installed_version(driver) or install(name, driver)
    end
    return driver.found ~= false
end

---@return string? version of a driver that had to be installed
function drivers.version(name)
    return DRIVERS[name].found
end

---@return string[] command
function drivers.command(name, job)
    return DRIVERS[name].command(job)
end

return drivers
