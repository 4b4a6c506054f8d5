-- db:insert against execute_many and postgres.js's multi-row insert, and how it grows with the rows.
-- Run it with: ./run lua bench/upsert.lua
local pg = require "pgev"

local ROWS, ROUNDS, CALLS = 5000, 5, 7
local COLUMNS = { "id", "player", "kind", "amount", "ratio", "seen", "note" }
local UPSERT = { on_conflict = "id", update = true }
local BY_NAME = [[INSERT INTO saves VALUES (:id, :player, :kind, :amount, :ratio, :seen, :note)
  ON CONFLICT (id) DO UPDATE SET player = excluded.player, kind = excluded.kind, amount = excluded.amount,
  ratio = excluded.ratio, seen = excluded.seen, note = excluded.note]]
local BY_POSITION = BY_NAME:gsub(":%a+", "?")
local NODE_FOLDER = 'cd "$PGEV_ROOT/bench/drivers/node" && '

local db = pg.pool { pool_size = 1 }

local function make_rows(count)
    local rows = {}
    for id = 1, count do
        rows[id] = {
            id = id,
            player = id % 977,
            kind = "kind-" .. id % 7,
            amount = id * 1009,
            ratio = id % 64 / 4,
            seen = id % 2 == 0,
            note = "note on " .. id,
        }
    end
    return rows
end

local function median(times)
    table.sort(times)
    return times[(#times + 1) // 2]
end

local function time(times, count, call)
    assert(db:execute "VACUUM saves")
    local began = pg.now()
    local _, result = assert(call())
    times[#times + 1] = pg.now() - began
    assert(result.affected == count)
end

local function time_node(times, count, calls, name)
    local node <close> = assert(io.popen(("%snode upsert.js %d %d %s"):format(NODE_FOLDER, count, calls, name)))
    local before = #times
    for line in node:lines() do
        times[#times + 1] = assert(tonumber(line), line)
    end
    assert(#times == before + calls, "postgres.js failed")
end

-- Gives whether all targets were met.
local function compare()
    local rows, lists = make_rows(ROWS), {}
    for i, row in ipairs(rows) do
        lists[i] = {} -- execute_many's fastest form, made outside the timing
        for place, name in ipairs(COLUMNS) do
            lists[i][place] = row[name]
        end
    end
    assert(db:insert("saves", rows))
    local insert, named, listed, node = {}, {}, {}, {}
    for _ = 1, ROUNDS do
        for _ = 1, CALLS do
            time(insert, ROWS, function() return db:insert("saves", rows, UPSERT) end)
            time(named, ROWS, function() return db:execute_many(BY_NAME, rows) end)
            time(listed, ROWS, function() return db:execute_many(BY_POSITION, lists) end)
        end
        time_node(node, ROWS, CALLS, "saves")
    end
    local own, met = median(insert), true
    print(("upsert of %d rows of %d columns: db:insert %.1f ms"):format(ROWS, #COLUMNS, own))
    for _, peer in ipairs {
        { "execute_many of the same rows", median(named), 2 },
        { "execute_many of ready-made lists", median(listed), 2 },
        { "postgres.js", median(node), 1.5 },
    } do
        local name, ms, target = table.unpack(peer)
        print(("  %-33s %.1f ms: %.2fx, against a target of %gx"):format(name, ms, ms / own, target))
        met = met and ms / own >= target
    end
    return met
end

local function grow()
    for _, count in ipairs { 1, 10, 500, 5000, 50000, 500000 } do
        local rows, times, longest, running = make_rows(count), {}, 0, true
        collectgarbage()
        local ticker = pg.async(function()
            while running do
                local began = pg.now()
                pg.sleep(1)
                longest = math.max(longest, pg.now() - began)
            end
        end)
        for _ = 1, count < ROWS and 31 or 3 do
            assert(db:execute "TRUNCATE saves")
            time(times, count, function() return db:insert("saves", rows, UPSERT) end)
        end
        running = false
        assert(ticker:await())
        print(("%6d new rows: %7.2f ms; a 1 ms timer took at most %.1f ms"):format(count, median(times), longest))
    end
end

local function make_tagged(count)
    local rows = {}
    for id = 1, count do
        rows[id] = { id = id, note = "note on " .. id, tags = { "tag-" .. id % 7, "new" } }
    end
    return rows
end

-- Gives whether each size is level with postgres.js, and costs a row at most twice what the smallest does.
local function compare_arrays()
    local met, smallest = true, nil
    for _, count in ipairs { 5000, 50000, 500000 } do
        local rows, own, node = make_tagged(count), {}, {}
        local calls = count > 10 * ROWS and 1 or CALLS -- one cycle of either collector can tip a median of three
        for _ = 1, 3 do
            for _ = 1, calls do
                assert(db:execute "TRUNCATE tagged")
                time(own, count, function() return db:insert("tagged", rows) end)
            end
            time_node(node, count, calls, "tagged")
        end
        local ms = median(own)
        smallest = smallest or ms / count
        print(("%6d rows with a text[]: db:insert %.1f ms, postgres.js %.1f ms: %.2fx, against a target of 1x")
            :format(count, ms, median(node), median(node) / ms))
        met = met and ms <= median(node) and ms / count <= 2 * smallest
    end
    return met
end

assert(os.execute(NODE_FOLDER .. "{ test -d node_modules || npm ci --ignore-scripts --silent; }"))
os.exit(pg.run(function()
    assert(db:execute [[CREATE TABLE saves (
        id integer PRIMARY KEY, player integer, kind text, amount bigint, ratio float8, seen boolean, note text
    ) WITH (autovacuum_enabled = false)]])
    assert(db:execute "CREATE TABLE tagged (id integer PRIMARY KEY, note text, tags text[])")
    local met = compare()
    met = compare_arrays() and met
    grow()
    return met
end))
