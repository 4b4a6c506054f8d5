-- Assertions. Each raises at its caller's line.
local check = {}

local function is_plain(value)
  return type(value) == "table" and not (getmetatable(value) or {}).__tostring
end

local function show(value, depth)
  if type(value) == "string" then
    return ("%q"):format(value:sub(1, 300)) .. (#value > 300 and ("... (%d bytes)"):format(#value) or "")
  elseif math.type(value) == "float" then
    return ("%.17g (float)"):format(value)
  elseif not is_plain(value) then
    return tostring(value)
  elseif depth == 0 then
    return "{...}"
  end
  local parts = {}
  for key, item in pairs(value) do
    parts[#parts + 1] = ("[%s] = %s"):format(show(key, 0), show(item, depth - 1))
  end
  table.sort(parts)
  return "{ " .. table.concat(parts, ", ", 1, math.min(#parts, 20)) .. (#parts > 20 and ", ... }" or " }")
end

function check.show(value)
  return show(value, 4)
end

local function same(a, b)
  return math.type(a) == math.type(b) and (a == b or (a ~= a and b ~= b))
end

-- Gives the path of the first difference, and the two values there.
local function difference(got, want)
  if same(got, want) then
    return nil
  elseif type(got) ~= "table" or type(want) ~= "table" or is_plain(got) ~= is_plain(want) then
    return "", got, want
  end
  for key, item in pairs(want) do
    local path, a, b = difference(rawget(got, key), item)
    if path then
      return ("[%s]%s"):format(check.show(key), path), a, b
    end
  end
  for key, item in pairs(got) do
    if rawget(want, key) == nil then
      return ("[%s]"):format(check.show(key)), item, nil
    end
  end
end

-- Deep. An integer never equals a float; NaN equals NaN.
function check.equal(got, want, label)
  local path, a, b = difference(got, want)
  if path then
    error(("%s%s is %s, not %s"):format(label or "the value", path, check.show(a), check.show(b)), 2)
  end
end

local function contains(text, part)
  if not tostring(text):find(part, 1, true) then
    error(("%s does not contain %q"):format(check.show(text), part), 3)
  end
end

function check.contains(text, part)
  contains(text, part)
end

function check.lacks(text, part)
  if tostring(text):find(part, 1, true) then
    error(("%s contains %q"):format(check.show(text), part), 2)
  end
end

function check.between(value, low, high, label)
  if not (value >= low and value <= high) then
    error(("%s is %s, outside %s to %s"):format(label or "the value", value, low, high), 2)
  end
end

-- fn(...) must raise something whose text contains part. Gives what it raised.
function check.raises(part, fn, ...)
  local ok, raised = pcall(fn, ...)
  if ok then
    error(("nothing was raised, where %q was expected"):format(part), 2)
  end
  contains(raised, part)
  return raised
end

-- check.ok(db:query(...)) gives what follows the true.
function check.ok(ok, ...)
  if ok ~= true then
    error(("the call gave %s, %s"):format(tostring(ok), check.show((...))), 2)
  end
  return ...
end

-- check.fails("timeout", db:query(...)) gives the error.
function check.fails(code, ok, err)
  if ok ~= false or type(err) ~= "table" or err.code ~= code then
    error(("the call gave %s, %s, where %s was expected"):format(tostring(ok), check.show(err), code), 2)
  end
  return err
end

return check
