-- pgev's calls for bench/workloads/public.lua.
local pg = require "pgev"
local tally = require "bench.drivers.lua.tally"
local zipf = require "bench.drivers.lua.zipf"

local must, read, wrote, random = tally.must, tally.read, tally.wrote, math.random

local kinds = {}

local function tpcb_choices(scale)
    return random(100000 * scale), random(10 * scale), random(scale), random(-5000, 5000)
end

local function tpcb_check(work, aid, account, rows, teller, branch, history)
    assert(#rows == 1 and math.type(rows[1].abalance) == "integer", "wrong balance")
    wrote(account.affected + teller.affected + branch.affected + history.affected, 4)
    read(rows, work.statements[2], aid)
end

function kinds.tpcb(db, work)
    local account, balance, teller, branch, history = table.unpack(work.statements)
    return function()
        local aid, tid, bid, delta = tpcb_choices(work.scale)
        tpcb_check(work, aid, select(2, assert(db:transaction(function(tx)
            return must(tx:execute(account, { delta, aid })),
                must(tx:query(balance, { aid })),
                must(tx:execute(teller, { delta, tid })),
                must(tx:execute(branch, { delta, bid })),
                must(tx:execute(history, { tid, bid, aid, delta }))
        end))))
    end
end

-- The body awaits nothing, so that COMMIT is free to travel with the statements.
function kinds.tpcb_together(db, work)
    local account, balance, teller, branch, history = table.unpack(work.statements)
    return function()
        local aid, tid, bid, delta = tpcb_choices(work.scale)
        local results = must(db:transaction(function(tx)
            return {
                tx:execute_async(account, { delta, aid }),
                tx:query_async(balance, { aid }),
                tx:execute_async(teller, { delta, tid }),
                tx:execute_async(branch, { delta, bid }),
                tx:execute_async(history, { tid, bid, aid, delta }),
            }
        end))
        for i, future in ipairs(results) do
            results[i] = must(future:await())
        end
        tpcb_check(work, aid, table.unpack(results))
    end
end

local function any(list)
    return list[random(#list)]
end

local function sysbench_id(row)
    return tonumber(row.c:sub(109))
end

local function sysbench_range(db, work, texts, count)
    local sql, first = any(texts), random(work.table_size - work.range_size + 1)
    local last = first + work.range_size - 1
    local rows = must(db:query(sql, { first, last }))
    assert(#rows == count, "wrong rows")
    if count > 1 then
        local id = sysbench_id(rows[1])
        assert(id >= first and id <= last, "wrong range")
        read(rows, sql, first, last)
    end
    return rows
end

local function sysbench_reads(db, work)
    local point = any(work.point)
    for _ = 1, work.point_selects do
        local id = random(work.table_size)
        assert(sysbench_id(must(db:query_one(point, { id }))) == id, "wrong row")
    end
    sysbench_range(db, work, work.range, work.range_size)
    assert(sysbench_range(db, work, work.sum, 1)[1].sum >= work.range_size, "wrong sum")
    sysbench_range(db, work, work.ordered, work.range_size)
    sysbench_range(db, work, work.distinct, work.range_size)
end

function kinds.sysbench(db, work)
    return function()
        sysbench_reads(db, work)
    end
end

function kinds.sysbench_transaction(db, work)
    local function body(tx)
        sysbench_reads(tx, work)
        return must(tx:execute(any(work.update), { random(work.table_size) })).affected
    end
    return function()
        wrote(must(db:transaction(body)), 1)
    end
end

local function check_worlds(work, ids, rows)
    for i = 1, work.queries do
        assert(rows[i].id == ids[i], "wrong row")
    end
    read(rows[1], work.sql, ids[1])
end

function kinds.queries(db, work)
    local sql, size = work.sql, work.table_size
    return function()
        local ids, rows = {}, {}
        for i = 1, work.queries do
            ids[i] = random(size)
            rows[i] = must(db:query_one(sql, { ids[i] }))
        end
        check_worlds(work, ids, rows)
    end
end

function kinds.queries_at_once(db, work)
    local sql, size = work.sql, work.table_size
    return function()
        local ids, futures = {}, {}
        for i = 1, work.queries do
            ids[i] = random(size)
            futures[i] = db:query_one_async(sql, { ids[i] })
        end
        check_worlds(work, ids, must(pg.all(futures):await()))
    end
end

function kinds.ycsb(db, work)
    local draw, letters = zipf(work.ranks), {}
    for i = 1, 1000 + work.field_length do
        letters[i] = string.char(random(97, 122))
    end
    local noise = table.concat(letters)
    return function()
        local key = "user" .. (draw() % work.records + 1) * 2654435761 % 4294967296
        if random() < work.read_share then
            local row = must(db:query_one(work.read, { key }))
            assert(row.ycsb_key == key, "wrong row")
            read(row, work.read, key)
        else
            local start = random(1000)
            local value = noise:sub(start + 1, start + work.field_length)
            wrote(must(db:execute(any(work.updates), { value, key })).affected, 1)
        end
    end
end

return kinds
