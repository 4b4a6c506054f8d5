-- Change streams: changes a second, and the delay from a commit to its handler.
--
--   ./run lua bench/changes.lua [ROUNDS [TEXT]]
--
-- With TEXT, it measures only the backlogs whose names contain that.
-- A reader is a process that takes a slot and a count. It prints "ready" once its stream has begun,
-- and after that many changes a line: its seconds and CPU seconds since it asked for the stream,
-- then the delay in ms of each row that has a `sent` time. It ends when it is stopped, or
-- after a minute.
local ROOT = assert(os.getenv "PGEV_ROOT", "start this with ./run lua")
package.path = ROOT .. "/test/?.lua;" .. package.path

local Server = require "support.server"
local shell = require "support.shell"
local uv = require "luv"

local ROUNDS, ONLY = tonumber(arg[1]) or 3, arg[2]
local TICKS_PER_SECOND = tonumber(shell.run "getconf CLK_TCK")
local server = Server.at(shell.env "PGEV_SERVER")

local READERS = {
    { name = "pgev", "lua5.4", ROOT .. "/bench/drivers/lua/changes.lua" },
    { name = "pgev-c", shell.env "PGEV_BUILD" .. "/bench/bench-changes" },
    { name = "postgres.js", "node", ROOT .. "/bench/drivers/node/changes.js" },
}

local PLAYER = "n, 'player ' || n, n * 7, n % 100, n % 2 = 0"
local SAVE = [[jsonb_build_object('zone', 'forest', 'hp', n, 'bag',
    (SELECT jsonb_agg(jsonb_build_object('id', n + i, 'name', 'sword', 'count', i)) FROM generate_series(1, 10) i))]]

local BACKLOGS = {
    { name = "1 row a transaction", transactions = 50000, rows = 1, values = PLAYER },
    { name = "100 rows a transaction", transactions = 2000, rows = 100, values = PLAYER },
    { name = "the same, with jsonb", transactions = 500, rows = 100, values = PLAYER .. ", " .. SAVE },
}

local function write(transactions, rows, values, pause)
    server:sql(([[DO $$ BEGIN FOR t IN 1..%d LOOP PERFORM pg_sleep(%s);
        INSERT INTO feed SELECT %s FROM generate_series(1, %d) n; COMMIT; END LOOP; END $$]])
        :format(transactions, pause or 0, values, rows))
end

local function quantile(list, fraction)
    table.sort(list)
    return list[math.ceil(#list * fraction)]
end

local function median(list)
    return quantile(list, 0.5)
end

local function drop_slot(name)
    repeat
        local status = shell.try { shell.env "PGEV_PG_BIN" .. "/psql", "-Xc",
            ("SELECT pg_drop_replication_slot('%s')"):format(name) }
    until status == 0
end

local function walsender_cpu()
    local stat = shell.read(("/proc/%s/stat"):format(server:sql "SELECT pid FROM pg_stat_replication"))
    local user, system = stat:match("%) " .. ("%S+ "):rep(11) .. "(%d+) (%d+)")
    return (user + system) / TICKS_PER_SECOND
end

-- Runs a reader on a copy of the slot `start`, and calls meanwhile once it is ready.
local function read(reader, count, meanwhile)
    server:sql "SELECT pg_copy_logical_replication_slot('start', 'copy')"
    local output, text, ended = uv.new_pipe(), "", false
    local args = { "copy", count }
    if reader[2] then
        table.insert(args, 1, reader[2])
    end
    local process = assert(uv.spawn(reader[1], { args = args, stdio = { nil, output, 2 } }, function()
        ended = true
    end))
    output:read_start(function(_, chunk)
        text = text .. (chunk or "")
    end)
    local function await(pattern)
        while not text:match(pattern) do
            assert(not ended, reader.name .. " failed")
            uv.run "once"
        end
        return text:match(pattern)
    end
    await "ready\n"
    meanwhile()
    local numbers = {}
    for number in await "ready\n(.*)\n":gmatch "%S+" do
        numbers[#numbers + 1] = tonumber(number)
    end
    local result = { seconds = numbers[1], cpu = numbers[2], server = walsender_cpu(), table.unpack(numbers, 3) }
    process:kill "sigterm"
    while not ended do
        uv.run "once"
    end
    output:close()
    process:close()
    uv.run()
    drop_slot "copy"
    return result
end

-- PostgreSQL's own client, which decodes nothing, shows what the server can send.
local function read_and_discard()
    server:sql "SELECT pg_copy_logical_replication_slot('start', 'copy')"
    local end_lsn, began = server:sql "SELECT pg_current_wal_lsn()", uv.hrtime()
    shell.run { shell.env "PGEV_PG_BIN" .. "/pg_recvlogical", "-d", "pgev", "-S", "copy", "--start", "-E", end_lsn,
        "-o", "proto_version=1", "-o", "publication_names=bench", "-F", "0", "-f", "/dev/null" }
    local seconds = (uv.hrtime() - began) / 1e9
    drop_slot "copy"
    return seconds
end

local function measure_backlog(backlog)
    server:sql "SELECT pg_create_logical_replication_slot('start', 'pgoutput')"
    write(backlog.transactions, backlog.rows, backlog.values)
    local count, results, floor = backlog.transactions * backlog.rows, {}, {}
    for round = 1, ROUNDS do
        for _, reader in ipairs(READERS) do
            local got = read(reader, count, function() end)
            local all = results[reader] or { rates = {}, cpu = {}, busy = {} }
            all.rates[round], all.cpu[round] = count / got.seconds, got.cpu / count * 1e6
            all.busy[round], results[reader] = got.server / got.seconds * 100, all
        end
        floor[round] = count / read_and_discard()
    end
    for _, reader in ipairs(READERS) do
        local all = results[reader]
        print(("| %s | %s | %.0f | %.2f | %.0f%% |")
            :format(backlog.name, reader.name, median(all.rates), median(all.cpu), median(all.busy)))
    end
    print(("| %s | pg_recvlogical | %.0f | | |"):format(backlog.name, median(floor)))
    drop_slot "start"
end

local function measure_delay()
    local commits, delays = 300, {}
    for _ = 1, ROUNDS do
        for _, reader in ipairs(READERS) do
            server:sql "SELECT pg_create_logical_replication_slot('start', 'pgoutput')"
            local got = read(reader, commits, function()
                write(commits, 1, PLAYER .. ", NULL, extract(epoch FROM clock_timestamp()) * 1000", 0.002)
            end)
            delays[reader] = table.move(got, 1, #got, #(delays[reader] or {}) + 1, delays[reader] or {})
            drop_slot "start"
        end
    end
    for _, reader in ipairs(READERS) do
        print(("| %s | %.3f | %.3f |"):format(reader.name, median(delays[reader]), quantile(delays[reader], 0.99)))
    end
end

shell.run(("cd %s/bench/drivers/node && (npm ls || npm ci --ignore-scripts)"):format(shell.quote(ROOT)))
server:sql [[
    CREATE TABLE feed (uid int, name text, gold int8, level int, online bool, save jsonb, sent float8)
        WITH (autovacuum_enabled = off);
    CREATE PUBLICATION bench FOR TABLE feed]]

print "| backlog | reader | changes a second | its CPU, µs a change | the walsender is busy |\n|---|---|--:|--:|--:|"
for _, backlog in ipairs(BACKLOGS) do
    if backlog.name:find(ONLY or "", 1, true) then
        measure_backlog(backlog)
    end
end
if not ONLY then
    print "\n| reader | ms from the write to the handler: median | 99th percentile |\n|---|--:|--:|"
    measure_delay()
end
