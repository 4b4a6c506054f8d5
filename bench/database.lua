-- The runner's own connection. It is LuaSQL's, so that pgev is never its own judge.
local cjson = require "cjson"
local luasql = require "luasql.postgres"
local shell = require "support.shell"
local weigh = require "bench.weigh"

---@class bench.Database
local Database = {}
Database.__index = Database

---@param url string
---@return bench.Database
function Database.open(url)
    local environment = assert(luasql.postgres())
    return setmetatable({ conn = assert(environment:connect(url)), weights = {}, loaded = {} }, Database)
end

---@param sql string
---@return string? value the first cell, if there is one
function Database:run(sql)
    local cursor = assert(self.conn:execute(sql))
    if type(cursor) ~= "number" then
        local value = cursor:fetch()
        cursor:close()
        return value
    end
end

local NEWEST_RELATION = "SELECT max(oid) FROM pg_class"
local TABLES_SINCE = "SELECT string_agg(oid::regclass::text, ', ') FROM pg_class WHERE relkind = 'r' AND oid > "

---Makes a workload's tables, unless they are there.
---@param schema string?
function Database:load(schema)
    local path = shell.env "PGEV_ROOT" .. (schema and "/bench/schemas/" .. schema or "/bench/schema") .. ".sql"
    if not self.loaded[path] then
        local newest = self:run(NEWEST_RELATION)
        self:run(shell.read(path))
        self:run("VACUUM ANALYZE " .. self:run(TABLES_SINCE .. newest))
        self.loaded[path] = true
    end
end

---@return table<string, number> seconds the CPU time of each of the server's processes so far
function Database:cpu()
    local seconds = {}
    for pid in self:run("SELECT string_agg(pid::text, ' ') FROM pg_stat_activity"):gmatch "%d+" do
        local file <close> = io.open(("/proc/%s/schedstat"):format(pid))
        local nanoseconds = file and file:read "n"
        seconds[pid] = nanoseconds and nanoseconds / 1e9
    end
    return seconds
end

---@param before table<string, number> what `cpu` gave
---@return number seconds used since then, by the processes that are still there
function Database:cpu_since(before)
    local total = 0
    for pid, seconds in pairs(self:cpu()) do
        total = total + seconds - (before[pid] or 0)
    end
    return total
end

---Changes the server's settings. With `undo` it puts them back.
---@param settings table<string, string|integer>
---@param undo boolean?
function Database:configure(settings, undo)
    for name, value in pairs(settings) do
        self:run(("ALTER SYSTEM SET %s TO %s"):format(name, undo and "DEFAULT" or value))
    end
    self:run "SELECT pg_reload_conf(), pg_sleep(0.2)"
end

-- JSON shows a bytea as \x and two digits for each byte.
local function true_length(text)
    return text:sub(1, 2) == "\\x" and (#text - 2) // 2 or #text
end

---@param sql string
---@param params (number|string)[]
---@return number weight that of the result of sql
function Database:weight(sql, params)
    local filled = sql:gsub("$(%d)", function(number)
        local value = params[tonumber(number)]
        return type(value) == "string" and ("'%s'"):format(self.conn:escape(value)) or ("%d"):format(value)
    end)
    return weigh(cjson.decode(self:run(("SELECT json_agg(result) FROM (%s) result"):format(filled))), true_length)
end

---The same, remembered, for tables that do not change.
function Database:fixed_weight(sql, key)
    local name = sql .. key
    self.weights[name] = self.weights[name] or self:weight(sql, { key })
    return self.weights[name]
end

return Database
