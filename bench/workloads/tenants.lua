-- Row security, with a role and a tenant for each call. A key's tenant is its remainder by `tenants`, plus 1.
local with = require "bench.merge"

-- The login has no rights of its own, so a call that ran without its role, or as another tenant, fails.
local function for_tenants(count, title, work)
    return with(work, {
        title = title,
        schema = "tenants",
        login = "gateway",
        role = "tenant",
        tenants = count,
        sql = work.sql:format(count),
        ledger = work.ledger and work.ledger:format(count),
        keys = 100000,
    })
end

local READ = { kind = "tenant_read", sql = "SELECT * FROM mail_%d WHERE id = $1", sampled = true }
local WRITE = {
    kind = "tenant_write",
    sql = "UPDATE mail_%d SET gold = gold + 1 WHERE id = $1",
    ledger = "SELECT sum(gold) FROM mail_%d",
}

return {
    ["tenant-read-4"] = for_tenants(4, "read under row security, 4 tenants", READ),
    ["tenant-read-1000"] = for_tenants(1000, "read under row security, 1,000 tenants", READ),
    ["tenant-write-4"] = for_tenants(4, "update under row security, 4 tenants", WRITE),
    ["tenant-write-1000"] = for_tenants(1000, "update under row security, 1,000 tenants", WRITE),
}
