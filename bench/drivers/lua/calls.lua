-- pgev's calls: for each kind of work, a function that makes one call and checks its result.
local cjson = require "cjson"
local pg = require "pgev"
local merge = require "bench.merge"
local public_kinds = require "bench.drivers.lua.public"
local service_kinds = require "bench.drivers.lua.service"
local tally = require "bench.drivers.lua.tally"
local tenant_kinds = require "bench.drivers.lua.tenants"

local must, wrote = tally.must, tally.wrote

local calls = {}

local function resultset(db)
    local schema = require("pgev.orm").schema(db, {
        players = { primary_key = "id", has_many = { items = { table = "items", key = "player" } } },
        items = { primary_key = "id" },
    })
    return schema:resultset "players"
end

-- db's method of that name, or its `_async` twin awaited.
local function method(db, name, work)
    if work.via ~= "future" then
        return db[name]
    end
    local start = db[name .. "_async"]
    return function(...)
        return start(...):await()
    end
end

local function fetch_one(db, work)
    if work.via == "orm" then
        local players = resultset(db)
        return function(key)
            return must(players:find(key))
        end
    end
    local query_one, sql = method(db, "query_one", work), work.sql
    if work.by_name then
        return function(key)
            return must(query_one(db, sql, { "player-" .. key, 0 }))
        end
    end
    if work.via == "cjson" then
        return function(key)
            local row = must(query_one(db, sql, { key }))
            row[work.json] = cjson.decode(row[work.json])
            return row
        end
    end
    return function(key)
        return must(query_one(db, sql, { key }))
    end
end

local function fetch_all(db, work)
    if work.via == "orm" or work.kind == "prefetch" then
        local attrs = { order_by = "id", rows = work.rows, prefetch = work.kind == "prefetch" and "items" or nil }
        local players = resultset(db)
        return function(key)
            return must(players:search({ id = { [">="] = key } }, attrs):all())
        end
    end
    local query, sql = method(db, "query", work), work.sql
    return function(key)
        return must(query(db, sql, { key }))
    end
end

local kinds = merge(public_kinds, service_kinds, tenant_kinds)

function kinds.query(db, work)
    local single = work.rows == 1
    local fetch = (single and fetch_one or fetch_all)(db, work)
    return function(key)
        local result = fetch(key)
        if single then
            assert(result.id == key, "wrong row")
        else
            assert(#result == work.rows and result[1].id == key, "wrong rows")
        end
        return result, key
    end
end
kinds.prefetch = kinds.query

function kinds.one_off(db, work)
    local format, serial = work.format, 0
    return function(key)
        serial = serial + 1
        local row = must(db:query_one(format:format(key, serial)))
        assert(row.id == key, "wrong row")
        return row, key
    end
end

function kinds.execute(db, work)
    local execute, sql, input = method(db, "execute", work), work.sql, work.input
    local as_text, ordered = work.via == "cjson", work.via == "order_key"
    return function(key)
        local params = input and { key, as_text and cjson.encode(input) or input } or { key }
        wrote(must(execute(db, sql, params, ordered and { order_key = key } or nil)).affected, work.rows)
    end
end

function kinds.execute_or_fail(db, work)
    return function(key)
        local ok, result = db:execute(work.sql, { key })
        assert(ok == (key % 10 ~= 0), "wrong outcome")
        tally.written = tally.written + (ok and result.affected or 0)
    end
end

function kinds.stall(db, work)
    return function(key)
        local rows = {}
        for i = 1, work.rows or 1 do
            rows[i] = { key }
        end
        must(db:execute_many(work.sql, rows, { timeout_ms = 60000 }))
    end
end

function kinds.transaction(db, work)
    local transaction = method(db, "transaction", work)
    local first, second = table.unpack(work.statements)
    return function(key)
        local count = must(transaction(db, function(tx)
            return must(tx:execute(first, { key })).affected + must(tx:execute(second, { key })).affected
        end))
        wrote(count, work.rows)
    end
end

function kinds.batch(db, work)
    local batch = method(db, "batch", work)
    local first, second = table.unpack(work.statements)
    return function(key)
        local results = must(batch(db, { { first, { key } }, { second, { key } } }))
        wrote(results[1].affected + results[2].affected, work.rows)
    end
end

function kinds.execute_many(db, work)
    return function()
        wrote(must(db:execute_many(work.sql, work.input)).affected, work.rows)
    end
end

function kinds.copy_rows(db, work)
    return function()
        wrote(must(db:copy_rows(work.table, work.columns, work.input)).affected, work.rows)
    end
end

function kinds.notify(db, work)
    local subscription
    pg.run(function()
        subscription = must(db:listen("pgev"))
        pg.stop()
    end)
    return function()
        must(db:execute(work.sql, { "pgev" }))
        for expected = 1, work.rows do
            assert(tonumber(must(subscription:wait())) == expected, "wrong message")
        end
    end
end

---@param db table a pool
---@param work table a workload
---@return fun(): table?, integer? call makes one call with a fresh key; a read gives its result and key
function calls.prepare(db, work)
    local call, key, keys, random = kinds[work.kind](db, work), work.key, work.keys or 1, math.random
    return function()
        return call(key or random(keys))
    end
end

return calls
