-- A plugin for lua-language-server, which by itself does not check the operands of ==. It shows
-- `err.code == "timout"` to the server as a use of the undefined global `did_you_mean_timeout`.
-- pgev never loads this file.

local function read_codes()
  local folder = debug.getinfo(1, "S").source:match "^@(.*)luals%.lua$"
  local file <close> = assert(io.open(folder .. "errors.lua"))
  local codes = {}
  for code in file:read "a":gmatch '\n%-%-%-| "([%w_]+)"' do
    codes[code] = true
  end
  return codes
end

local codes = read_codes()

-- The edit distance, in which two letters that have changed places count as one edit.
local function distance(a, b)
  local rows = {}
  for i = 0, #a do
    rows[i] = { [0] = i }
    for j = 1, #b do
      local least = i == 0 and j
        or math.min(rows[i - 1][j] + 1, rows[i][j - 1] + 1, rows[i - 1][j - 1] + (a:byte(i) == b:byte(j) and 0 or 1))
      if i > 1 and j > 1 and a:byte(i) == b:byte(j - 1) and a:byte(i - 1) == b:byte(j) then
        least = math.min(least, rows[i - 2][j - 2] + 1)
      end
      rows[i][j] = least
    end
  end
  return rows[#a][#b]
end

-- Other things have a `code` too, so only a near miss counts: one edit in five letters.
local function meant_by(word)
  if codes[word] then
    return nil
  end
  for code in pairs(codes) do
    if distance(word, code) <= #code // 5 then
      return code
    end
  end
end

function OnSetText(_, text) -- luacheck: ignore 111
  local edits = {}
  for start, _, word, after in text:gmatch "%.code%s*[=~]=%s*()([\"'])([%w_ -]+)%2()" do
    local meant = meant_by(word)
    edits[#edits + 1] = meant and { start = start, finish = after - 1, text = "did_you_mean_" .. meant .. " " } or nil
  end
  return edits[1] and edits or nil
end
