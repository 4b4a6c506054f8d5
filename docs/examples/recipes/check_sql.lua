-- Has the server check each statement of a program against its schema, and runs none of them.
-- Each FILE returns a table of SQL strings or fragments, which may be nested.
-- Run it with: ./run lua --url URL docs/examples/recipes/check_sql.lua FILE...
local pg = require "pgev"

local db <close> = pg.pool()
local checked, faults = 0, {}

local function check(name, item)
  if type(item) == "table" then
    for key, inner in pairs(item) do
      check(name .. "." .. key, inner)
    end
    return
  end
  checked = checked + 1
  local ok, err = db:describe(item)
  if not ok then
    assert(err.code ~= "connection_failed", err)
    faults[#faults + 1] = ("%s: %s%s"):format(name, err.message, err.hint and ". " .. err.hint or "")
  end
end

for _, file in ipairs(arg) do
  check(file:match "([^/]*)%.lua$" or file, assert(dofile(file), file .. " returns nothing"))
end
assert(checked > 0, "usage: check_sql.lua FILE...")

table.sort(faults)
for _, fault in ipairs(faults) do
  print(fault)
end
print(("%d checked, %d wrong"):format(checked, #faults))
os.exit(#faults == 0, true)
