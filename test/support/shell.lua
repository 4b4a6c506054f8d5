-- Commands and files.
local shell = {}

function shell.quote(word)
  return "'" .. tostring(word):gsub("'", [['\'']]) .. "'"
end

-- A string is a command line; a list is a program and its arguments, taken literally.
local function command_line(command)
  if type(command) == "string" then
    return command
  end
  local words = {}
  for i, word in ipairs(command) do
    words[i] = shell.quote(word)
  end
  return table.concat(words, " ")
end

-- Gives the exit status, and stdout and stderr together, less the last newline.
function shell.try(command)
  local pipe = assert(io.popen("exec 2>&1; " .. command_line(command)))
  local output = pipe:read("a"):gsub("\n$", "")
  local _, how, status = pipe:close()
  return how == "exit" and status or 128 + status, output
end

function shell.run(command)
  local status, output = shell.try(command)
  if status ~= 0 then
    error(("%s\nended with status %d:\n%s"):format(command_line(command), status, output), 2)
  end
  return output
end

function shell.read(path)
  local file <close> = assert(io.open(path, "rb"))
  return file:read("a")
end

function shell.write(path, text, mode)
  local file <close> = assert(io.open(path, mode or "wb"))
  assert(file:write(text))
  return path
end

function shell.env(name)
  return os.getenv(name) or error(name .. " is not set: start this with ./run", 2)
end

return shell
