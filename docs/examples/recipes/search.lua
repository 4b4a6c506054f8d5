-- An admin's search of the players. Every filter is optional, and may come straight from a form.
local pg = require "pgev"

local PAGE_SIZE = 50
-- A client picks an order by name, and never writes one.
local ORDERS = { name = pg.sql "nickname", richest = pg.sql "gold DESC", level = pg.sql "level DESC" }
local FILTERS = {
  { "name", "strpos(lower(nickname), lower(?)) > 0" }, -- under LIKE, a % or _ would be a wildcard
  { "min_level", "level >= ?" },
  { "max_gold", "gold <= ?" },
  { "owns", "EXISTS (SELECT FROM items WHERE items.uid = players.uid AND items.name = ?)" },
}

return function(db, form)
  local where = { pg.sql "TRUE" }
  for _, filter in ipairs(FILTERS) do
    local value = form[filter[1]]
    if value ~= nil and value ~= "" then
      where[#where + 1] = pg.sql(filter[2], { value })
    end
  end
  local page = math.max(math.tointeger(tonumber(form.page)) or 1, 1)
  return db:query("SELECT uid, nickname, gold, level FROM players WHERE ? ORDER BY ?, uid LIMIT ? OFFSET ?",
    { pg.join(where, " AND "), ORDERS[form.order] or ORDERS.name, PAGE_SIZE, (page - 1) * PAGE_SIZE })
end
