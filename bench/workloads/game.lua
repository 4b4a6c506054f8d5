-- What a game server asks of its database, one feature at a time. The tables are bench/schema.sql's.
local with = require "bench.merge"

local function range(title, relation, rows, stored)
    return {
        title = title,
        kind = "query",
        sql = ("SELECT * FROM %s WHERE id >= $1 ORDER BY id LIMIT %d"):format(relation, rows),
        keys = stored - rows + 1,
        rows = rows,
    }
end

local function prefetch(title, parents)
    return {
        title = title,
        kind = "prefetch",
        -- Not sent: this is the result that the call must give.
        sql = [[SELECT *, (SELECT json_agg(items) FROM items WHERE player = players.id) AS items
                FROM players WHERE id >= $1 ORDER BY id LIMIT ]] .. parents,
        keys = 1,
        rows = parents,
        unit = "parent",
    }
end

local EVENT = "id, id % 977, 'kind-' || id % 7, id * 1009, id % 64 / 4.0::float8, id % 2 = 0, 'note on ' || id"

local function load(title, kind, rows)
    return {
        title = title,
        kind = kind,
        sql = "INSERT INTO events VALUES ($1, $2, $3, $4, $5, $6, $7)",
        table = "events",
        columns = { "id", "player", "kind", "amount", "ratio", "seen", "note" },
        rows = rows,
        source = ("SELECT json_agg(json_build_array(%s)) FROM generate_series(1, %d) id"):format(EVENT, rows),
        ledger = ("SELECT count(*) FROM events WHERE ROW(events.*) = (%s)"):format(EVENT),
        reset = "TRUNCATE events",
    }
end

local function notify(title, rows)
    return {
        title = title,
        kind = "notify",
        sql = ("SELECT count(pg_notify($1, n::text)) FROM generate_series(1, %d) n"):format(rows),
        rows = rows,
        unit = "message",
    }
end

local read = {
    title = "read by key",
    kind = "query",
    sql = "SELECT * FROM players WHERE id = $1",
    keys = 100000,
    rows = 1,
}

local update = {
    title = "update one row",
    kind = "execute",
    sql = "UPDATE accounts SET gold = gold + 1 WHERE id = $1",
    keys = 100000,
    rows = 1,
    ledger = "SELECT sum(gold) FROM accounts",
}

local transaction = {
    title = "two-statement transaction",
    kind = "transaction",
    statements = { update.sql, update.sql .. " + 50000" },
    keys = 50000,
    rows = 2,
    ledger = update.ledger,
}

-- With fsync on, commit_delay adds that many microseconds to each flush.
local durable = with(update, {
    title = "update one row, 1 ms flush",
    server = { fsync = "on", commit_delay = 1000, commit_siblings = 0 },
})

-- The nth has a share of 1/n, and they are spread over three tables.
local function many_reads(count)
    local tables, mix = { "players", "items", "accounts" }, {}
    for n = 1, count do
        local sql = ("SELECT *, %d AS variant FROM %s WHERE id = $1"):format(n, tables[1 + (n - 1) % #tables])
        mix[n] = with(read, { sql = sql, share = 120 // n })
    end
    return { title = count .. " different reads by key", mix = mix }
end

-- `times` calls of that work start 100 ms into a round. In the warm-up they have `warm_key`, and are quick.
local function stall(title, work, lock)
    return {
        title = "calls beside " .. title,
        mix = { read, update },
        beside = { with({ kind = "stall", times = 1 }, work) },
        lock = lock and "SELECT FROM guilds WHERE id = 0 FOR UPDATE",
        timed = true,
        seconds = 1.5,
        rounds = 3,
    }
end

local CHORE = { sql = "INSERT INTO chores SELECT $1::integer FROM pg_sleep($1 / 1000.0)", key = 44, warm_key = 0 }

local STREAM_ROWS = 10000000
local stream = {
    sql = ("SELECT generate_series(1, %d) AS id, 'a streamed row' AS note"):format(STREAM_ROWS),
    rows = STREAM_ROWS,
    unit = "row",
    once = true,
}

return {
    read = read,
    ["read-text"] = with(read, {
        title = "read by a text key and a bound",
        sql = "SELECT * FROM players WHERE nickname = $1 AND level >= $2",
        same_as = read.sql,
        by_name = true,
    }),
    ["read-20"] = many_reads(20),
    ["read-like"] = with(read, {
        title = "read by LIKE on an index",
        sql = "SELECT * FROM players WHERE nickname LIKE $1 AND level >= $2",
        same_as = read.sql,
        by_name = true,
    }),
    ["read-pooler"] = with(read, { title = "read by key behind PgBouncer", pooler = true }),
    view = with(read, { title = "read of a view", sql = "SELECT * FROM veterans WHERE id = $1" }),
    stable = with(read, { title = "a STABLE SQL function", sql = "SELECT * FROM player($1)" }),

    update = update,
    durable = durable,
    ["durable-hot"] = with(durable, { title = "update one of 4 rows, 1 ms flush", keys = 4 }),
    ["durable-failing"] = with(durable, {
        title = "update, a tenth failing, 1 ms flush",
        kind = "execute_or_fail",
        sql = "UPDATE accounts SET gold = gold + 1 + 0 / (id % 10) WHERE id = $1",
    }),
    pay = with(update, { title = "a PL/pgSQL function that updates", sql = "SELECT pay($1)" }),
    trigger = with(update, {
        title = "update with a trigger",
        sql = "UPDATE profiles SET gold = gold + 1 WHERE id = $1",
        ledger = "SELECT sum(gold) FROM profiles",
    }),
    transaction = transaction,
    batch = with(transaction, { title = "two-statement batch", kind = "batch" }),

    rows = range("1,000 rows", "players", 1000, 100000),
    ["rows-large"] = range("100,000 rows", "players", 100000, 100000),
    arrays = range("100 arrays of 100 integers", "arrays", 100, 1000),
    bytea = range("100 byteas of 1 KB", "small_blobs", 100, 1000),
    ["bytea-large"] = range("a bytea of 1 MB", "large_blobs", 1, 4),

    ["json-read"] = with(range("read 20 KB of JSON", "documents", 1, 100), { json = "body" }),
    ["json-write"] = {
        title = "write 20 KB of JSON",
        kind = "execute",
        sql = "UPDATE documents SET body = $2, saves = saves + 1 WHERE id = $1",
        keys = 99,
        rows = 1,
        source = "SELECT body FROM documents WHERE id = 100",
        ledger = "SELECT sum(saves) FROM documents WHERE body = (SELECT body FROM documents WHERE id = 100)",
        reset = "VACUUM documents",
    },

    ["many-small"] = load("execute_many, 10 rows", "execute_many", 10),
    many = load("execute_many, 1,000 rows", "execute_many", 1000),
    ["copy-small"] = load("copy_rows, 100 rows", "copy_rows", 100),
    copy = load("copy_rows, 10,000 rows", "copy_rows", 10000),

    notify = notify("notifications, 1,000 at a time", 1000),
    ["notify-delay"] = with(notify("one notification, sent to handled", 1), { timed = true }),

    prefetch = prefetch("prefetch 100,000 children", 10000),
    ["prefetch-small"] = prefetch("prefetch 1,000 children", 100),

    -- Calls arrive at `rate` a second, whether or not earlier ones have ended.
    mixed = {
        title = "10,000 mixed calls a second",
        rate = 10000,
        mix = {
            with(read, { share = 75 }),
            with(update, { share = 20 }),
            with(range("20 rows", "players", 20, 100000), { share = 4 }),
            with(transaction, { share = 1 }),
        },
        ledger = update.ledger,
        timed = true,
        seconds = 1,
    },

    -- The `beside` calls start 100 ms into a round; `lock` is held until it ends.
    stall = with(update, {
        title = "updates beside two 2 s stalls",
        lock = "SELECT FROM accounts WHERE id = 0 FOR UPDATE",
        beside = {
            with(update, { key = 0 }),
            { kind = "query", sql = "SELECT $1::integer AS id, pg_sleep(2)", key = 1, rows = 1 },
        },
        timed = true,
        seconds = 2.1,
        rounds = 3,
    }),

    ["stall-row"] = stall("40 updates of a locked row",
        { sql = "UPDATE guilds SET gold = gold + 1 WHERE id = $1", key = 0, warm_key = 1, times = 40 }, true),
    ["stall-commit"] = stall(
        "a commit that waits",
        { sql = "INSERT INTO members VALUES ($1)", key = 0, warm_key = 1 },
        true
    ),
    ["stall-writes"] = stall("80 writes of 44 ms", with(CHORE, { times = 80 })),
    ["stall-batch"] = stall("a batch of 30 writes of 44 ms", with(CHORE, { rows = 30 })),
    ["stall-reads"] = stall("60 slow reads", { sql = "SELECT spin($1)", key = 30, warm_key = 0, times = 60 }),

    suspended = with(read, { title = "suspended calls", probe = "memory", once = true }),
    ["stream-cursor"] = with(stream, { title = "10 million rows by cursor", probe = "cursor" }),
    ["stream-out"] = with(stream, { title = "10 million rows by copy_to", probe = "copy_to" }),
    ["stream-in"] = with(stream, {
        title = "10 million rows by copy_rows",
        probe = "copy_rows",
        ledger = "SELECT count(*) FROM events",
        reset = "TRUNCATE events",
    }),
}
