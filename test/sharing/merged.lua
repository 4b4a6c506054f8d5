-- Merged reads give what each would have given alone.
local kit = require "sharing.kit"
local pg = require "pgev"
local t = require "support"

local random = math.random

t.sql [[CREATE TYPE mood AS ENUM ('calm', 'cross');
  CREATE TABLE heroes AS SELECT g AS id, g % 7 AS guild, CASE WHEN g % 11 > 0 THEN 'h"\{' || g % 40 END AS name,
    g / 4.0 AS gold, (ARRAY['calm', 'cross'])[1 + g % 2]::mood AS mood, date '2030-01-01' + g % 9 AS born,
    jsonb_build_object('bag', ARRAY[g % 3]) AS doc, decode(md5((g % 5)::text), 'hex') AS seal
      FROM generate_series(1, 300) g;
  ALTER TABLE heroes ADD PRIMARY KEY (id);
  CREATE TABLE guilds AS SELECT g AS guild, 'g' || g AS title FROM generate_series(0, 5) g;
  CREATE TABLE words AS SELECT md5(g::text) AS word FROM generate_series(1, 50000) g;
  CREATE INDEX ON words (word text_pattern_ops); ANALYZE]]

local function pick(list)
  return list[random(#list)]
end

local function small()
  return random(0, 7)
end

-- Each has one parameter, and a maker of its values.
local CONDITIONS = {
  { "id = %s", function() return random(-5, 305) end },
  { "guild = %s", small },
  { "guild = %s::int8", function() return tostring(small()) end },
  { "name = %s", function() return random(9) == 1 and "NULL" or 'h"\\{' .. random(45) end },
  { "gold = %s", function() return random(300) / 4 end },
  { "mood = %s", function() return pick { "calm", "cross" } end },
  { "born = %s", function() return "2030-01-0" .. random(9) end },
  { "doc = %s", function() return { bag = { random(0, 3) } } end },
  { "seal = %s", function() return pick { "", "\0\\\"" } end },
  { "id < %s", small },
  { "guild = ANY(%s)", function() return { small(), small() } end },
  { "guild = 6 / %s", function() return random(0, 60) end }, -- now and then it fails
}

-- In each, ! is the condition.
local SHAPES = {
  "SELECT * FROM heroes WHERE ! ORDER BY id;",
  "SELECT name, id, id, upper(name), 1, NULL FROM heroes WHERE ! ORDER BY gold DESC LIMIT 3 OFFSET 1 -- the best",
  "SELECT count(*), sum(gold), max(name) AS p1, min(id) AS n FROM heroes WHERE !",
  "SELECT guild, array_agg(id ORDER BY id), title FROM heroes k LEFT JOIN guilds q USING (guild)"
    .. " WHERE ! GROUP BY 1, 3 ORDER BY 1",
  "WITH q AS (SELECT id, rank() OVER (ORDER BY born) FROM heroes WHERE !) SELECT to_json(q) FROM q ORDER BY id DESC",
  "(SELECT id FROM heroes WHERE ! ORDER BY id LIMIT 2) UNION ALL (SELECT -id FROM heroes WHERE ! ORDER BY 1 LIMIT 2)",
  "SELECT FROM heroes WHERE !",
  "SELECT to_json(r) FROM (SELECT :same::int, id FROM heroes WHERE ! AND guild <> :same) r ORDER BY id",
  "SELECT sum(:same::int) FROM heroes WHERE !",
}

local function random_statement()
  local makers, parts = { same = small }, {}
  for i = 1, random(2) do
    local condition = pick(CONDITIONS)
    makers["p" .. i], parts[i] = condition[2], condition[1]:format(":p" .. i)
  end
  local sql = pick(SHAPES):gsub("!", "(" .. table.concat(parts, pick { " AND ", " OR " }) .. ")")
  return sql, function()
    local params = {}
    for i, name in ipairs { "p1", "p2", "same" } do
      params[name] = makers[name] and (random(12) == i and pg.null or makers[name]())
    end
    return params
  end
end

local function seen(ok, value, names)
  return ok and { value, names } or { value.code, value.sqlstate, value.message, value.position }
end

t.test("random reads give the same values, order, names and errors, merged or alone", function()
  local db, lone = kit.pool { pool_size = 2 }, kit.pool { pipeline = false }
  for _ = 1, 40 do
    local sql, new_params = random_statement()
    for _ = 1, 5 do
      local params = {}
      for i = 1, 16 do
        params[i] = i % 4 == 0 and params[i - 1] or new_params()
      end
      local options = { positional = random(2) == 1, names = true }
      local leaver = db:query_async(sql, params[1], { timeout_ms = 1 })
      local merged = t.together(#params, function(i) return seen(db:query(sql, params[i], options)) end)
      leaver:await()
      for i, got in ipairs(merged) do
        local alone = seen(lone:query(sql, params[i], options))
        -- Whether its own zero is ever divided by depends on the plan that the server picks.
        local is_up_to_plan = (got[1][2] == "22012") ~= (alone[2] == "22012")
          and (sql:find "/ :p1" and params[i].p1 == 0 or sql:find "/ :p2" and params[i].p2 == 0)
        if not is_up_to_plan then
          t.equal(got[1], alone, sql)
        end
      end
    end
  end
  t.between(db:stats().merged_total, 300, math.huge)
end)

local READ = "SELECT id, doc FROM heroes WHERE id = ?"

t.sql [[CREATE TABLE odd AS SELECT 1 AS id, 2 AS "from", 'NULL' AS word;
  CREATE TYPE pair AS (a int, b int8); CREATE DOMAIN checked_pair AS pair;
  CREATE FUNCTION size_in_sql(v text) RETURNS int STABLE RETURN pg_column_size(v);
  CREATE FUNCTION size_in_plpgsql(v text) RETURNS int STABLE LANGUAGE plpgsql
    AS 'BEGIN RETURN pg_column_size(v); END']]

-- Calls with equal values would run as one, so each has two.
for sql, values in pairs {
  ["SELECT (CASE WHEN id > 1 THEN id ELSE ? END) FROM odd"] = { 1, 2 },
  ["SELECT to_json(r) FROM (SELECT (CASE WHEN id > 1 THEN id ELSE ? END)::int8 FROM odd) r"] = { 1, 2 },
  ["SELECT odd.from, ?::int FROM odd"] = { 1, 2 },
  ["SELECT id AS from, ?::int FROM odd"] = { 1, 2 },
  ["SELECT * FROM CAST(? AS int), odd"] = { 1, 2 },
  ["SELECT * FROM odd, CAST(? AS int)"] = { 1, 2 },
  ["SELECT to_json(coalesce(?::checked_pair)) FROM odd"] = { "(1,2)", "(3,4)" },
  ["SELECT setting FROM pg_settings WHERE name = ?"] = { "statement_timeout", "jit" },
  ["SELECT pg_column_size(?::text)"] = { "word", "other" },
  ["SELECT size_in_sql(?)"] = { "word", "other" },
  ["SELECT size_in_plpgsql(?)"] = { "word", "other" },
  ["SELECT current_setting(?)"] = { "statement_timeout", "jit" },
} do
  t.test("company changes no name or value: " .. sql, function()
    local db, alone = kit.pool(), {}
    for i, value in ipairs(values) do
      alone[i] = t.ok(db:query(sql, { value }, { pipeline = false }))
    end
    for _ = 1, 25 do
      t.together(12, function(i) t.equal(t.ok(db:query(sql, { values[i % 2 + 1] })), alone[i % 2 + 1]) end)
      pg.sleep(10)
    end
  end)
end

t.test("a NULL stays NULL where array_nulls is off", function()
  local db, sql = kit.pool { settings = { array_nulls = "off" } }, "SELECT id FROM odd WHERE word = ?"
  kit.until_merged(db, sql, function(i) return { "other" .. i } end)
  t.together(12, function(i) t.equal(t.ok(db:query(sql, { i % 3 == 0 and pg.null or "other" })), {}) end)
end)

t.test("callers with the same parameters share no table", function()
  local db, tables = kit.pool(), {}
  kit.until_merged(db, READ)
  for _, result in ipairs(t.together(12, function() return t.ok(db:query(READ, { 1 })) end)) do
    for _, each in ipairs { result[1], result[1][1], result[1][1].doc, result[1][1].doc.bag } do
      assert(not tables[each], "a table is shared")
      tables[each] = true
    end
  end
end)

t.test("a caller that leaves, or wants no rows, changes nothing for the others", function()
  local proxy = t.proxy()
  local db, futures = kit.pool { url = proxy.url, pool_size = 1 }, {}
  kit.until_merged(db, READ)
  proxy:delay(20)
  for id = 1, 12 do
    futures[id] = db[id == 7 and "execute_async" or "query_one_async"](db, READ, { id })
  end
  pg.sleep(5)
  futures[1]:cancel()
  for id = 2, 12 do
    t.equal(t.ok(futures[id]:await()), id == 7 and { affected = 1 } or { id = id, doc = { bag = { id % 3 } } })
  end
end)

t.test("max_result_bytes is for each call, not for all that are merged", function()
  local db, sql = kit.pool { max_result_bytes = 3000, pool_size = 1 },
    "SELECT repeat('x', id * 10) v FROM heroes WHERE id = ?"
  kit.until_merged(db, sql)
  t.together(12, function(i)
    t.equal((db:query(sql, { i == 5 and 300 or 100 })), i ~= 5)
  end)
end)

t.test("a read that the server plans for each value is never merged", function()
  local db = kit.pool()
  for _ = 1, 30 do
    t.together(20, function(i) t.ok(db:query("SELECT word FROM words WHERE word LIKE ?", { "abc" .. i .. "%" })) end)
    pg.sleep(10)
  end
  t.equal(db:stats().merged_total, 0)
end)

t.test("a read with more than = is merged once the server has settled on one plan", function()
  kit.until_merged(kit.pool(), "SELECT id FROM heroes WHERE id = ? AND gold >= ?", function(i) return { i, 0 } end)
end)

t.test("one burst of a statement that is new to the pool is merged on its way", function()
  local db, futures = kit.pool(), {}
  for i = 1, 4000 do
    futures[i] = db:query_one_async("SELECT id FROM bystanders WHERE id = ?", { i % 50 + 1 })
  end
  for i, future in ipairs(futures) do
    t.equal(t.ok(future:await()), { id = i % 50 + 1 })
  end
  t.between(db:stats().merged_total, 1, 4000)
end)

t.test("a merged read runs with no JIT, which neither a timeout nor a cancel would stop", function()
  -- Under another name, current_setting keeps no read from being merged.
  t.sql "CREATE FUNCTION peek(text) RETURNS text STABLE LANGUAGE internal AS 'show_config_by_name'"
  local db, sql = kit.pool { settings = { jit = "on" } }, "SELECT peek('jit') FROM heroes WHERE id = ?"
  local without = 0
  t.eventually(function()
    t.together(12, function(id)
      local jit = t.ok(db:query_one(sql, { id })).peek
      without = without + (jit == "off" and 1 or 0)
    end)
    return db:stats().merged_total >= 100
  end, 30000)
  -- A merged run that met the guard is counted, and its calls then go alone.
  t.between(without, db:stats().merged_total // 2, math.huge, "the calls with no JIT")
  t.equal(t.ok(db:query_one(sql, { 1 }, { pipeline = false })), { peek = "on" })
end)

t.test("a table with an extension's index, which may answer approximately, is never merged over", function()
  t.sql "CREATE EXTENSION bloom; CREATE TABLE items AS SELECT g AS id, g % 9 AS shop FROM generate_series(1, 99) g"
  local db, sql = kit.pool(), "SELECT id FROM items WHERE shop = ?"
  kit.until_merged(db, sql)
  t.sql "CREATE INDEX ON items USING bloom (shop)"
  kit.warm_together(db, sql, { 1 })
  local before = db:stats().merged_total
  for _ = 1, 10 do
    t.together(9, function(i) t.equal(#t.ok(db:query(sql, { i - 1 })), 11) end)
  end
  t.equal(db:stats().merged_total, before)
end)

t.test("when one member of a merge fails, the others' notices come once", function()
  t.sql [[CREATE FUNCTION announce(n int) RETURNS int STABLE LANGUAGE plpgsql AS $$
    BEGIN RAISE NOTICE '%', n; RETURN 1 / n; END $$]]
  local heard, sql = {}, "SELECT announce(?)"
  local function on_notice(notice)
    heard[#heard + 1] = tonumber(notice.message)
  end
  local db = kit.pool { pool_size = 1, on_notice = on_notice }
  kit.until_merged(db, sql)
  t.settle(db)
  pg.sleep(1)
  heard = {}
  t.together(6, function(i) t.equal((db:query(sql, { i % 6 })), i < 6) end)
  t.eventually(function() return #heard >= 6 end)
  t.settle(db)
  table.sort(heard)
  t.equal(heard, { 0, 1, 2, 3, 4, 5 })
end)
