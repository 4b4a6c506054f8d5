-- The shares of the server's time that pgev's catalog queries and its sentinel take, by looking again and again at what
-- the backends are running. pg_stat_statements would miss parsing, the start of a plan, and every query that fails.
local uv = require "luv"

local RUNNING = [[
SELECT string_agg(query, chr(1)) FROM pg_stat_get_activity(NULL)
WHERE state = 'active' AND wait_event IS NULL AND backend_type = 'client backend' AND pid <> pg_backend_pid()]]

local CATALOGS = [[
SELECT string_agg(relname, ' ') FROM pg_class WHERE relnamespace = 'pg_catalog'::regnamespace AND relkind <> 'i']]

-- The server cuts a text short near 1,024 bytes, perhaps before its first name. No workload's text is that long.
local CUT_SHORT = 1000

-- The sentinel, and the steps that go with it or with a check in the middle of a transaction.
local OF_THE_SENTINEL = { "^/%* pgev's sentinel", "SAVEPOINT pgev_check$", "^SELECT WHERE [%w_.]*is_updatable" }

local catalog_share = {}

---@param sql string
---@param catalogs table<string, boolean> the names of the system's tables and views
---@return "catalog"|"sentinel"|"work"
function catalog_share.kind_of(sql, catalogs)
    for _, pattern in ipairs(OF_THE_SENTINEL) do
        if sql:find(pattern) then
            return "sentinel"
        end
    end
    for word in sql:gmatch "[%w_]+" do
        if catalogs[word] then
            return "catalog"
        end
    end
    return #sql >= CUT_SHORT and "catalog" or "work"
end

---@param db bench.Database
---@param round fun() runs the loop while a driver works
---@return { catalog: number, sentinel: number } shares from 0 to 1
function catalog_share.during(db, round)
    local catalogs, times_seen, idle = {}, {}, uv.new_idle()
    for name in db:run(CATALOGS):gmatch "%S+" do
        catalogs[name] = true
    end
    db:run("PREPARE running AS " .. RUNNING)
    local _ <close> = setmetatable({}, {
        __close = function()
            idle:close()
            db:run "DEALLOCATE running"
        end,
    })
    -- A look each millisecond would give too few to tell 3% from 7%.
    idle:start(function()
        for sql in (db:run "EXECUTE running" or ""):gmatch "[^\1]+" do
            times_seen[sql] = (times_seen[sql] or 0) + 1
        end
    end)
    round()
    local all, seen = 0, { catalog = 0, sentinel = 0, work = 0 }
    for sql, times in pairs(times_seen) do
        local kind = catalog_share.kind_of(sql, catalogs)
        all, seen[kind] = all + times, seen[kind] + times
    end
    assert(all > 0, "the server was never seen at work")
    return { catalog = seen.catalog / all, sentinel = seen.sentinel / all }
end

return catalog_share
