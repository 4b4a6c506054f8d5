-- Tells a slip of the keyboard from another word.
local spelling = {}

-- Whether at most that many letters were added, dropped, changed or swapped.
local function within(edits, a, b)
  if a == b or edits == 0 then
    return a == b
  end
  local at = 1
  while a:byte(at) == b:byte(at) do
    at = at + 1
  end
  local rest_a, rest_b = a:sub(at + 1), b:sub(at + 1)
  return within(edits - 1, rest_a, rest_b)
    or within(edits - 1, rest_a, b:sub(at))
    or within(edits - 1, a:sub(at), rest_b)
    or a:sub(at, at + 1) == b:sub(at, at + 1):reverse() and within(edits - 1, rest_a:sub(2), rest_b:sub(2))
end

local function letters(word)
  return (word:lower():gsub("[-_]", ""))
end

---@param written string
---@param meant string
---@return boolean
function spelling.looks_like(written, meant)
  return within(#meant <= 2 and 0 or #meant <= 7 and 1 or 2, letters(written), letters(meant))
end

return spelling
