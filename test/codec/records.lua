-- Tables as hstores and composites.
local ask = require "codec.ask"
local pg = require "pgev"
local t = require "support"

t.sql [[
  CREATE EXTENSION hstore;
  CREATE TYPE item AS (name text, gone int, "Count" int8, tags text[], extra jsonb, attrs hstore, data bytea);
  ALTER TYPE item DROP ATTRIBUTE gone;
  CREATE TYPE bag AS (best item, items item[], found timestamptz, day date);
  CREATE DOMAIN small_bag AS bag;
  CREATE TYPE nothing AS ();
  CREATE TYPE single AS (s text);
  CREATE TABLE stash (n int, b bag, h hstore)]]

local function reading_tables(more)
  local decode = more or {}
  decode.hstore, decode.item, decode.bag, decode.nothing, decode.single = "table", "table", "table", "table", "table"
  decode.timestamptz = "epoch"
  return t.pool { decode = decode }
end

t.each_mode("a table is accepted for either, and both are read as text unless asked", function(db)
  t.equal(ask.value(db, "?::hstore", { { a = 'x"y' } }), [["a"=>"x\"y"]])
  t.equal(ask.value(db, "?::item", { { name = "a b", Count = 2 } }), '("a b",2,,,,)')
  t.equal(ask.value(db, "?::hstore -> '3'", { pg.object { [3] = 1.5, yes = true } }), "1.5")
end)

t.each_mode("NULL is pg.null in an hstore, and an absent key in a composite", function()
  local db = reading_tables()
  ask.echo(db, "hstore", { a = pg.null, b = "NULL", [""] = "" })
  ask.echo(db, "hstore[]", { {}, pg.null, { a = "1" } })
  t.equal(ask.value(db, "?::item", { { name = pg.null, Count = 1 } }), { Count = 1 })
  ask.echo(db, "single[]", { { {}, { s = "" } }, { pg.null, { s = "()" } } })
  ask.echo(db, "nothing", {})
  t.equal(ask.value(db, "?::item IS NULL", { {} }), true)
  t.equal(ask.value(db, "ROW(1, 2)"), "(1,2)")
end)

t.each_mode("a table's rows are composites too", function()
  local db = reading_tables { stash = "table" }
  local row = { n = 1, h = { a = "b" } }
  t.equal(ask.value(db, "(SELECT s FROM unnest(?::stash[]) s)", { { row } }), row)
end)

t.each_mode("a field follows its own type's rule, a function included", function()
  local db = reading_tables { date = function(text) return { text } end, int8 = "text" }
  t.equal(ask.value(db, "?::small_bag", { { day = "2031-02-03", found = 1.5, items = { { Count = 7 } } } }),
    { day = { "2031-02-03" }, found = 1.5, items = { { Count = "7" } } })
end)

t.each_mode("what does not fit is refused, with its path", function(db)
  ask.refusal(db, "item", { name = "a", count = 1 }, "parameter 1.count", "item has no such field")
  ask.refusal(db, "item", { "a", 1 }, "key it by name")
  ask.refusal(db, "bag", { items = { {}, { Count = 1.5 } } }, "parameter 1.items[2].Count", "not an integer")
  ask.refusal(db, "bag", { day = 20310203 }, "parameter 1.day", "to_timestamp")
  ask.refusal(db, "item", { name = print }, "parameter 1.name", "a function")
  ask.refusal(db, "hstore", { a = { 1 } }, "parameter 1.a", "jsonb")
  ask.refusal(db, "hstore", { ["a\0"] = "" }, "NUL")
  ask.refusal(db, "hstore", pg.object { "a", ["1"] = "b" }, "both as an integer and as a string")
end)

t.each_mode("a change to a composite's fields is seen at once, whoever made it", function(_, mode)
  local name = "shifting_" .. mode
  local db = reading_tables { [name] = "table" }
  t.ok(db:script(("CREATE TYPE %s AS (a0 int); CREATE TABLE %s_rows (v %s[])"):format(name, name, name)))
  t.ok(db:execute(("INSERT INTO %s_rows VALUES ('{(7)}')"):format(name)))
  local field = 0
  local function use(on)
    local value = { ["a" .. field] = 7 }
    t.equal(t.ok(on:query_one(("TABLE %s_rows"):format(name))).v, { value })
    t.equal(t.ok(on:execute(("UPDATE %s_rows SET v = ?"):format(name), { { value } })).affected, 1)
  end
  local function rename()
    field = field + 1
    return ("ALTER TYPE %s RENAME ATTRIBUTE a%d TO a%d"):format(name, field - 1, field)
  end
  for _, runs in ipairs { 1, 1, 3, 10, 1, 10 } do
    for _ = 1, runs do
      use(db)
      t.settle(db)
    end
    t.sql(rename())
  end
  use(db)
  t.ok(db:execute(rename()))
  use(db)
  t.fails("transaction_rolled_back", db:transaction(function(tx)
    for _ = 1, 2 do
      t.ok(tx:execute(rename()))
      use(tx)
    end
    return false
  end))
  field = field - 2
  use(db)
  t.sql(("ALTER TYPE %s ADD ATTRIBUTE more text"):format(name))
  use(db)
end)

t.test("a statement in steady use does not ask for the fields again", function()
  local proxy = t.proxy()
  local db = t.pool { url = proxy.url, pool_size = 1, decode = { single = "table" } }
  local function use()
    t.equal(t.ok(db:query_one("SELECT ?::single AS v", { { s = "x" } })).v, { s = "x" })
  end
  for _ = 1, 10 do
    use()
    t.settle(db)
  end
  proxy:clear()
  for _ = 1, 50 do
    use()
  end
  t.between(proxy:stats().round_trips, 50, 55)
end)

local PIECES = { "a", " ", '"', "'", "\\", ",", "(", ")", "{", "}", "=>", "NULL", "\t", "\n", "é", "\\N" }

local function text()
  local pieces = {}
  for i = 1, math.random(0, 5) do
    pieces[i] = PIECES[math.random(#PIECES)]
  end
  return table.concat(pieces)
end

local function maybe(make)
  return math.random(4) > 1 and make() or nil
end

local function list_of(make)
  return function()
    local list = {}
    for i = 1, math.random(0, 3) do
      list[i] = maybe(make) or pg.null
    end
    return list
  end
end

local function hstore()
  local pairs = {}
  for _ = 1, math.random(0, 4) do
    pairs[text()] = maybe(text) or pg.null
  end
  return pairs
end

local function item()
  return {
    name = maybe(text),
    Count = maybe(function() return math.random(0) end),
    tags = maybe(list_of(text)),
    extra = maybe(hstore),
    attrs = maybe(hstore),
    data = maybe(function() return text() .. "\0\255" end),
  }
end

local function bag()
  return { best = maybe(item), items = maybe(list_of(item)), found = maybe(function() return math.random(1 << 32) end) }
end

t.each_mode("random ones come back equal, and the server sees the same parts", function()
  local db = reading_tables()
  for _ = 1, 40 do
    ask.echo(db, "bag[]", list_of(bag)())
    local one = item()
    t.equal(ask.row(db, "SELECT (?::item).*", { one }), one)
    t.equal(ask.value(db, "hstore_to_jsonb(?)", { one.attrs }), one.attrs)
  end
end)

t.each_mode("COPY and db:insert store what parameters do", function()
  local db, lists, rows = reading_tables(), {}, {}
  for i = 1, 50 do
    rows[i] = { n = i, b = bag(), h = hstore() }
    lists[i] = { i, rows[i].b, rows[i].h }
  end
  local take = "WITH gone AS (DELETE FROM stash RETURNING *) TABLE gone ORDER BY n"
  t.ok(db:copy_rows("stash", { "n", "b", "h" }, lists))
  t.equal(t.ok(db:query(take)), rows)
  t.ok(db:insert("stash", rows))
  t.equal(t.ok(db:query(take)), rows)
end)
