-- Keeps pgev's modules through a hot reload. Pools, transactions and futures outlive one, and only
-- the modules that made them know them.
local core = require "pgev.core"

local resident = {}

local modules = core.modules

---Has every later `require` of this module, or of one of pgev's that is loaded now, give the same.
---@generic T
---@param name string
---@param module T
---@return T
function resident.keep(name, module)
  modules[name] = module
  for other, loaded in pairs(package.loaded) do
    if type(other) == "string" and other:find "^pgev%." then
      modules[other] = loaded
    end
  end
  for other in pairs(modules) do
    package.preload[other] = resident.find
  end
  return module
end

---The kept module, if any. It also restores the rest, for a `require` that ignores package.preload,
---as skynet's does.
---@param name string
---@return any
function resident.find(name)
  for other, module in pairs(modules) do
    package.loaded[other] = package.loaded[other] or module
  end
  return modules[name]
end

return resident
