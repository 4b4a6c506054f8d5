-- pgev's calls for bench/workloads/tenants.lua.
local tally = require "bench.drivers.lua.tally"

local must, read, wrote = tally.must, tally.read, tally.wrote

-- Each call makes its own view, as a request would.
local function as_tenant(db, work, key)
    return work.role and db:with { settings = { role = work.role, ["app.tenant"] = key % work.tenants + 1 } } or db
end

local kinds = {}

function kinds.tenant_read(db, work)
    return function(key)
        local row = must(as_tenant(db, work, key):query_one(work.sql, { key }))
        assert(row and row.id == key, "wrong row")
        read(row, work.sql, key)
    end
end

function kinds.tenant_write(db, work)
    return function(key)
        wrote(must(as_tenant(db, work, key):execute(work.sql, { key })).affected, 1)
    end
end

return kinds
