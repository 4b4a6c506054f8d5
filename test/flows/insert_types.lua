-- db:insert stores, and refuses, what one INSERT for each row does: for every type, and at any size.
local pg = require "pgev"
local t = require "support"

-- How many of the columns the largest inserts write.
local WIDTH_AT_MOST_ROWS = tonumber((...)) or 6
local SIZES, DISTINCT_ROWS = { 2, 200, 20000 }, 200
local PATIENT = { timeout_ms = 60000 }

t.sql [[
  CREATE TYPE mood AS ENUM ('calm', 'a, "b"');
  CREATE TYPE spot AS (x int, label text, moods mood[]);
  CREATE DOMAIN short AS varchar(3) CHECK (VALUE <> 'no');
  CREATE DOMAIN pair AS int[] CHECK (cardinality(VALUE) = 2)]]

local TEXTS = { "", "NULL", "Oak, Ash", '{"a\\", b}', "é\n", 5, true, ("x"):rep(70) }
local DOCUMENTS = { { a = { 1, pg.null } }, { 1, 2 }, {}, pg.array {}, pg.json "1", pg.json(pg.null), '{"b": 1}', 5 }

-- Values that each type takes, and under `bad` some that pgev or the server refuses.
local SAMPLES = {
  bool = { true, false, "yes", bad = { 2, "perhaps" } }, bytea = { "\0\255\\", "", bad = { 1 } },
  ['"char"'] = { "a", "", bad = { 1 } }, name = TEXTS, text = TEXTS, varchar = TEXTS, bpchar = TEXTS,
  int2 = { 1, -32768, "7", bad = { 40000, "40000", { 1 } } }, int4 = { 0, 3.0, bad = { 1.5, "x" } },
  int8 = { math.mininteger, bad = { print } }, oid = { 7 }, xid = { 7 }, xid8 = { 7 }, cid = { 7 }, tid = { "(1,2)" },
  float4 = { 0.1, 2, bad = { 1e300 } }, float8 = { 0.1 + 0.2, -math.huge, "1e5" }, money = { 19.99, "7" },
  numeric = { 1.5, pg.number "123456789012345678901234567890.5" }, json = DOCUMENTS, jsonb = DOCUMENTS,
  jsonpath = { "$.a[1]" }, xml = { "<a>b</a>", bad = { "<a" } }, uuid = { "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11" },
  point = { "(1,2)" }, line = { "{1,2,3}" }, lseg = { "(1,1),(0,0)" }, box = { "(1,1),(0,0)" }, circle = { "0,0,1" },
  path = { "[(1,1),(0,0)]" }, polygon = { "(1,1),(0,0),(0,1)" }, inet = { "10.0.0.1", "::1" }, cidr = { "10.0/16" },
  macaddr = { "08:00:2b:01:02:03" }, macaddr8 = { "08:00:2b:01:02:03:04:05" }, varbit = { "", "101" },
  date = { "2030-02-03", bad = { 1, "2030-02-30" } }, time = { "04:05:06" }, timetz = { "04:05:06+02" },
  timestamp = { "2030-01-01 10:00" }, timestamptz = { "2030-01-01 10:00+05", 1798761101.5 },
  interval = { 90.5, "1 day" }, pg_lsn = { "1/2" }, tsvector = { "a:1 b" }, tsquery = { "a & b" },
  int2vector = { "1 2" }, oidvector = { "1 2" }, aclitem = { "pgev=r/pgev" }, refcursor = { "a" },
  pg_snapshot = { "10:20:" }, txid_snapshot = { "10:20:" }, regclass = { "pg_class", 1259, bad = { "nothing" } },
  regcollation = { '"C"' }, regconfig = { "simple" }, regdictionary = { "simple" }, regnamespace = { "public" },
  regoper = { "||/" }, regoperator = { "+(int,int)" }, regproc = { "now" }, regprocedure = { "abs(int)" },
  regrole = { "pgev" }, regtype = { "int4" },
  int4range = { "[1,5)", "empty" }, int8range = { "[1,)" }, numrange = { "(1.5,2]" }, daterange = { "[2030-01-01,)" },
  tsrange = { "[2030-01-01,)" }, tstzrange = { "[2030-01-01,)" }, int4multirange = { "{[1,2),[4,5)}" },
  int8multirange = { "{}" }, nummultirange = { "{(1.5,2]}" }, datemultirange = { "{[2030-01-01,)}" },
  tsmultirange = { "{[2030-01-01,)}" }, tstzmultirange = { "{[2030-01-01,)}" },
  bit = { "1", bad = { "10" } }, ["bit(4)"] = { "1010", bad = { "10" } }, ["numeric(4,1)"] = { 1.25, bad = { 1000 } },
  ["char(3)"] = { "ab", "abc  ", bad = { "abcd" } }, ["interval day"] = { "1", "36 hours" },
  ["timestamptz(0)"] = { 1798761101.5 }, mood = { "calm", 'a, "b"', bad = { "wild" } },
  spot = { { x = 1, label = 'a,"b', moods = { "calm" } }, "(2,c,)", {}, bad = { { y = 1 } } },
  short = { "abc", bad = { "abcd", "no" } }, pair = { { 1, 2 }, "{3,4}", bad = { { 1 } } },
}

local function pick(choices)
  return choices[math.random(#choices)]
end

local TYPES = {}
for name in pairs(SAMPLES) do
  TYPES[#TYPES + 1] = name
end
table.sort(TYPES)

local COLUMNS, definitions = {}, {}
for i, name in ipairs(TYPES) do
  for _, is_array in ipairs { false, true } do
    local column = { name = (is_array and "a" or "v") .. i, samples = SAMPLES[name], is_array = is_array }
    COLUMNS[#COLUMNS + 1] = column
    definitions[#COLUMNS] = ("%s %s%s"):format(column.name, name, is_array and "[]" or "")
  end
end
t.sql(("CREATE UNLOGGED TABLE kinds (n int, %s)"):format(table.concat(definitions, ", ")))

local function random_value(column)
  if math.random(6) == 1 then
    return pg.null
  elseif not column.is_array then
    return pick(column.samples)
  end
  local items = pg.array {}
  for i = 1, math.random(0, 3) do
    items[i] = math.random(6) == 1 and pg.null or pick(column.samples)
  end
  return items
end

local function some_columns(count)
  local left = table.move(COLUMNS, 1, #COLUMNS, 1, {})
  while #left > count do
    table.remove(left, math.random(#left))
  end
  return left
end

local function names_of(columns)
  local names = {}
  for i, column in ipairs(columns) do
    names[i] = column.name
  end
  return names
end

local function insert_one(db, names, row, tail)
  local sql = ("INSERT INTO kinds (%s) VALUES (:%s)"):format(table.concat(names, ", "), table.concat(names, ", :"))
  return db:query_one(sql .. (tail or ""), row, PATIENT)
end

-- Each hook shows in what is stored or read, and would spoil a value that pgev had made for itself.
local function wrapped(text)
  return "<" .. tostring(text) .. ">"
end
local HOOKS = {
  encode = {
    text = wrapped, int4 = function(n) return n == 0 and "42" or ("%s"):format(math.tointeger(n) or n) end,
    ["text[]"] = function(list) return "{" .. #list .. ",words}" end, ["int8[]"] = function() return "{8}" end,
    regclass = function(name) return name == "nothing" and name or "pg_type" end,
  },
  decode = { text = wrapped, name = wrapped, bool = wrapped, int8 = "text", jsonb = "text", spot = "table" },
}

t.test("the samples cover each built-in type that takes input", function(db)
  for _, row in ipairs(t.ok(db:query [[
    SELECT typname FROM pg_type WHERE typnamespace = 'pg_catalog'::regnamespace AND typtype IN ('b', 'r', 'm')
      AND typarray <> 0 AND typname NOT IN ('gtsvector', 'char')]])) do
    assert(SAMPLES[row.typname], row.typname)
  end
end)

local function stored(names)
  return t.sql(("SELECT string_agg(md5(ROW(%s)::text), '' ORDER BY n) FROM kinds"):format(table.concat(names, ", ")))
end

local function check_values(db, size)
  local columns = some_columns(size > DISTINCT_ROWS and WIDTH_AT_MOST_ROWS or #COLUMNS)
  local names, rows, returned = names_of(columns), {}, {}
  local written = { "n", table.unpack(names) }
  t.sql "TRUNCATE kinds"
  for n = 1, size do
    local original = rows[n - DISTINCT_ROWS]
    rows[n] = { n = n }
    for _, column in ipairs(columns) do
      if original then
        rows[n][column.name] = original[column.name]
      else
        rows[n][column.name] = random_value(column)
      end
    end
    returned[n] = not original and t.ok(insert_one(db, written, rows[n], " RETURNING " .. table.concat(names, ", ")))
      or returned[n - DISTINCT_ROWS]
  end
  local expected = stored(names):rep(math.max(1, size // DISTINCT_ROWS))
  t.sql "TRUNCATE kinds"
  local outcome = t.ok(db:insert("kinds", rows, { returning = names, timeout_ms = PATIENT.timeout_ms }))
  assert(stored(names) == expected, "other values were stored")
  t.equal(outcome.affected, size)
  for n = 1, size, 1 + size // 500 do
    t.equal(outcome.rows[n], returned[n])
  end
end

local function check_errors(db, size)
  t.sql "TRUNCATE kinds"
  local faulty = {}
  for _, column in ipairs(COLUMNS) do
    faulty[#faulty + 1] = column.samples.bad and column or nil
  end
  local refused = 0
  for turn = 1, size > DISTINCT_ROWS and WIDTH_AT_MOST_ROWS or #faulty do
    local column = size > DISTINCT_ROWS and pick(faulty) or faulty[turn]
    local bad, rows, place = pick(column.samples.bad), {}, math.random(size)
    for n = 1, size do
      rows[n] = { [column.name] = n ~= place and pg.null or column.is_array and { bad } or bad }
    end
    local ok, expected = insert_one(db, { column.name }, rows[place]) -- a hook may have made it valid
    local inserted, err = db:insert("kinds", rows, PATIENT)
    t.equal(inserted, ok, column.name)
    if ok then
      t.sql "TRUNCATE kinds"
    else
      local message = expected.message:gsub("^parameter :(%w+)", "row " .. place .. ', column "%1"')
      t.equal({ err.code, err.sqlstate, err.message, err.maybe_applied, err.index },
        { expected.code, expected.sqlstate, message, false, not err.sqlstate and place or nil })
      refused = refused + 1
    end
  end
  assert(refused > 0)
  t.equal(t.sql "SELECT count(*) FROM kinds", "0")
end

for _, config in ipairs { {}, HOOKS } do
  for _, size in ipairs(SIZES) do
    local setting = ("%d rows, %s encode and decode"):format(size, config.encode and "with" or "without")
    t.test("random values are stored and returned as by one INSERT each: " .. setting, function()
      check_values(t.pool { encode = config.encode, decode = config.decode }, size)
    end)
    t.test("a bad value is refused as by one INSERT each: " .. setting, function()
      check_errors(t.pool { encode = config.encode, decode = config.decode }, size)
    end)
  end
end
