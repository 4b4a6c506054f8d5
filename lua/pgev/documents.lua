-- A JSON string reads as a Lua string, and JSON's null as pg.null, but those are written as JSON text and
-- as SQL's NULL. So this remembers which values of an ORM row were such documents, to write them
-- back as they were.
local core = require "pgev.core"
local values = require "pgev.values"

local documents = {}

local scalars = setmetatable({}, { __mode = "k" }) -- by row: the value that was read, by column
local lists = setmetatable({}, { __mode = "k" }) -- the tables that were read from json[] and jsonb[]

---@param row table
---@param columns table<string, "document"|"list"> those that were decoded from JSON
function documents.note(row, columns)
  for column, shape in pairs(columns) do
    local value = row[column]
    if shape == "list" and type(value) == "table" then
      lists[value] = true
    elseif shape == "document" and (type(value) == "string" or value == core.null) then
      scalars[row] = scalars[row] or {}
      scalars[row][column] = value
    end
  end
end

---Lets a copy of a row, or of a list, be written as its original would.
---@param original table
---@param copy table
---@return table copy
function documents.pass_on(original, copy)
  scalars[copy], lists[copy] = scalars[original], lists[original]
  return copy
end

---What to write for value, which may be what row's column was read as.
---@param row table
---@param column string
---@param value any
---@return any
function documents.as_read(row, column, value)
  if scalars[row] and rawequal(scalars[row][column], value) then
    return values.json(value)
  elseif not lists[value] then
    return value
  end
  local items = values.array {}
  for i, item in next, value do
    items[i] = type(item) == "string" and values.json(item) or item
  end
  return items
end

---Replaces those rows of the list, from first to last, that hold such a document by copies to write.
---@param rows any[]
---@param first integer
---@param last integer
function documents.restore(rows, first, last)
  local has_lists = next(lists) ~= nil
  for i = first, (has_lists or next(scalars)) and last or 0 do
    local row, copy = rows[i], nil
    if scalars[row] or has_lists and type(row) == "table" then
      for column, value in next, row do
        local written = documents.as_read(row, column, value)
        if type(written) == "table" and not rawequal(written, value) then
          copy = copy or {}
          copy[column] = written
        end
      end
    end
    if copy then
      for column, value in next, row do
        copy[column] = copy[column] or value
      end
      rows[i] = copy
    end
  end
end

return documents
