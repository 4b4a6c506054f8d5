-- JSON, against the server and through pg.json_encode and pg.json_decode.
local ask = require "codec.ask"
local pg = require "pgev"
local t = require "support"

local function nested(depth)
  local value = { 1 }
  for _ = 2, depth do
    value = { value }
  end
  return value
end

local function sent(db, value)
  return ask.value(db, "?::jsonb::text", { value })
end

t.each_mode("a number keeps every digit", function(db)
  local document = ask.value(db, "jsonb_build_object('id', 9007199254740993, 'big', 18446744073709551617)")
  t.equal(document.id, 9007199254740993)
  t.equal(pg.kind(document.big), "number")
  t.equal(tostring(document.big), "18446744073709551617")
  t.equal(sent(db, document), '{"id": 9007199254740993, "big": 18446744073709551617}')
  ask.echo(db, "jsonb", { 3, 3.0, 0.1 + 0.2, 2.0 ^ 62, 1e300, math.mininteger })
end)

t.each_mode("empty arrays, empty objects and nulls are written back as they were", function(db)
  local text = '{"a": [], "n": null, "o": {}, "z": [[], {}, null]}'
  for _, type_name in ipairs { "json", "jsonb" } do
    local document = ask.value(db, "?::" .. type_name, { text })
    t.equal(document.n, pg.null)
    t.equal(sent(db, document), text)
  end
end)

t.each_mode("markers say what a plain table cannot", function(db)
  t.equal(sent(db, {}), "{}")
  t.equal(sent(db, pg.array {}), "[]")
  t.equal(sent(db, pg.object { "a", [10] = "b", c = 1 }), '{"1": "a", "c": 1, "10": "b"}')
  t.equal(sent(db, pg.json "text"), '"text"')
  t.equal(sent(db, pg.json(pg.null)), "null")
  t.equal(sent(db, pg.json(nil)), "null")
  t.equal(sent(db, pg.null), nil)
  t.equal(sent(db, "[1]"), "[1]")
  t.equal(sent(db, false), "false")
  t.equal(ask.value(db, "?::text", { pg.json { 1, "a" } }), '[1,"a"]')
end)

t.each_mode("a JSON null is pg.null, and SQL NULL is absent", function(db)
  t.equal(ask.row(db, [[SELECT 'null'::jsonb a, NULL::jsonb b, '"s"'::json c]]), { a = pg.null, c = "s" })
end)

t.each_mode("each item of a JSON array column is one document", function(db)
  ask.echo(db, "jsonb[]", { { 1, 2 }, { k = 'a"\\' }, 5 })
  t.equal(ask.value(db, "cardinality(?::json[])", { { { 1, 2 }, { 3, 4 } } }), 2)
end)

t.each_mode("what JSON cannot hold is refused, with its path", function(db)
  local cycle = {}
  cycle.self = cycle
  ask.refusal(db, "jsonb", { items = { 1, { hp = 0 / 0 } } }, "parameter 1.items[2].hp", "NaN")
  ask.refusal(db, "jsonb", { on_use = print }, ".on_use", "function")
  ask.refusal(db, "jsonb", { a = { [1] = 1, [3] = 3 } }, ".a", "pg.object")
  ask.refusal(db, "jsonb", { a = { 1, b = 2 } }, ".a", "pg.object")
  ask.refusal(db, "jsonb", pg.object { [1.5] = 1 }, "key")
  ask.refusal(db, "jsonb", pg.object { [1] = 1, ["1"] = 2 }, "key 1")
  ask.refusal(db, "jsonb", { s = "a\0b" }, ".s", "NUL")
  ask.refusal(db, "jsonb", { s = "\xff" }, ".s", "UTF-8")
  ask.refusal(db, "jsonb", cycle, ".self")
  ask.echo(db, "json", { s = "a\0b" })
end)

t.each_mode("a table may appear twice", function(db)
  local shared = { 1 }
  ask.echo(db, "jsonb", { a = shared, b = { shared, shared } })
end)

t.each_mode("nesting stops at 512, both ways", function(db)
  ask.echo(db, "jsonb", nested(512))
  ask.refusal(db, "jsonb", nested(513), "512")
  ask.refusal(db, "jsonb", nested(100000), "512")
  ask.failure("decode_failed", db, "SELECT jsonb_build_array(?::jsonb) AS deep", { nested(512) }, "deep", "512")
end)

t.each_mode("a string that UTF-8 cannot hold fails, naming its column", function(db)
  ask.failure("decode_failed", db, [[SELECT '"\ud800"'::json AS bio]], nil, "bio", "surrogate")
end)

t.test("json_encode and json_decode are the same codec", function()
  local text = '[[],{},null,1,1.0,18446744073709551617,"é\\n",{"k":false}]'
  t.equal(pg.json_encode(pg.json_decode(text)), text)
  t.equal(pg.json_encode "a", '"a"')
  t.equal(pg.json_decode "\xEF\xBB\xBF[1]\r\n", { 1 })
  t.equal(pg.json_decode(pg.json_encode(nested(512))), nested(512))
end)

t.test("json_encode and json_decode give false and an error for bad input", function()
  t.contains(t.fails("decode_failed", pg.json_decode "[1, x]").message, "byte 5")
  t.contains(t.fails("invalid_parameter", pg.json_encode { a = { math.huge } }).message, ".a[1]")
end)

t.test("pg.number takes only a decimal", function()
  t.equal(pg.json_encode { pg.number "-1.50e400" }, "[-1.50e400]")
  for _, text in ipairs { "", "1,2", "0x10", "1]" } do
    t.raises("number", pg.number, text)
  end
end)

t.each_mode("rows are a JSON array even when there are none", function(db)
  t.equal(pg.json_encode((t.ok(db:query "SELECT 1 WHERE false"))), "[]")
  t.equal(pg.json_encode(t.ok(db:batch { { "SELECT 1 WHERE false" } })[1].rows), "[]")
  t.equal(ask.value(db, "?::jsonb::text", { { found = t.ok(db:query "SELECT 1 WHERE false") } }), '{"found": []}')
end)
