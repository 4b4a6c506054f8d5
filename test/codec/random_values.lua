-- Seeded random values, written and read back. The server's own = is the judge.
local ask = require "codec.ask"
local pg = require "pgev"
local t = require "support"

local random = math.random

local function pick(choices)
  return choices[random(#choices)]
end

local function several(most, make, ...)
  local items = {}
  for i = 1, random(0, most) do
    items[i] = make(...)
  end
  return items
end

local function integer_of(bits)
  return function()
    return random(0) // (1 << random(64 - bits, 62))
  end
end

local function finite_float()
  local any = string.unpack("d", string.pack("j", random(0)))
  return pick { any - any == 0 and any or 0.0, random() * 10.0 ^ random(-15, 20), random(-99999, 99999) / 100 }
end

local PIECES = { "a", " ", '"', "'", "\\", ",", "{", "}", "NULL", "\t", "\n", "\r", "\1", "é", "😀", "\\N", "?" }

local function text()
  return table.concat(several(8, pick, PIECES))
end

local function digits(most)
  return table.concat(several(most, pick, { 0, 0, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 9 }))
end

local function decimal_text()
  return ("%s%d%s%s%s"):format(pick { "", "-" }, random(9), digits(22), pick { "", ".0", "." .. digits(22) .. "5" },
    pick { "", "", "e" .. random(-40, 40) })
end

local function document(depth)
  local kind = random(depth > 0 and 8 or 5)
  if kind <= 5 then
    return ({ integer_of(64)(), finite_float(), text(), pg.null, random(2) == 1 })[kind]
  elseif kind == 6 then
    return pg.array(several(4, document, depth - 1))
  end
  local object = {}
  for _ = 1, random(0, 4) do
    object[text()] = document(depth - 1)
  end
  return object
end

local function quoted(value)
  return "'" .. value:gsub("'", "''") .. "'"
end

local function hex(bytes)
  return (bytes:gsub(".", function(byte)
    return ("%02x"):format(byte:byte())
  end))
end

-- make gives a value; spell gives the server's input text for it, without the driver's help.
local TYPES = {
  { "int2", make = integer_of(16) },
  { "int4", make = integer_of(32) },
  { "int8", make = integer_of(64) },
  { "text", make = text },
  { "bool", make = function() return random(2) == 1 end },
  { "oid", make = function() return random(0, 0xFFFFFFFF) end },
  { "float4", make = function() return random(-999999, 999999) / 1000 end },
  { "date", make = function() return ("%04d-%02d-%02d"):format(random(9999), random(12), random(28)) end },
  {
    "float8",
    make = finite_float,
    spell = function(value) return ("%.17g"):format(value) end,
  },
  {
    "bytea",
    make = function() return string.char(table.unpack(several(40, random, 0, 255))) end,
    spell = function(value) return "\\x" .. hex(value) end,
  },
  {
    "uuid",
    make = function()
      return (hex(string.pack("jj", random(0), random(0))):gsub("^(........)(....)(....)(....)", "%1-%2-%3-%4-"))
    end,
  },
}

local function literal(kind, value)
  if value == pg.null then
    return "NULL::" .. kind[1]
  elseif type(value) ~= "table" then
    return quoted((kind.spell or tostring)(value)) .. "::" .. kind[1]
  end
  local items = {}
  for i, item in ipairs(value) do
    items[i] = literal(kind, item)
  end
  return ("ARRAY[%s]::%s[]"):format(table.concat(items, ","), kind[1])
end

local function array(kind, length, ...)
  if not length then
    return random(8) == 1 and pg.null or kind.make()
  end
  local items = {}
  for i = 1, length do
    items[i] = array(kind, ...)
  end
  return items
end

local function check(db, kind, type_name, value)
  ask.echo(db, type_name, value)
  local same = ("SELECT ?::%s = %s AS v"):format(type_name, literal(kind, value))
  t.equal(t.ok(db:query_one(same, { value })).v, true, same)
end

t.each_mode("random values and arrays of each type arrive and come back equal", function(db)
  for _, kind in ipairs(TYPES) do
    for _ = 1, 8 do
      check(db, kind, kind[1], kind.make())
      check(db, kind, kind[1] .. "[]", array(kind, random(12), table.unpack(several(2, random, 3))))
    end
  end
end)

t.each_mode("a random numeric, once read, is written back equal", function(db)
  for _ = 1, 20 do
    local texts = several(100, decimal_text)
    local values = ask.value(db, "?::text[]::numeric[]", { texts })
    t.equal(ask.value(db, "?::numeric[] = ?::text[]::numeric[]", { values, texts }), true)
  end
end)

t.each_mode("a float is written as a decimal that the server reads as that float", function(db)
  local floats = {}
  for i = 1, 2000 do
    floats[i] = finite_float()
  end
  t.equal(ask.value(db, "?::text[]::float8[]", { floats }), floats)
end)

t.each_mode("random documents survive json and jsonb", function(db)
  for _ = 1, 60 do
    local value = pg.array { document(4) }
    local row = ask.row(db, "SELECT :a::json a, :b::jsonb b, :b::text AS text", { a = value, b = value })
    t.equal({ row.a, row.b, pg.json_decode(row.text) }, { value, value, value })
    t.equal(ask.value(db, "?::jsonb = ?::text::jsonb", { row.b, row.text }), true)
  end
end)

t.each_mode("random JSON numbers, once read, are written back equal", function(db)
  for _ = 1, 20 do
    local json = "[" .. table.concat(several(100, decimal_text), ",") .. "]"
    local row = ask.row(db, "SELECT :t::text::json a, :t::jsonb b", { t = json })
    t.equal(ask.value(db, "?::jsonb = ALL(ARRAY[?::jsonb, ?::jsonb])", { json, row.a, row.b }), true)
  end
end)

t.test("the driver and the server accept the same random JSON texts", function(db)
  local pieces = { "[", "]", "]", '{"k":', "}", ",", '"', "\\", "1", "0", "-", ".5", "e2", "\\u00e9", "null", "\n" }
  local accepted = 0
  for _ = 1, 1500 do
    local json = table.concat(several(5, pick, pieces))
    local value, err = pg.json_decode(json)
    local ok, row = db:query_one("SELECT ?::json v", { json })
    t.equal(err == nil, ok, json)
    if ok then
      t.equal(row.v, value, json)
      accepted = accepted + 1
    end
  end
  t.between(accepted, 30, 1400)
end)

t.test("COPY stores what parameters do", function(db)
  for _, kind in ipairs(TYPES) do
    local name, rows = "copied_" .. kind[1], {}
    for i = 1, 30 do
      rows[i] = { i, array(kind), array(kind, random(3), random(3)), pg.array { document(2) } }
    end
    t.ok(db:execute(("CREATE TABLE %s (n int, v %s, vs %s[], d jsonb)"):format(name, kind[1], kind[1])))
    t.ok(db:copy_rows(name, { "n", "v", "vs", "d" }, rows))
    t.equal(t.ok(db:query(("TABLE %s ORDER BY n"):format(name), nil, { positional = true })), rows, name)
  end
end)

local function copied_alone(db, name, value)
  local ok, err = db:copy_rows(name, { "v" }, { { value } })
  return ok and t.ok(db:query_one(("DELETE FROM %s RETURNING v::text"):format(name))).v or err.sqlstate
end

t.test("so does a COPY in binary, which columns of simple types get", function(db)
  for _, kind in ipairs(TYPES) do
    local name, rows = "simple_" .. kind[1], {}
    for i = 1, 30 do
      rows[i] = { i, array(kind), pg.array { document(2) }, { k = i } }
    end
    t.ok(db:execute(("CREATE TABLE %s (n int, v %s, d jsonb, j json)"):format(name, kind[1])))
    t.ok(db:copy_rows(name, { "n", "v", "d", "j" }, rows))
    t.equal(t.ok(db:query(("TABLE %s ORDER BY n"):format(name), nil, { positional = true })), rows, name)
    t.equal(t.ok(db:copy_rows(name, { "n" }, {})), { affected = 0 })
  end
  local lines = 0
  t.ok(db:copy_rows("simple_int4", { "n" }, function()
    lines = t.sql "SELECT count(*) FROM pg_stat_activity WHERE query LIKE 'COPY%(FORMAT binary)'"
  end))
  t.equal(lines, "1")
end)

t.test("in it, a random string for a number or a boolean is read as the server reads it", function(db)
  local modern = tonumber(t.sql "SHOW server_version_num") >= 160000
  local pieces = {
    bool = { " ", "t", "rue", "F", "o", "n", "f", "y", "ES", "1", "0", "\t" },
    int = { " ", "-", "+", "0", "1", "32767", "32768", "2147483648", "9223372036854775807", "9", ".", "x",
      table.unpack(modern and { "_", "0x", "0B", "0o", "F" } or {}) },
    float = { " ", "-", "+", "0", "1", ".", "5", "e", "E-4", "e38", "e308", "e-323", "NaN", "inf", "inity", "0x" },
  }
  for _, type_name in ipairs { "bool", "int2", "int4", "int8", "float4", "float8" } do
    local name, accepted = "parsed_" .. type_name, 0
    t.ok(db:execute(("CREATE TABLE %s (v %s)"):format(name, type_name)))
    for _ = 1, 250 do
      local input = table.concat(several(3, pick, pieces[type_name:match "%a+"]))
      input = modern and input or input:gsub("0x", "0y") -- pgev takes what the latest server does
      local ok, row = db:query_one(("SELECT ?::text::%s::text AS v"):format(type_name), { input })
      local got = copied_alone(db, name, input)
      -- A text that is both too large and malformed may be blamed for either.
      t.equal(ok and got or got:sub(1, 2), ok and row.v or "22", ("%q as %s"):format(input, type_name))
      t.equal(got == "22P02" or got == "22003", not ok)
      accepted = accepted + (ok and 1 or 0)
    end
    t.between(accepted, 10, 200)
  end
end)
