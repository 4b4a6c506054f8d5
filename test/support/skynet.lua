-- Runs services in the built skynet that PGEV_SKYNET names. It listens on nothing.
local shell = require "support.shell"

local CONFIG = [[
thread, harbor, start = %d, 0, "main"
bootstrap = "snlua bootstrap"
lualoader = %q
luaservice = %q
cpath = %q
lua_path = %q
lua_cpath = %q
]]

local runs = 0

-- services maps each name to its source; `main` must end by skynet.abort. Gives the status and output.
return function(services, threads, prefix)
  local home, root = shell.env "PGEV_SKYNET", shell.env "PGEV_ROOT"
  runs = runs + 1
  local folder = ("%s/skynet%d"):format(shell.env "PGEV_TMP", runs)
  shell.run { "mkdir", folder }
  for name, source in pairs(services) do
    shell.write(("%s/%s.lua"):format(folder, name), source)
  end
  local config = shell.write(folder .. "/config", CONFIG:format(
    threads,
    home .. "/lualib/loader.lua",
    ("%s/?.lua;%s/service/?.lua;%s/docs/examples/skynet/?.lua"):format(folder, home, root),
    home .. "/cservice/?.so",
    home .. "/lualib/?.lua;" .. package.path,
    home .. "/luaclib/?.so;" .. package.cpath
  ))
  return shell.try(("%s timeout 100 %s %s"):format(prefix or "", shell.quote(home .. "/skynet"), shell.quote(config)))
end
