-- pgev's calls for bench/workloads/service.lua.
local tally = require "bench.drivers.lua.tally"
local zipf = require "bench.drivers.lua.zipf"

local must, read, wrote = tally.must, tally.read, tally.wrote

local kinds = {}

function kinds.same_read(db, work)
    local sql = work.sql
    return function()
        local rows = must(db:query(sql))
        assert(#rows == work.rows and rows[1].id == work.first_id, "wrong rows")
        read(rows, sql)
    end
end

function kinds.statements(db, work)
    local statements = work.statements
    local draw = zipf(#statements)
    return function(key)
        local statement = statements[draw()]
        if statement.writes then
            wrote(must(db:execute(statement.sql, { key })).affected, 1)
        else
            local row = must(db:query_one(statement.sql, { key }))
            assert(row.id == key, "wrong row")
            read(row, statement.sql, key)
        end
    end
end

return kinds
