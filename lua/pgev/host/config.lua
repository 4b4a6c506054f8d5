-- app.yaml, checked and with its variables expanded. A pool's own keys are checked by the driver.
local core = require "pgev.host.core"
local pg = require "pgev"
local spelling = require "pgev.host.spelling"
local yaml = require "pgev.host.yaml"

local PACKAGE = "database.postgresql"
local MAX_INSTANCES, MAX_DEPTH = 10000, 32
local SWITCHES = { async = true, group_commit = true, pipeline = true, pooler = true }
local MAY_BE_EMPTY = { password = true, settings = true, decode = true }

local M = {}

---@param path string
---@param key string
---@param problem string
function M.refuse(path, key, problem)
  error(("%s: %s: %s"):format(path, key, problem), 0)
end

-- A node is a value with the key that leads to it, so that any refusal can name it.

local Node = {}
Node.__index = Node

function Node:refuse(problem, ...)
  M.refuse(self.path, self.key == "" and "the top level" or self.key, problem:format(...))
end

function Node:is_list()
  return type(self.value) == "table" and self.value[1] ~= nil
end

function Node:child(name, key)
  local value = (self.value or {})[name]
  if value == yaml.null then
    value = nil
  end
  return setmetatable({ path = self.path, slips = self.slips, key = key, value = value }, Node)
end

function Node:check_map()
  if self.value ~= nil and (type(self.value) ~= "table" or self:is_list()) then
    self:refuse("must be a map of `key: value`, not %s", self:is_list() and "a list" or "a single value")
  end
end

function Node:key_of(name)
  return self.key == "" and name or ("%s.%s"):format(self.key, name)
end

-- Unknown keys are ignored, since Shield's files have many. One like a missing key is probably a slip.
function Node:note_slips(missing)
  for name in pairs(self.value or {}) do
    local key = type(name) == "string" and spelling.looks_like(name, missing) and self:key_of(name)
    if key and not self.slips[key] then
      self.slips[key] = true
      core.log("warn", ("%s: %s: this key is ignored; did you mean '%s'?"):format(self.path, key, missing))
    end
  end
end

function Node:get(name)
  self:check_map()
  if (self.value or {})[name] == nil then
    self:note_slips(name)
  end
  return self:child(name, self:key_of(name))
end

function Node:names()
  self:check_map()
  local names = {}
  for name in pairs(self.value or {}) do
    names[#names + 1] = type(name) == "string" and name or self:refuse("has a key that is not text")
  end
  table.sort(names)
  return names
end

function Node:items()
  if self.value ~= nil and (type(self.value) ~= "table" or next(self.value) and not self:is_list()) then
    self:refuse("must be a list, with `- ` before each entry")
  end
  local items = {}
  for index in ipairs(self.value or {}) do
    items[index] = self:child(index, ("%s[%d]"):format(self.key, index))
  end
  return items
end

function Node:variable(reference)
  local name, colon, default = reference:match("^{([%a_][%w_]*)(:?)(.*)}$")
  if not name or colon == "" and default ~= "" then
    self:refuse("write a variable as ${NAME} or ${NAME:default}, and a literal ${ as $${")
  elseif default:find("^%-") and not tonumber(default) then
    self:refuse("write a default as ${%s:default}, with no dash", name)
  end
  return os.getenv(name)
    or colon ~= "" and self:expand(default)
    or self:refuse("the environment variable %s is not set, and has no default", name)
end

function Node:expand(text)
  local parts, at = {}, 1
  while true do
    local from, to, dollars = text:find("(%$?%$){", at)
    if not from then
      return table.concat(parts) .. text:sub(at)
    end
    local reference = dollars == "$" and (text:match("^%b{}", to) or "")
    parts[#parts + 1] = text:sub(at, from - 1) .. (reference and self:variable(reference) or "${")
    at = to + (reference and #reference or 1)
  end
end

function Node:text(default)
  if self.value == nil then
    return default or self:refuse("is required")
  elseif type(self.value) == "table" then
    self:refuse("must be a single value, not a %s", self:is_list() and "list" or "map")
  end
  return self:expand(tostring(self.value))
end

function Node:name()
  local name = self:text()
  if name == "" or name:find("%c") or not utf8.len(name) then
    self:refuse("must be a name: not empty, on one line, in UTF-8")
  end
  return name
end

function Node:boolean(default)
  local value = yaml.to_boolean(self:text(tostring(default)))
  if value == nil then
    self:refuse("must be true or false, not '%s'", self:text())
  end
  return value
end

function Node:integer(default, least, most)
  local text = self:text(tostring(default))
  local number = text:find("^%d+$") and math.tointeger(tonumber(text))
  if not number or number < least or number > most then
    self:refuse("must be a whole number from %d to %d, not '%s'", least, most, text)
  end
  return number
end

---The whole value, with each string expanded.
function Node:plain(depth)
  if type(self.value) ~= "table" then
    return type(self.value) == "string" and self:text() or self.value
  elseif depth > MAX_DEPTH then
    self:refuse("is nested too deeply")
  end
  local copy = {}
  for name in pairs(self.value) do
    copy[name] = self:child(name, ("%s.%s"):format(self.key, name)):plain(depth + 1)
  end
  return copy
end

-- The sections

local function read_pool_config(node)
  local config = {}
  for _, name in ipairs(node:names()) do
    local field = node:get(name)
    if name:find("[:=]") then -- what follows may be a password
      node:child(name, node:key_of(name:match "^[^:=]*")):refuse("write `key: value`, with a space after the colon")
    elseif field.value == nil and not MAY_BE_EMPTY[name] then
      field:refuse("has no value")
    end
    config[name] = field:plain(0)
    if SWITCHES[name] and yaml.to_boolean(config[name]) ~= nil then
      config[name] = yaml.to_boolean(config[name])
    end
  end
  return pg.json_encode(config) or node:refuse("has a value that is not UTF-8 text")
end

---Gives the instances to run, and for every id whether it is among them.
local function read_instances(list)
  local instances, served = {}, {}
  for _, node in ipairs(list:items()) do
    local id, package = node:get("id"):name(), node:get("package"):text(PACKAGE)
    local required = node:get("required"):boolean(true)
    if served[id] ~= nil then
      node:get("id"):refuse("'%s' is already the id of an instance", id)
    end
    served[id] = package == PACKAGE
    if served[id] then
      local json = read_pool_config(node:get("config"))
      instances[#instances + 1] = { key = node.key, id = id, required = required, config_json = json }
    elseif required then
      node:get("package"):refuse("pgev-host has only %s, not '%s'", PACKAGE, package)
    else
      core.log("warn", ("skipping the optional instance '%s' of %s"):format(id, package))
    end
  end
  return instances, served
end

local function read_bindings(node, served)
  local bindings, seen = {}, {}
  local function bind(name, target)
    local id = target:name()
    if served[id] == nil then
      local ids = setmetatable({ value = served }, Node):names()
      target:refuse("no instance has the id '%s'; plugins.instances has: %s", id, table.concat(ids, ", "))
    elseif seen[name] then
      target:refuse("'%s' is already bound", name)
    end
    seen[name], bindings[name] = true, served[id] and id or nil
  end
  for _, item in ipairs(node:is_list() and node:items() or {}) do
    bind(item:get("name"):name(), item:get("instance"))
  end
  for _, name in ipairs(node:is_list() and {} or node:names()) do
    bind(name, node:get(name))
  end
  return bindings
end

local function folder_of(path)
  return path:match("^(.*)/") or "."
end

local function read_script(node)
  local path = node:name()
  if not path:find("^/") and node.path:find("/") then
    path = folder_of(node.path) .. "/" .. path
  end
  local chunk, problem = loadfile(path, "t")
  return chunk and path or node:refuse("%s", problem)
end

local function read_actors(list, typed_list)
  local actors, taken, typed = {}, { [core.supervisor] = true }, typed_list:items()
  for index, node in ipairs(list:items()) do
    local name, count = node:get("name"):name(), node:get("instances"):integer(1, 0, MAX_INSTANCES)
    local names = {}
    for n = 1, count do
      names[n] = count == 1 and name or name .. "." .. n
      if taken[names[n]] then
        node:get("name"):refuse("'%s' is already the name of a service", names[n])
      end
      taken[names[n]] = true
    end
    local script = read_script(node:get("script"))
    actors[index] = {
      key = node.key,
      names = names,
      source = { script = script, folders = { folder_of(script), folder_of(node.path) } },
      options = typed[index]:get("options"):plain(0) or {},
    }
  end
  return actors
end

local function read_listen(node)
  if node.value == nil then
    return nil
  end
  local text = node:text()
  local address, port = text:match("^%[(.+)%]:(%d+)$")
  if not address then
    address, port = text:match("^([^:]+):(%d+)$")
  end
  if not address or tonumber(port) > 65535 then
    node:refuse("must be host:port, such as 127.0.0.1:9100, not '%s'", text)
  end
  return { text = text, address = address, port = port }
end

local function read_file(path)
  local file <close>, problem = io.open(path, "rb")
  if not file then
    error(problem, 0)
  end
  local text, read_problem = file:read("a")
  local ok, written, typed = yaml.parse(text or error(path .. ": " .. read_problem, 0))
  if not ok then
    error(("%s: %s"):format(path, written), 0)
  elseif written == nil or written == yaml.null then
    error(path .. ": the file is empty", 0)
  end
  local slips = {}
  local function root(value)
    return setmetatable({ path = path, slips = slips, key = "", value = value }, Node)
  end
  return root(written), root(typed)
end

---Raises with the file and the key.
---@param path string
---@return table app
function M.load(path)
  local root, typed = read_file(path)
  local instances, served = read_instances(root:get("plugins"):get("instances"))
  return {
    path = path,
    slips = root.slips,
    instances = instances,
    bindings = read_bindings(root:get("plugins"):get("bindings"), served),
    actors = read_actors(root:get("actors"), typed:get("actors")),
    listen = read_listen(root:get("ops"):get("listen")),
    shutdown_timeout_ms = root:get("shutdown_timeout_ms"):integer(30000, 100, 3600000),
  }
end

return M
