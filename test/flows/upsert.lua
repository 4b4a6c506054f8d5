-- db:insert's upserts, and the outcomes that must not change with the number of rows.
local pg = require "pgev"
local t = require "support"

t.sql [[
  CREATE TABLE users (
    id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, email text, active bool DEFAULT true, note text);
  CREATE UNIQUE INDEX ON users (lower(email)) WHERE active;
  CREATE TABLE items (uid int, name text, count int CHECK (count < 1e9), CONSTRAINT one_each UNIQUE (uid, name));
  CREATE TABLE tags (id serial, v text UNIQUE);
  CREATE TABLE nodes (id int PRIMARY KEY, other int REFERENCES nodes, body text);
  CREATE TABLE probes (n int, jit text DEFAULT current_setting('jit'), words text[]);
  CREATE SCHEMA hidden;
  CREATE TYPE hidden.rank AS ENUM ('low', 'high');
  CREATE TABLE ranks (rank hidden.rank, ranks hidden.rank[]);
  CREATE ROLE clerk LOGIN;
  GRANT INSERT ON ranks TO clerk]]
t.before_each(function()
  t.sql "TRUNCATE users, items, tags, nodes, probes, ranks RESTART IDENTITY"
end)

local function rows_of(count, make)
  local rows = {}
  for i = 1, count do
    rows[i] = make(i)
  end
  return rows
end

-- One statement; one batch; several chunks.
local function each_size(name, body)
  for _, size in ipairs { 2, 200, 21000 } do
    t.test(("%s (%d rows)"):format(name, size), function()
      body(t.pool { query_timeout_ms = 60000 }, size)
    end)
  end
end

local ADD = {
  on_conflict = pg.sql "ON CONSTRAINT one_each",
  update = { count = pg.sql "items.count + excluded.count" },
}

local function items(count)
  return rows_of(count, function(i) return { uid = i, name = "axe", count = 1 } end)
end

each_size("a partial index on an expression can be the conflict", function(db, size)
  local function save(form, note, update)
    return t.ok(db:insert("users", rows_of(size, function(i) return { email = form:format(i), note = note } end),
      { on_conflict = pg.sql "(lower(email)) WHERE active", update = update })).affected
  end
  t.equal({ save("a%d", "first"), save("A%d", "skipped"), save("A%d", "last", { "note" }) }, { size, 0, size })
  t.equal(t.sql "SELECT count(*), min(email), min(note), max(note) FROM users", size .. "|a1|last|last")
end)

each_size("a named constraint can, a counter adds up, and true skips any conflict", function(db, size)
  t.ok(db:insert("items", items(size), ADD))
  t.ok(db:insert("items", items(size), { on_conflict = { "uid", "name" }, where = pg.sql("items.uid > ?", { 1 }),
    update = { "name", count = pg.sql("items.count + excluded.count * ?", { 10 }) } }))
  t.equal(t.ok(db:insert("items", items(size + 1), { on_conflict = true })).affected, 1)
  t.equal(t.sql "SELECT sum(count) FROM items", tostring(11 * (size - 1) + 2))
end)

each_size("overriding writes an identity column", function(db, size)
  local rows = rows_of(size, function(i) return { id = -i } end)
  t.equal(t.fails("syntax_error", db:insert("users", rows)).sqlstate, "428C9")
  t.equal(t.ok(db:insert("users", rows, { overriding = true, returning = "id" })).rows, rows)
end)

each_size("with only the key to write, a row that exists is returned too", function(db, size)
  t.sql "INSERT INTO tags (v) VALUES ('1')"
  local rows = rows_of(size, function(i) return { v = tostring(i) } end)
  local saved = t.ok(db:insert("tags", rows, { on_conflict = "v", update = true, returning = "id" }))
  t.equal({ #saved.rows, saved.rows[1] }, { size, { id = 1 } })
end)

each_size("a key that comes twice is written twice, in order", function(db, size)
  local ways = {
    function(...) return db:insert(...) end,
    function(...) return db:insert_async(...):await() end,
    function(name, rows, given)
      return db:insert(name, rows, { pipeline = false, update = given.update, on_conflict = given.on_conflict })
    end,
    function(...)
      local arguments = { ... }
      return db:transaction(function(tx) return t.ok(tx:insert(table.unpack(arguments))) end)
    end,
  }
  for way, insert in ipairs(ways) do
    t.sql "TRUNCATE items, users"
    local rows = items(size)
    rows[way % 2 == 0 and 2 or size].uid = 1
    t.equal(t.ok(insert("items", rows, ADD)).affected, size)
    t.equal(t.sql "SELECT count(*), sum(count), max(count) FROM items", ("%d|%d|2"):format(size - 1, size))
  end
  local rows = rows_of(size, function(i) return { email = i == 2 and "A1" or "a" .. i, note = tostring(i) } end)
  t.ok(db:insert("users", rows, { on_conflict = pg.sql "(lower(email)) WHERE active", update = true }))
  t.equal(t.sql "SELECT email, note FROM users WHERE lower(email) = 'a1'", "A1|2")
end)

t.test("an upsert that is sent again keeps its order_key's turn", function(db)
  local twice = { { uid = 1, name = "axe", count = 1 }, { uid = 1, name = "axe", count = 2 } }
  local first = db:insert_async("items", twice, { on_conflict = { "uid", "name" }, update = true, order_key = 1 })
  t.equal(t.ok(db:query("SELECT count FROM items", nil, { order_key = 1 })), { { count = 2 } })
  t.ok(first:await())
end)

t.test("inside the caller's own BEGIN, the error names the key that came twice as its cause", function(db)
  t.ok(db:connection(function(conn)
    t.ok(conn:execute "BEGIN")
    local _, err = conn:insert("items", rows_of(2, function() return items(1)[1] end), ADD)
    t.equal(err.sqlstate, "21000")
    t.ok(conn:execute "ROLLBACK")
  end))
end)

t.test("a failed upsert fails its transaction, with the server's error", function(db)
  local rows = items(2)
  rows[2].count = 2e9
  local err = t.fails("constraint_violation", db:transaction(function(tx)
    t.ok(tx:insert("tags", { { v = "lost" } }))
    tx:insert("items", rows, ADD)
  end))
  t.equal({ err.sqlstate, err.constraint }, { "23514", "items_count_check" })
  t.equal(t.sql "SELECT count(*) FROM tags", "0")
end)

each_size("a type in a schema without USAGE needs no name", function(_, size)
  local rows = rows_of(size, function() return { rank = "low", ranks = { "high" } } end)
  t.equal(t.ok(t.pool { username = "clerk", query_timeout_ms = 60000 }:insert("ranks", rows)).affected, size)
end)

t.test("rows may refer to later ones within a chunk, and beyond it the error says so", function(db)
  local function ring(size, body)
    return db:insert("nodes", rows_of(size, function(i) return { id = i, other = size + 1 - i, body = body } end))
  end
  local err = t.fails("constraint_violation", ring(2000, ("x"):rep(2048)))
  t.contains(err.message, "split")
  t.lacks(t.fails("constraint_violation", db:insert("nodes", rows_of(200, function(i)
    return { id = i, other = 0 }
  end))).message, "split")
  for _, size in ipairs { 2, 200, 3000 } do
    t.equal(t.ok(ring(size, "")).affected, size)
    t.sql "TRUNCATE nodes"
  end
end)

t.test("a subquery in a row sees the rows before it", function(db)
  for _, size in ipairs { 2, 200 } do
    t.sql "TRUNCATE nodes, probes"
    t.ok(db:insert("probes", rows_of(size, function() return { n = pg.sql "(SELECT count(*) FROM probes)" } end)))
    t.equal(t.sql "SELECT count(DISTINCT n) FROM probes", tostring(size))
    t.ok(db:insert("nodes", rows_of(size, function(i)
      return { id = i, body = "n" .. i, other = pg.sql("(SELECT id FROM nodes WHERE body = ?)", { "n" .. i - 1 }) }
    end)))
    t.equal(t.sql "SELECT count(*) FROM nodes WHERE other = id - 1", tostring(size - 1))
  end
  local ahead = { { id = -1, other = pg.sql "(SELECT -2)" }, { id = -2, other = -2 } }
  t.contains(t.fails("constraint_violation", db:insert("nodes", ahead)).message, "split")
end)

t.test("returned rows that cannot be read give an error, also where a key came twice", function()
  local db = t.pool { decode = { text = function() error "unreadable" end } }
  local given = { on_conflict = "v", update = true, returning = "v" }
  for _, second in ipairs { "b", "a" } do
    local err = t.fails("decode_failed", db:insert("tags", { { v = "a" }, { v = second } }, given))
    t.equal({ err.maybe_applied, err.index }, { true })
  end
end)

t.test("JIT is off for many rows and for subqueries, and on again afterwards", function()
  local db = t.pool { settings = { jit = "on" }, pool_size = 1, query_timeout_ms = 60000 }
  local pooled = t.pool { settings = { jit = "on" }, pooler = true, query_timeout_ms = 60000 }
  local many = rows_of(10000, function(i) return { n = i, words = { "a", "b" } } end)
  local looked_up = rows_of(2, function() return { n = pg.sql "(SELECT 1)" } end)
  for _, rows in ipairs { many, looked_up } do
    t.ok(db:insert("probes", rows))
    t.ok(pooled:insert("probes", rows))
    t.equal(t.ok(db:transaction(function(tx)
      t.ok(tx:insert("probes", rows))
      return t.ok(tx:query_one "SHOW jit")
    end)), { jit = "on" })
    t.equal(t.ok(db:query_one "SHOW jit"), { jit = "on" })
  end
  t.equal(t.sql "SELECT count(*), max(jit) FROM probes", "30006|off")
end)

t.test("misuse raises", function(db)
  for problem, given in pairs {
    ["a pg.sql fragment or true"] = { on_conflict = 1 },
    ["no parameter"] = { on_conflict = pg.sql("(uid) WHERE count > ?", { 0 }) },
    ["needs on_conflict"] = { on_conflict = true, update = true },
    ["give 'count' a pg.sql fragment"] = { on_conflict = "uid", update = { count = "count + 1" } },
    ["at least one column"] = { on_conflict = "uid", update = {} },
  } do
    t.raises(problem, db.insert, db, "items", items(1), given)
  end
end)
