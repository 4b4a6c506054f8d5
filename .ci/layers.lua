-- Checks the shape of src from its object files: `lua layers.lua ROOT BUILD`.
local MOST_FILES, LARGEST_CYCLE = 16, 4

local root, build = ...
local problems = {}

local function output_of(program, ...)
  local words = { program }
  for i, word in ipairs { ... } do
    words[i + 1] = "'" .. word:gsub("'", [['\'']]) .. "'"
  end
  local pipe = assert(io.popen(table.concat(words, " ")))
  local text = pipe:read "a"
  assert(pipe:close(), program .. " failed")
  return text
end

local function folder_of(path)
  return path:match "^(.*)/"
end

local function sorted_keys(set)
  local keys = {}
  for key in pairs(set) do
    keys[#keys + 1] = key
  end
  table.sort(keys)
  return keys
end

local function add(sets, key, member, value)
  sets[key] = sets[key] or {}
  sets[key][member] = sets[key][member] or value
end

-- Each object that is built from src, with its source, its target and its symbols.
local function read_objects()
  local objects, commands = {}, assert(io.open(build .. "/compile_commands.json")):read "a"
  for file, output in commands:gmatch '"file": "([^"]+)",%s*"output": "(src/[^"]+)"' do
    local path = file:find "^/" and file or build .. "/" .. file
    local object = { target = folder_of(output), defines = {}, uses = {} }
    object.source = output_of("realpath", "--relative-to", root, path):match "[^\n]+"
    for name, kind in output_of("nm", "-gP", build .. "/" .. output):gmatch "(%S+) (%a)[^\n]*" do
      table.insert(kind == "U" and object.uses or object.defines, name)
    end
    objects[#objects + 1] = object
  end
  return objects
end

-- For each source, the sources that it uses, each with a symbol that shows it.
local function link(objects)
  local definers, uses = {}, {}
  for _, object in ipairs(objects) do
    uses[object.source] = {}
    for _, name in ipairs(object.defines) do
      add(definers, name, object.target, object.source)
    end
  end
  for _, object in ipairs(objects) do
    for _, name in ipairs(object.uses) do
      local by_target = definers[name] or {}
      for target, source in pairs(by_target) do
        if target == object.target or not by_target[object.target] then -- two programs may use one name
          add(uses, object.source, source, name)
        end
      end
    end
  end
  return uses
end

local function reach(graph, node, seen)
  for next_node in pairs(graph[node] or {}) do
    if not seen[next_node] then
      seen[next_node] = true
      reach(graph, next_node, seen)
    end
  end
  return seen
end

-- The largest groups in which each node reaches all the others.
local function cycles_in(graph)
  local nodes, reaches, cycles, placed = sorted_keys(graph), {}, {}, {}
  for _, node in ipairs(nodes) do
    reaches[node] = reach(graph, node, {})
  end
  for _, node in ipairs(nodes) do
    local cycle = {}
    for _, other in ipairs(nodes) do
      if not placed[other] and reaches[node][other] and reaches[other][node] then
        cycle[#cycle + 1], placed[other] = other, true
      end
    end
    cycles[#cycles + 1] = #cycle > 1 and cycle or nil
  end
  return cycles
end

local function complain(format, ...)
  problems[#problems + 1] = format:format(...)
end

local function list_edges(graph, cycle)
  for _, from in ipairs(cycle) do
    for _, to in ipairs(cycle) do
      if from ~= to and graph[from][to] then
        complain("  %s -> %s (%s)", from, to, graph[from][to])
      end
    end
  end
end

local function check_files(uses)
  local folders = {}
  for source in output_of("find", root .. "/src", "-name", "*.c", "-printf", [[src/%P\n]]):gmatch "[^\n]+" do
    add(folders, folder_of(source), source, true)
    if not uses[source] then
      complain("%s is not built, so it cannot be checked", source)
    end
  end
  for _, folder in ipairs(sorted_keys(folders)) do
    local count = #sorted_keys(folders[folder])
    if count > MOST_FILES then
      complain("%s has %d C files, and may have %d", folder, count, MOST_FILES)
    end
  end
end

-- A cycle of calls that crosses a folder shows here too.
local function check_folders(uses)
  local folders = {}
  for _, source in ipairs(sorted_keys(uses)) do
    for _, used in ipairs(sorted_keys(uses[source])) do
      add(folders, folder_of(source), folder_of(used), ("%s uses %s"):format(source, uses[source][used]))
    end
  end
  for _, cycle in ipairs(cycles_in(folders)) do
    complain("these folders depend on each other: %s", table.concat(cycle, " "))
    list_edges(folders, cycle)
  end
end

local function check_cycles(uses)
  for _, cycle in ipairs(cycles_in(uses)) do
    if #cycle > LARGEST_CYCLE then
      complain("a cycle of calls has %d files, and may have %d:", #cycle, LARGEST_CYCLE)
      list_edges(uses, cycle)
    end
  end
end

local uses = link(read_objects())
check_files(uses)
check_folders(uses)
check_cycles(uses)
for _, problem in ipairs(problems) do
  print(problem)
end
os.exit(#problems == 0)
