-- The runner's own connection. It is LuaSQL's, so that pgev is never its own judge.
local cjson = require "cjson"
local luasql = require "luasql.postgres"
local weigh = require "bench.weigh"

---@class bench.Database
local Database = {}
Database.__index = Database

---@param url string
---@return bench.Database
function Database.open(url)
    local environment = assert(luasql.postgres())
    return setmetatable({ conn = assert(environment:connect(url)), weights = {} }, Database)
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

---@return number seconds the CPU time of the server's processes so far
function Database:cpu()
    local nanoseconds = 0
    for pid in self:run("SELECT string_agg(pid::text, ' ') FROM pg_stat_activity"):gmatch "%d+" do
        local file <close> = io.open(("/proc/%s/schedstat"):format(pid))
        nanoseconds = nanoseconds + (file and file:read "n" or 0)
    end
    return nanoseconds / 1e9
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

---@return number weight that of the result of sql, with key as its parameter
function Database:weight(sql, key)
    sql = ("SELECT json_agg(result) FROM (%s) result"):format(sql:gsub("$1", ("%d"):format(key)))
    self.weights[sql] = self.weights[sql] or weigh(cjson.decode(self:run(sql)), true_length)
    return self.weights[sql]
end

return Database
