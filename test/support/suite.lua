-- lua suite.lua FILE [ARG...]: runs one Lua suite.
assert(loadfile(arg[1]))(table.unpack(arg, 2))
if not require("support.runner").run() then
  os.exit(1, true)
end
