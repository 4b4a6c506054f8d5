-- One use of each feature, for the suites that break things at every step. An errand gives true only if
-- all went right, and raises on a wrong result. One that writes puts `id` into the table debits.
local pg = require "pgev"

local INSERT = "INSERT INTO debits VALUES (?)"
local fresh = 0

-- Passes on a failure; after a success, check must hold for the result.
local function expect(check, ok, value)
  if not ok then
    return false, value
  end
  return check(value) or error "a wrong result"
end

local function is_one(row)
  return row.v == 1
end

return {
  { name = "a query", run = function(db)
    return expect(function(rows)
      return #rows == 2 and rows[2].list[2] == "b" and rows[2].doc.key[1] == 1.5 and rows[2].bytes == "\0"
    end, db:query("SELECT :list::text[] list, :doc::jsonb doc, :bytes::bytea bytes FROM generate_series(1, 2)",
      { list = { "a", "b" }, doc = { key = { 1.5 } }, bytes = "\0" }))
  end },
  { name = "a new statement", run = function(db)
    fresh = fresh + 1
    db:flush_statements()
    return expect(function(row)
      return row.v[1] == "calm"
    end, db:query_one(("SELECT ?::mood[] v, %d"):format(fresh), { { "calm" } }))
  end },
  { name = "a server error", run = function(db)
    local ok, err = db:query "SELECT 1 / 0"
    assert(not ok, "a wrong result")
    return err.sqlstate == "22012", err
  end },
  { name = "a timeout", run = function(db)
    local ok, err = db:query("SELECT pg_sleep(100)", nil, { timeout_ms = 10 })
    assert(not ok, "a wrong result")
    return err.code == "timeout", err
  end },
  { name = "fragments", run = function(db)
    local sum = pg.join({ pg.sql(":n::int", { n = 3 }), pg.sql("cardinality(?::text[])", { { "a", "b" } }) }, " - ")
    return expect(is_one, db:query_one("SELECT ? AS v", { sum }))
  end },
  { name = "an insert", writes = true, run = function(db, id)
    return db:insert("debits", { { id = id } })
  end },
  { name = "a script with rows", writes = true, run = function(db, id)
    return db:script(("\\restrict key\nCOPY debits FROM stdin;\n%d\n\\.\n"):format(id))
  end },
  { name = "an insert of columns", run = function(db)
    local rows = {}
    for i = 1, 100 do
      rows[i] = { n = i, words = { "a" } }
    end
    return expect(function(affected)
      return affected == 100
    end, db:connection(function(conn)
      local ok, result = conn:execute "CREATE TEMP TABLE scratch (n int, words text[])"
      if ok then
        ok, result = conn:insert("scratch", rows)
      end
      if not ok then
        return false, result
      end
      return result.affected
    end))
  end },
  { name = "a write", writes = true, run = function(db, id)
    return db:execute(INSERT, { id })
  end },
  { name = "a batch", writes = true, run = function(db, id)
    return db:batch { { "SELECT 1" }, { INSERT, { id } } }
  end },
  { name = "a script", writes = true, run = function(db, id)
    return db:script(("SELECT 1; INSERT INTO debits VALUES (%d)"):format(id))
  end },
  { name = "a transaction", writes = true, run = function(db, id)
    return db:transaction(function(tx)
      return tx:transaction(function(inner)
        return inner:execute(INSERT, { id })
      end)
    end)
  end },
  { name = "a connection", run = function(db)
    return db:connection(function(conn)
      return conn:execute "SET work_mem = '77MB'"
    end)
  end },
  { name = "a cursor", run = function(db)
    local ok, cursor <close> = db:cursor "SELECT generate_series(1, 3) v"
    if not ok then
      return false, cursor
    end
    return expect(function(rows)
      return #rows == 2 and is_one(rows[1])
    end, cursor:fetch(2))
  end },
  { name = "COPY in", writes = true, run = function(db, id)
    return db:copy_rows("debits", { "id" }, { { id } })
  end },
  { name = "COPY out", run = function(db)
    local text = ""
    return expect(function()
      return text == "1\n2\n"
    end, db:copy_to("COPY (VALUES (1), (2)) TO STDOUT", function(chunk)
      text = text .. chunk
    end))
  end },
  { name = "futures", run = function(db)
    return expect(function(rows)
      return is_one(rows[1]) and is_one(rows[2])
    end, pg.all { db:query_one_async "SELECT 1 v", db:query_one_async "SELECT 1 v" }:await())
  end },
  { name = "a subscription", run = function(db)
    local ok, sub <close> = db:listen "news"
    if not ok then
      return false, sub
    end
    local sent, err = db:notify("news", "hello")
    if not sent then
      return false, err
    end
    return expect(function(payload)
      return payload == "hello"
    end, sub:wait(1000))
  end },
  { name = "a change stream", run = function(db)
    local got, ended
    local ok, stream <close> = db:changes({
      publication = "news",
      on_gap = function() ended = pg.error("gap", "a gap") end,
      on_end = function(err) ended = err end,
    }, function(change)
      got = change.row
    end)
    if not ok then
      return false, stream
    end
    local written, err = db:execute "INSERT INTO news VALUES (1, 'calm')"
    for _ = 1, written and 2000 or 0 do
      if got or ended then
        break
      end
      pg.sleep(1)
    end
    return expect(is_one, got ~= nil, got or err or ended or pg.error("timeout", "no change came"))
  end },
}
