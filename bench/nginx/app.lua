-- The handlers that are measured, the same for both drivers: connect, read, keepalive.
local app = {}

local SELECT = "SELECT id, nickname, gold, level FROM players WHERE id = "
local WITH_PARAMETER, WITH_CAST = SELECT .. "$1", SELECT .. "$1::int"
local CONFIG = { port = os.getenv "PGPORT", database = "pgev", user = "pgev" }
local PGMOON_CONFIG = { port = CONFIG.port, database = "pgev", user = "pgev", pool_size = 64 }

local forms = {
  parameters = function(pg, id) return pg:query(WITH_PARAMETER, id) end,
  -- pgmoon sends a number as numeric, so without the cast it would not use the index.
  cast = function(pg, id) return pg:query(WITH_CAST, id) end,
  literals = function(pg, id) return pg:query(SELECT .. pg:escape_literal(id)) end,
  prepared = function(pg, id) return pg:query("EXECUTE by_id(" .. id .. ")") end,
}

function app.handler(driver, form, reads, in_transaction)
  local new, config, read = require(driver).new, driver == "pgmoon" and PGMOON_CONFIG or CONFIG, forms[form]
  return function()
    local pg, rows = new(config), nil
    assert(pg:connect())
    if driver == "pgmoon" and pg.sock:getreusedtimes() == 0 then
      assert(pg:query("PREPARE by_id AS " .. WITH_PARAMETER))
    end
    assert(not in_transaction or pg:query "BEGIN")
    for _ = 1, reads do
      local id = math.random(100000)
      rows = assert(read(pg, id))
      assert(#rows == 1 and rows[1].id == id and rows[1].gold == id * 7919 % 1000003)
    end
    assert(not in_transaction or pg:query "COMMIT")
    pg:keepalive()
    ngx.header.content_length = #rows[1].nickname
    ngx.print(rows[1].nickname)
  end
end

return app
