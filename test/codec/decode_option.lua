local ask = require "codec.ask"
local pg = require "pgev"
local t = require "support"

t.sql "CREATE TYPE mood AS ENUM ('sad'); CREATE DOMAIN price AS numeric"

local function decoding(rules)
  return t.pool { decode = rules }
end

local function bracket(text)
  return "<" .. text .. ">"
end

t.each_mode("text gives the server's text, for a type and for its array's elements", function()
  local db = decoding { numeric = "text", bigint = "text", jsonb = "text", bool = "text" }
  t.equal(ask.row(db, "SELECT 1.50 a, 2::int8 b, '{3}'::int8[] c, '[4]'::jsonb d, true e, 5 f"),
    { a = "1.50", b = "2", c = { "3" }, d = "[4]", e = "t", f = 5 })
  t.equal(ask.row(db, "SELECT -0.0010 a, '[4]'::jsonb b, '[4]'::json c"), { a = "-0.0010", b = "[4]", c = { 4 } })
end)

t.each_mode("arrays can stay text, and tables are still accepted", function()
  t.equal(ask.value(decoding { arrays = "text" }, "?::int[]", { { 1, pg.null } }), "{1,NULL}")
end)

t.each_mode("numerics can all be floats", function()
  t.equal(ask.value(decoding { numeric = "float" }, "ARRAY[2, 1::numeric / 3]"), { 2.0, 1 / 3 })
end)

t.each_mode("integer keys can be read back as integers, and written again", function()
  local db = decoding { json_keys = "integer" }
  local text = '{"1": {"-5": 1, "07": 2}, "2": {"1": true}}'
  local document = ask.value(db, "?::jsonb", { text })
  t.equal(document, { { [-5] = 1, ["07"] = 2 }, { true } })
  t.equal(ask.value(db, "?::jsonb::text", { document }), text)
end)

t.each_mode("a function gets the text of each value that is not NULL", function()
  local db = decoding { numeric = bracket, mood = bracket, date = bracket }
  t.equal(ask.row(db, "SELECT 1.50 a, NULL::numeric b, '{{1},{NULL}}'::price[] c, 2::price d"),
    { a = "<1.50>", c = { { "<1>" }, { pg.null } }, d = "<2>" })
  t.equal(ask.row(db, "SELECT 'sad'::mood a, '{2031-02-03}'::date[] b"), { a = "<sad>", b = { "<2031-02-03>" } })
end)

t.each_mode("a function may be keyed by a type's SQL name", function()
  local db = decoding { integer = bracket, ["timestamp without time zone"] = bracket, ["bool[]"] = bracket }
  t.equal(ask.row(db, "SELECT 1 a, '2031-02-03'::timestamp b, ARRAY[true] c"),
    { a = "<1>", b = "<2031-02-03 00:00:00>", c = "<{t}>" })
end)

t.each_mode("a function's nil is an absent key, but pg.null in an array", function()
  local db = decoding { date = function() end }
  t.equal(ask.row(db, "SELECT current_date a, ARRAY[current_date] b"), { b = { pg.null } })
end)

t.each_mode("a bug in a function keeps its traceback", function()
  local function buggy_parser(text)
    return text.year + 1
  end
  local db = decoding { date = function(text) return (buggy_parser(text)) end }
  local err = t.fails("decode_failed", db:query "SELECT current_date")
  t.contains(err.traceback, "buggy_parser")
  t.lacks(err.message, "traceback")
end)

t.each_mode("a function that raises fails that call, naming the column", function()
  local db = decoding { date = error }
  ask.failure("decode_failed", db, "SELECT '2031-02-03'::date AS born", nil, "born", "2031-02-03")
  t.equal(ask.value(db, "1"), 1)
end)

t.test("one pool's rules do not reach another", function(db)
  t.equal(ask.value(decoding { int4 = "text" }, "1"), "1")
  t.equal(ask.value(db, "1"), 1)
end)

t.test("a rule that means nothing raises, and is named", function()
  for key, rule in pairs { numeric = "double", int4 = "float", arrays = bracket, json_keys = "text", date = 1 } do
    t.raises(key, pg.pool, { decode = { [key] = rule } })
  end
end)

t.each_mode("keys that name no type are reported, once", function()
  local db = decoding {
    timestampz = bracket, price = "text", ["it's\\"] = "text", ["moods[]"] = "text",
    mood = bracket, ["mood[]"] = "text", ["integer[]"] = "text", circle = "text", bigint = "text",
  }
  t.together(8, function() t.ok(db:query "SELECT pg_sleep(0.02)") end)
  t.logged "name no type in this database: it's\\, moods[], price, timestampz."
  t.equal(#t.logs, 1)
end)

t.test("so are keys that ask for a table of a type that has none, and keys of encode", function()
  t.ok(t.pool({ decode = { int4 = "table", mood = "table", pg_am = "table" }, encode = { piont = bracket } }):ping())
  t.logged "name no type in this database: int4, mood, piont."
end)

t.test("keys that all name types are not reported", function()
  t.ok(decoding({ mood = bracket, ["timestamp with time zone"] = "text" }):ping())
  t.ok(decoding({ numeric = "text", arrays = "text" }):ping())
  t.equal(t.logs, {})
end)
