-- What a number or a boolean means for each built-in type: as a scalar, as an array's element and as a
-- COPY field. It is what the server makes of the SQL beside it, or it is refused.
local pg = require "pgev"
local t = require "support"

t.sql "CREATE EXTENSION citext; CREATE EXTENSION hstore; CREATE EXTENSION cube"

local VALUES = {
  { 0, "0" }, { 1, "1" }, { -7, "-7" }, { 1259, "1259" }, { 20310203, "20310203" }, { 1798761101, "1798761101" },
  { 1 << 40, "1099511627776" }, { 3.0, "3.0" }, { 1.5, "1.5" }, { -0.25, "-0.25" }, { pg.number "12", "12" },
  { true, "true" }, { false, "false" },
}

local function cast(literal, name)
  return ("(%s)::%s"):format(literal, name)
end

-- Each kind gives the SQL that a value stands for, or nil if it is refused.
local function numbers(meaning)
  return function(literal, name)
    return tonumber(literal) and meaning(literal, name)
  end
end

local function integers(least, most)
  return numbers(function(literal, name)
    local integer = math.tointeger(tonumber(literal))
    return integer and integer >= least and integer <= most and cast("'" .. integer .. "'", name) or nil
  end)
end

local function spelled(literal, name)
  return cast(cast(literal, "text"), name)
end

local function truth(literal, name)
  return not tonumber(literal) and literal or integers(0, 1)(literal, name)
end

local function document(literal, name)
  return cast("to_json(" .. literal .. ")", name)
end

local KINDS = {
  [spelled] = "text varchar bpchar name citext",
  [truth] = "bool",
  [document] = "json jsonb",
  [integers(-1 << 15, (1 << 15) - 1)] = "int2",
  [integers(-1 << 31, (1 << 31) - 1)] = "int4",
  [integers(math.mininteger, math.maxinteger)] = "int8",
  [integers(0, math.maxinteger)] = "xid8",
  [integers(0, (1 << 32) - 1)] = "oid xid cid regclass regcollation regconfig regdictionary regnamespace regoper "
    .. "regoperator regproc regprocedure regrole regtype",
  [numbers(cast)] = "float4 float8 numeric money",
  [numbers(function(literal) return ("to_timestamp(%s)"):format(literal) end)] = "timestamptz",
  [numbers(function(literal) return ("make_interval(secs => %s)"):format(literal) end)] = "interval",
}

local meaning_for = {}
for meaning, names in pairs(KINDS) do
  for name in names:gmatch "%S+" do
    meaning_for[name] = meaning
  end
end

local TYPES = {}
for name in t.sql [[
  SELECT typname FROM pg_type WHERE typarray <> 0 AND typtype IN ('b', 'r', 'm')
  AND typnamespace IN ('pg_catalog'::regnamespace, 'public'::regnamespace) ORDER BY 1]]:gmatch "%S+" do
  TYPES[#TYPES + 1] = name
end

local function ways_to_store(db, name, value)
  local quoted = pg.ident(name)
  return {
    scalar = function() return db:execute("INSERT INTO stored VALUES (?::" .. quoted .. ")", { value }) end,
    element = function() return db:execute("INSERT INTO stored VALUES ((?::" .. quoted .. "[])[1])", { { value } }) end,
    field = function() return db:copy_rows("stored", { "v" }, { { value } }) end,
  }
end

local function check(db, name, value, literal)
  local meaning = meaning_for[name] and meaning_for[name](literal, pg.ident(name))
  for way, store in pairs(ways_to_store(db, name, value)) do
    local what = ("%s for %s, as a %s"):format(literal, name, way)
    local ok, err = store()
    t.equal(ok or err.code, meaning and true or "invalid_parameter", what)
    if ok then
      local sql = ("DELETE FROM stored RETURNING v::text AS got, (%s)::text AS want"):format(meaning)
      local row = t.ok(db:query_one(sql))
      t.equal(row.got, row.want, what)
    end
  end
end

t.test("a number or a boolean means the same thing for every type, or is refused", function(db)
  t.between(#TYPES, 70, 200)
  for _, name in ipairs(TYPES) do
    t.ok(db:script(("DROP TABLE IF EXISTS stored; CREATE TABLE stored (v %s)"):format(pg.ident(name))))
    for _, pair in ipairs(VALUES) do
      check(db, name, pair[1], pair[2])
    end
  end
end)

t.each_mode("a refusal says what to write, and that works", function(db)
  for name, fix in pairs {
    date = "to_timestamp(?)::date",
    timestamp = "to_timestamp(?) AT TIME ZONE 'UTC'",
    time = "time '00:00' + ?",
    ["bit(8)"] = "?::int::bit(8)",
    ['"char"'] = "chr(?)",
  } do
    t.contains(t.fails("invalid_parameter", db:query("SELECT ?::" .. name, { 65 })).message, fix)
    t.ok(db:query(("SELECT (%s)::%s"):format(fix, name), { 65 }))
  end
end)

t.test("seconds are seconds in a COPY to an interval of days", function(db)
  t.ok(db:execute "CREATE TABLE waits (v interval day to hour)")
  t.ok(db:copy_rows("waits", { "v" }, { { 7200 } }))
  t.equal(t.ok(db:query "TABLE waits"), { { v = "02:00:00" } })
end)

t.test("where lc_monetary has a decimal comma, a fraction of money is right or refused", function()
  t.shell.run(("localedef -i de_DE -f UTF-8 %s/de_DE.UTF-8 && chmod -R a+rX %s"):format(t.tmp, t.tmp))
  t.setenv("LOCPATH", t.tmp)
  local db = t.pool { url = t.new_server().url, settings = { lc_monetary = "de_DE.UTF-8" } }
  t.ok(db:execute "CREATE TABLE prices (v money)")
  t.ok(db:execute("INSERT INTO prices VALUES (?)", { 1.5 }))
  t.ok(db:copy_rows("prices", { "v" }, { { 2.0 } }))
  t.contains(t.fails("invalid_parameter", db:copy_rows("prices", { "v" }, { { 1.5 } })).message, "as text")
  t.equal(t.ok(db:query_one "SELECT sum(v)::numeric AS v FROM prices"), { v = 3.5 })
end)
