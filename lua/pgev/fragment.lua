-- Fragments: pieces of SQL with their own parameters. src/lua/splice.c joins them.
local core = require "pgev.core"
local errors = require "pgev.errors"

---`tostring` gives its SQL, with no values.
---@class pgev.Fragment: userdata

local fragment = {
  ---A piece of SQL, with a copy of its parameters. Given as a parameter, it is spliced in.
  ---@type fun(text: string, params: table?): pgev.Fragment
  sql = core.sql,
}

---Joins fragments. Any other item is a bound value.
---@param list any[]
---@param separator string|pgev.Fragment|nil SQL; by default ", ".
---@return pgev.Fragment
function fragment.join(list, separator)
  errors.check_list(list, "pg.join's first argument")
  if #list == 0 then
    core.misuse 'pg.join was given an empty list: start it with an item such as pg.sql("TRUE"), or leave the clause out'
  end
  separator = separator or ", "
  -- Such a separator cannot change how the placeholders around it are read.
  if type(separator) == "string" and separator:find "^[%a%s,()|+]+$" then
    return core.sql(("?"):rep(#list, separator), list)
  end
  separator = core.sql(separator)
  local items = { list[1] }
  for i = 2, #list do
    items[2 * i - 2], items[2 * i - 1] = separator, list[i]
  end
  return core.sql(("? "):rep(#items - 1) .. "?", items)
end

return fragment
