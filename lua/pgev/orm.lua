-- Result sets and rows, over the driver's public calls.
local pg = require "pgev"
local Link = require "pgev.orm.link"
local resultset = require "pgev.orm.resultset"
local row = require "pgev.orm.row"
local source = require "pgev.orm.source"
local tables = require "pgev.orm.tables"

local orm = {}

---The methods of rows as functions, for a table in which a column has taken a method's name.
orm.Row = row.methods

---@class pgev.orm.Schema
---@field package resultsets table<string, pgev.orm.ResultSet>
local Schema = { __name = "pgev.orm.schema" }
Schema.__index = Schema

---Gives all of a table's rows as a result set.
---@param name string
---@return pgev.orm.ResultSet
function Schema:resultset(name)
  return self.resultsets[name] or pg.misuse(("the schema has no table '%s'"):format(name))
end

---Checks the definitions. Nothing is sent to the server.
---@param db pgev.Pool
---@param definitions table<string, pgev.orm.Definition>
---@return pgev.orm.Schema
function orm.schema(db, definitions)
  local link = Link.new(db)
  local resultsets = {}
  for name, defined in pairs(source.define(tables.check_map(definitions, "the schema"))) do
    resultsets[name] = resultset.new(defined, link)
  end
  return setmetatable({ resultsets = resultsets }, Schema)
end

return orm
