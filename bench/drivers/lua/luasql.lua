-- LuaSQL, which blocks, has no parameters and gives every value as text.
local luasql = require "luasql.postgres"
local serve = require "bench.drivers.lua.serve"

local job = serve.job()
local environment = assert(luasql.postgres())
local conn = assert(environment:connect(job.url))

local before_key, after_key = "EXECUTE work(", ")"
if job.unprepared then
    before_key, after_key = job.sql:match "^(.*)$1(.*)$"
else
    assert(conn:execute("PREPARE work AS " .. job.sql))
end

-- Reads the six columns of `players`, as a program that knows them would.
local function query(key)
    local cursor = assert(conn:execute(before_key .. key .. after_key))
    local rows = {}
    for i = 1, cursor:numrows() do
        local id, nickname, gold, level, rating, online = cursor:fetch()
        rows[i] = {
            id = tonumber(id),
            nickname = nickname,
            gold = tonumber(gold),
            level = tonumber(level),
            rating = tonumber(rating),
            online = online == "t",
        }
    end
    cursor:close()
    return rows
end

serve.blocking_reads(job, query)
