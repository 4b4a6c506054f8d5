-- Seeded random SQL. The server's Describe must count the placeholders as the scanner did.
local t = require "support"

local random = math.random

local function pick(choices)
  return choices[random(#choices)]
end

local function noise(...)
  local pieces, chosen = { "?", "??", ":p1", "$1", " ", "é", "--", ";", "(", ... }, {}
  for i = 1, random(0, 5) do
    chosen[i] = pick(pieces)
  end
  return table.concat(chosen)
end

local function gap()
  return pick {
    "",
    " ",
    "--" .. noise("'", '"', "/*", "$$") .. pick { "\n", "\r" },
    "/* " .. noise("'", '"', "$$", "\n", "/* ? */ ") .. " */",
  }
end

local function constant()
  return pick {
    "'" .. noise("''", '"', "\\", "/*", "$$") .. "'",
    "E'" .. noise("''", "\\'", "\\\\") .. "' -- '\n'" .. noise("\\'") .. "'",
    "U&'" .. noise("''", "\\0041") .. "'",
    "$$" .. noise("'", '"', "/*", "$a$ ") .. "$$",
    "$a$" .. noise("'", "$$ ", "$A$ ") .. "$a$",
    '(SELECT 1 AS "q' .. noise('""', "'", "\\") .. '")',
    "(SELECT 1 AS a$b$1)",
    "(SELECT (ARRAY[1])[n:n] FROM (SELECT 1 n) s)",
    "'{}'::jsonb ?? 'k'",
  }
end

-- Gives SQL whose column `sum` adds up its placeholders, and their number.
local function statement(placeholder)
  local columns, terms = {}, { "0" }
  for i = 1, random(0, 5) do
    terms[i + 1] = gap() .. placeholder(i) .. gap() .. pick { "", "::int" }
  end
  for i = 1, random(4) do
    columns[i] = ("%s%s%s AS c%d"):format(gap(), constant(), gap(), i)
  end
  table.insert(columns, random(#columns), table.concat(terms, " +") .. " AS sum")
  return "SELECT " .. table.concat(columns, ","), #terms - 1
end

t.test("the server describes as many parameters as the scanner found", function()
  local db = t.pool { pool_size = 1, statement_cache_size = 4 }
  local described = ", (SELECT max(cardinality(parameter_types)) FROM pg_prepared_statements "
    .. "WHERE statement LIKE '%%round %d.%%') AS described"
  for round = 1, 300 do
    local sql, count = statement(function()
      return "?"
    end)
    local values = table.move({ 1, 2, 4, 8, 16 }, 1, count, 1, {})
    local row
    sql = sql .. described:format(round)
    t.eventually(function() -- it is prepared once its names have been read
      for _ = 1, 4 do
        row = t.ok(db:query_one(sql, values))
      end
      return row.described
    end)
    t.equal({ row.described, row.sum }, { count, (1 << count) - 1 }, sql)
    values[count + 1] = 0
    t.fails("invalid_parameter", db:query(sql, values))
  end
end)

t.each_mode("each name in random SQL gets its own value", function(db)
  for _ = 1, 150 do
    local sql, count = statement(function(i)
      return ":p" .. i
    end)
    local row = t.ok(db:query_one(sql, { p1 = 1, p2 = 2, p3 = 4, p4 = 8, p5 = 16 }))
    t.equal(row.sum, (1 << count) - 1, sql)
  end
end)
