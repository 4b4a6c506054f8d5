-- The share of the server's time that a driver's catalog queries take, by looking again and again at what the
-- backends are running. pg_stat_statements would miss parsing, the start of a plan, and every query that fails.
local uv = require "luv"

local RUNNING = [[
SELECT string_agg(query, chr(1)) FROM pg_stat_get_activity(NULL)
WHERE state = 'active' AND wait_event IS NULL AND backend_type = 'client backend' AND pid <> pg_backend_pid()]]

local CATALOGS = [[
SELECT string_agg(relname, ' ') FROM pg_class WHERE relnamespace = 'pg_catalog'::regnamespace AND relkind <> 'i']]

-- The server cuts a text short near 1,024 bytes, perhaps before its first name. No workload's text is that long.
local CUT_SHORT = 1000

local catalog_share = {}

---@param sql string
---@param catalogs table<string, boolean> the names of the system's tables and views
---@return boolean
function catalog_share.is_catalog_query(sql, catalogs)
    for word in sql:gmatch "[%w_]+" do
        if catalogs[word] or word == "query_to_xml" then
            return true
        end
    end
    return #sql >= CUT_SHORT
end

---@param db bench.Database
---@param round fun() runs the loop while a driver works
---@return number share from 0 to 1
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
    local all, in_catalog = 0, 0
    for sql, times in pairs(times_seen) do
        all, in_catalog = all + times, in_catalog + (catalog_share.is_catalog_query(sql, catalogs) and times or 0)
    end
    assert(all > 0, "the server was never seen at work")
    return in_catalog / all
end

return catalog_share
