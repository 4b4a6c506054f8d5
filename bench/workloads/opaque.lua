-- Calls that the catalog cannot vouch for, or that pgev sees too seldom to ask about.
local game = require "bench.workloads.game"
local with = require "bench.merge"

local function write(title, sql, ledger)
    return with(game.update, { title = title, schema = "opaque", sql = sql, ledger = ledger })
end

local READ = with(game.read, { sql = "SELECT * FROM customers WHERE id = $1" })
local UPDATE = with(game.update, { sql = "UPDATE customers SET gold = gold + 1 WHERE id = $1" })

-- The statement naps for $1 ms. A third of all calls are that statement with 0, and one has 2,000.
local function stall(title, sql)
    local nap = { kind = "execute", sql = sql, rows = 1 }
    return {
        title = "calls beside an opaque one that stalls " .. title,
        schema = "opaque",
        mix = { READ, UPDATE, with(nap, { key = 0 }) },
        beside = { with(nap, { key = 2000 }) },
        ledger = "SELECT sum(gold) + (SELECT count(*) FROM naps) + (SELECT count(*) FROM late_naps) FROM customers",
        timed = true,
        seconds = 2.1,
        rounds = 3,
    }
end

return {
    deferred = write("insert with a deferred foreign key", "INSERT INTO orders (customer) VALUES ($1)",
        "SELECT count(*) FROM orders"),
    ["trigger-execute"] = write("update whose trigger uses EXECUTE", "UPDATE wallets SET gold = gold + 1 WHERE id = $1",
        "SELECT coalesce(sum(gold), 0) FROM wallets WHERE updated_at IS NOT NULL"),
    ["one-off"] = with(game.read, {
        title = "read with the key in a text used once",
        kind = "one_off",
        -- The key, and a serial number.
        format = "SELECT * FROM players WHERE id = %d AND level > -%d",
    }),
    ["update-pooler"] = with(game.update, { title = "update behind PgBouncer", pooler = true }),

    ["stall-opaque"] = stall("in its body", "SELECT nap($1)"),
    ["stall-opaque-commit"] = stall("at commit", "INSERT INTO late_naps VALUES ($1)"),
}
