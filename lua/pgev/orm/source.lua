-- Checks a schema's definitions, and resolves them into sources: tables, keys and relations.
local pg = require "pgev"
local row = require "pgev.orm.row"
local sql = require "pgev.orm.sql"
local tables = require "pgev.orm.tables"
local values = require "pgev.values"

---@class pgev.orm.Definition
---@field table? string by default the definition's own name
---@field schema? string without it, a dot in the table's name ends the schema's
---@field primary_key? string|string[]
---@field has_many? table<string, pgev.orm.RelationDefinition>
---@field belongs_to? table<string, pgev.orm.RelationDefinition>

---@class pgev.orm.RelationDefinition
---@field table string the other side's name in the schema
---@field key string|string[] the foreign key
---@field references? string|string[] what it refers to; by default the primary key
---@field order_by? pgev.orm.Order of a has_many; by default the children's primary key

---@class pgev.orm.Source
---@field name string
---@field path pgev.TableName
---@field table string as SQL
---@field key? string[]
---@field key_list? string as SQL
---@field key_test? string as SQL, with a placeholder for each column
---@field relations table<string, pgev.orm.Relation>
---@field row_methods table<string, function> those whose names no column has taken

---@class pgev.orm.Relation
---@field many boolean
---@field target pgev.orm.Source
---@field own string[] columns of the source that has the relation
---@field theirs string[] the target's columns that equal them
---@field order? string|pgev.Fragment as SQL

local source = {}

local DEFINITION = { table = 1, schema = 1, primary_key = 1, has_many = 1, belongs_to = 1 }
local RELATIONS = {
  has_many = { table = 1, key = 1, references = 1, order_by = 1 },
  belongs_to = { table = 1, key = 1, references = 1 },
}

local function table_path(schema, name)
  if schema == nil and type(name) == "string" and name:find(".", 1, true) then
    schema, name = name:match("^(.-)%.(.*)$")
  end
  return schema ~= nil and { schema, name } or name
end

local function new_source(name, definition)
  tables.check_map(definition, "the definition of " .. name, DEFINITION)
  local key = definition.primary_key
  key = key and sql.columns(key, "the primary_key of " .. name)
  local path = table_path(definition.schema, definition.table or name)
  return {
    name = name,
    path = path,
    table = values.table_name(path),
    key = key,
    key_list = key and sql.names(key),
    key_test = key and sql.names(key, " = ?", " AND "),
    relations = {},
    row_methods = tables.copy(row.methods),
  }
end

local function new_relation(sources, owner, many, definition, what)
  local target = sources[definition.table]
    or pg.misuse(("the schema has no table '%s', for %s"):format(definition.table, what))
  local key = sql.columns(definition.key, "the key of " .. what)
  local referenced = definition.references or (many and owner or target).key
  if not referenced then
    pg.misuse(what .. " needs `references`, or a primary_key to refer to")
  end
  referenced = sql.columns(referenced, "the references of " .. what)
  if #key ~= #referenced then
    pg.misuse(("the key of %s has %d columns, but refers to %d"):format(what, #key, #referenced))
  end
  return {
    many = many,
    target = target,
    own = many and referenced or key,
    theirs = many and key or referenced,
    order = many and (sql.order(definition.order_by or {}) or target.key_list) or nil,
  }
end

local function add_relations(sources, owner, kind, definitions)
  for _, name in ipairs(tables.keys(definitions, ("the %s of %s"):format(kind, owner.name))) do
    local what = ("the relation %s.%s"):format(owner.name, name)
    if owner.relations[name] or row.methods[name] then
      pg.misuse(what .. " has the name of another relation or of a row method; rename it")
    end
    local definition = tables.check_map(definitions[name], what, RELATIONS[kind])
    owner.relations[name] = new_relation(sources, owner, kind == "has_many", definition, what)
  end
end

---@param definitions table<string, pgev.orm.Definition>
---@return table<string, pgev.orm.Source>
function source.define(definitions)
  local sources = {}
  for name, definition in pairs(definitions) do
    sources[name] = new_source(name, definition)
  end
  for name, definition in pairs(definitions) do
    for kind in pairs(RELATIONS) do
      add_relations(sources, sources[name], kind, definition[kind] or {})
    end
  end
  return sources
end

return source
