-- The layers check of `./run lint`, on small trees that break each of its rules.
local t = require "support"

local trees = 0

-- calls maps each file, such as "a/one", to the files that it calls.
local function check(calls, unbuilt)
  trees = trees + 1
  local root, commands = ("%s/tree%d"):format(t.tmp, trees), {}
  for file, callees in pairs(calls) do
    local name, source, body = file:gsub("/", "_"), ("%s/src/%s.c"):format(root, file), {}
    for i, callee in ipairs(callees) do
      body[i] = ("void f_%s(void); f_%s();"):gsub("%%s", (callee:gsub("/", "_")))
    end
    t.shell.run { "mkdir", "-p", source:match "^(.*)/", root .. "/build/src/lib.p" }
    t.shell.write(source, ("void f_%s(void) { %s }"):format(name, table.concat(body)))
    t.shell.run { "cc", "-c", source, "-o", ("%s/build/src/lib.p/%s.o"):format(root, name) }
    if file ~= unbuilt then
      commands[#commands + 1] = ('{ "file": "../src/%s.c", "output": "src/lib.p/%s.o" }'):format(file, name)
    end
  end
  t.shell.write(root .. "/build/compile_commands.json", "[" .. table.concat(commands, ",") .. "]")
  return t.shell.try { os.getenv "PGEV_LUA", t.root .. "/.ci/layers.lua", root, root .. "/build" }
end

local function refuses(text, ...)
  local status, output = check(...)
  t.equal(status, 1)
  t.contains(output, text)
end

-- A folder of that many files, of which the first few call each other in a ring.
local function folder(files, ring)
  local calls = {}
  for i = 1, files do
    calls["a/f" .. i] = { i <= ring and "a/f" .. i % ring + 1 or nil }
  end
  return calls
end

t.main_thread("a tree at every limit passes", function()
  local calls = folder(16, 4)
  calls["b/top"] = { "a/f1", "a/f16" }
  t.equal({ check(calls) }, { 0, "" })
end)

t.main_thread("a folder of 17 files is refused", function()
  refuses("src/a has 17 C files", folder(17, 0))
end)

t.main_thread("a cycle of five files is refused", function()
  refuses("a cycle of calls has 5 files", folder(5, 5))
end)

t.main_thread("a cycle that crosses a folder, even into a sub-folder, is refused", function()
  refuses("each other: src/a src/a/b", { ["a/one"] = { "a/b/two" }, ["a/b/two"] = { "a/one" } })
end)

t.main_thread("folders that use each other are refused, though no files do", function()
  refuses("src/c/y.c uses f_a_z", { ["a/w"] = { "b/x" }, ["b/x"] = { "c/y" }, ["c/y"] = { "a/z" }, ["a/z"] = {} })
end)

t.main_thread("a file with no object is refused", function()
  refuses("src/a/f2.c is not built", folder(2, 0), "a/f2")
end)
