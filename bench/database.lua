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
