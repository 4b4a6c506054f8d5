-- Workloads that others designed. docs/performance.md says where these depart from their descriptions.
local with = require "bench.merge"

local tpcb = {
    title = "TPC-B, each statement awaited",
    schema = "tpcb",
    kind = "tpcb",
    scale = 4,
    statements = {
        "UPDATE pgbench_accounts SET abalance = abalance + $1 WHERE aid = $2",
        "SELECT abalance FROM pgbench_accounts WHERE aid = $1",
        "UPDATE pgbench_tellers SET tbalance = tbalance + $1 WHERE tid = $2",
        "UPDATE pgbench_branches SET bbalance = bbalance + $1 WHERE bid = $2",
        "INSERT INTO pgbench_history (tid, bid, aid, delta, mtime) VALUES ($1, $2, $3, $4, CURRENT_TIMESTAMP)",
    },
    queries = 5,
    -- A transaction writes four rows. None counts unless the four tables agree.
    ledger = [[
        SELECT CASE WHEN coalesce(sum(delta), 0) = ALL (VALUES
            ((SELECT sum(abalance) FROM pgbench_accounts)),
            ((SELECT sum(tbalance) FROM pgbench_tellers)),
            ((SELECT sum(bbalance) FROM pgbench_branches))
        ) THEN 4 * count(*) ELSE 0 END FROM pgbench_history]],
    sampled = true,
}

local SYSBENCH_TABLES = 8

local function for_each_table(format, separator)
    local texts = {}
    for i = 1, SYSBENCH_TABLES do
        texts[i] = format:format(i)
    end
    return separator and table.concat(texts, separator) or texts
end

local sysbench = {
    title = "sysbench read-only, no transaction",
    schema = "sysbench",
    kind = "sysbench",
    table_size = 10000,
    range_size = 100,
    point_selects = 10,
    point = for_each_table "SELECT c FROM sbtest%d WHERE id = $1",
    range = for_each_table "SELECT c FROM sbtest%d WHERE id BETWEEN $1 AND $2",
    sum = for_each_table "SELECT SUM(k) FROM sbtest%d WHERE id BETWEEN $1 AND $2",
    ordered = for_each_table "SELECT c FROM sbtest%d WHERE id BETWEEN $1 AND $2 ORDER BY c",
    distinct = for_each_table "SELECT DISTINCT c FROM sbtest%d WHERE id BETWEEN $1 AND $2 ORDER BY c",
    queries = 14,
    warm_up = 0.5,
    sampled = true,
}

local queries = {
    title = "TechEmpower's 20 queries, in turn",
    schema = "techempower",
    kind = "queries",
    sql = "SELECT id, randomnumber FROM world WHERE id = $1",
    table_size = 10000,
    queries = 20,
    sampled = true,
}

local function ycsb(letter, read_share)
    local fields, updates = {}, {}
    for i = 1, 10 do
        fields[i] = "field" .. i - 1
        updates[i] = ("UPDATE usertable SET %s = $1, saves = saves + 1 WHERE ycsb_key = $2"):format(fields[i])
    end
    return {
        title = ("YCSB %s, %g%% reads"):format(letter, read_share * 100),
        schema = "ycsb",
        kind = "ycsb",
        read = ("SELECT ycsb_key, %s FROM usertable WHERE ycsb_key = $1"):format(table.concat(fields, ", ")),
        updates = updates,
        read_share = read_share,
        records = 10000,
        -- YCSB draws from this many ranks whatever the table's size, and folds them onto its records.
        ranks = 1e10,
        field_length = 100,
        ledger = "SELECT sum(saves) FROM usertable",
        sampled = true,
    }
end

return {
    tpcb = tpcb,
    ["tpcb-together"] = with(tpcb, { title = "TPC-B, statements sent together", kind = "tpcb_together" }),

    ["sysbench-read"] = sysbench,
    ["sysbench-transaction"] = with(sysbench, {
        title = "sysbench reads and an update, in a transaction",
        kind = "sysbench_transaction",
        update = for_each_table "UPDATE sbtest%d SET k = k + 1 WHERE id = $1",
        ledger = "SELECT " .. for_each_table("(SELECT sum(k) FROM sbtest%d)", " + "),
    }),

    queries = queries,
    ["queries-at-once"] = with(queries, { title = "TechEmpower's 20 queries, at once", kind = "queries_at_once" }),
    fortunes = {
        title = "TechEmpower's fortunes",
        schema = "techempower",
        kind = "same_read",
        sql = "SELECT id, message FROM fortune",
        rows = 12,
        first_id = 1,
        queries = 1,
        sampled = true,
    },

    ["ycsb-a"] = ycsb("A", 0.5),
    ["ycsb-b"] = ycsb("B", 0.95),
}
