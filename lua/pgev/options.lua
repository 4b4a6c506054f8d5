-- Checks options and passes them on, by the one list in src/lua/options.c.
local core = require "pgev.core"

---No value has this type, so an editor warns of any key that a class of options does not list.
---@class pgev.NoSuchOption
---@field private no_such_option true

---@alias pgev.OptionTaker "call"|"transaction"|"savepoint"|"cursor"|"copy"|"insert"|"result set"
---|"connection"

local options = {
  ---Raises unless taker takes them all. Gives a copy, which is empty for nil.
  ---@type fun(given: table?, taker: pgev.OptionTaker): table
  check = core.check_options,
  ---@type table<pgev.OptionTaker, table<string, true>>
  names = core.option_names,
}

---Copies those that taker takes.
---@param given table
---@param taker pgev.OptionTaker
---@return table
function options.pick(given, taker)
  local picked = {}
  for name in pairs(options.names[taker]) do
    picked[name] = given[name]
  end
  return picked
end

---Lays one table of settings over another. Either may be nil.
---@param under pgev.Settings?
---@param over pgev.Settings?
---@return pgev.Settings?
function options.merge_settings(under, over)
  if not (under and over) then
    return under or over
  end
  local merged = {}
  for _, layer in ipairs { under, over } do
    for name, value in pairs(layer) do
      merged[name:lower()] = value
    end
  end
  return merged
end

return options
