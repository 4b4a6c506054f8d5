-- Splits a query into statements, and reads what the adapter must know of each. The engine's scanner
-- finds the strings and comments.
local core = require "pgev.pgmoon.core"

local statements = {}

---@class pgev.pgmoon.Statement
---@field source string as the user wrote it
---@field text string as the engine takes it
---@field marks integer[] see core.marks
---@field verb string its command; for WITH, that of the main statement
---@field characters_before integer in the query
---@field parameters integer its highest $n
---@field divides boolean?
---@field is_plain boolean? it is known to need no session
---@field changes_session boolean? by a function that the engine allows on a shared connection
---@field reads_sequence boolean? by currval or lastval, with no nextval of its own
---@field needs_session boolean? the engine's answer, once it has been asked

local DML = {
  select = true, insert = true, update = true, delete = true, merge = true, values = true, table = true, with = true,
}
local SESSION_FUNCTIONS = { setseed = true, set_limit = true, dblink_connect = true, dblink_connect_u = true }
local TELLING_NAMES = { "set_", "setseed", "dblink_", "currval", "lastval", "advisory", "temp" }
local IN_DO_BLOCK = {
  "set_config", "advisory_lock", "%f[%w_]temp%s", "%f[%w_]temporary%s", "pg_temp", "%f[%w_]prepare%s",
  "[;']%s*set%s", "begin%s+set%s", "then%s+set%s", "else%s+set%s",
}
local NO_MARKS = {}

-- Where the next token starts.
local function skip_blanks(text, at)
  local depth = 0
  while true do
    at = text:find(depth > 0 and "[/*]" or "%S", at) or #text + 1
    local pair = text:sub(at, at + 1)
    if pair == "/*" or pair == "*/" and depth > 0 then
      depth, at = depth + (pair == "/*" and 1 or -1), at + 2
    elseif depth > 0 and pair ~= "" then
      at = at + 1
    elseif pair == "--" then
      at = text:find("[\r\n]", at) or #text + 1
    else
      return at
    end
  end
end

local function word_at(text, at)
  return (text:match("^%s*([%a_]+)", at) or text:match("^[%a_]+", skip_blanks(text, at)) or ""):lower()
end

---A command's tokens, but for commas: words in lower case, and quoted names with their quotes.
---@param statement pgev.pgmoon.Statement
---@return string[]
function statements.words(statement)
  local text, words = statement.source, {}
  local at = skip_blanks(text, 1)
  while at <= #text do
    local word = text:match('^"[^"]*"', at)
    while word and text:find('^"[^"]*"', at + #word) do
      word = word .. text:match('^"[^"]*"', at + #word)
    end
    word = word or (text:match("^[%w_$\128-\255]+", at) or text:sub(at, at)):lower()
    words[#words + 1] = word ~= "," and word or nil
    at = skip_blanks(text, at + #word)
  end
  return words
end

---@param word string? one of `statements.words`
---@return string?
function statements.name(word)
  local quoted = word and word:match '^"(.+)"$'
  return quoted and quoted:gsub('""', '"') or word and word:match "^[%a_\128-\255].*"
end

local function main_verb(source, marks)
  local depth = 0
  for _, at in ipairs(marks) do
    local mark = source:sub(at, at)
    depth = depth + (mark == "(" and 1 or mark == ")" and -1 or 0)
    if mark == ")" and depth == 0 and DML[word_at(source, at + 1)] then
      return word_at(source, at + 1)
    end
  end
  return "select"
end

local function read_calls(statement, lower)
  local open, called = {}, {}
  for _, at in ipairs(statement.marks) do
    local mark = lower:sub(at, at)
    if mark == "(" then
      open[#open + 1] = lower:sub(math.max(at - 40, 1), at):match '([%w_]+)"?%s*%($' or ""
    elseif mark == ")" and open[1] then
      local name = table.remove(open)
      called[name] = true
      if SESSION_FUNCTIONS[name]
          or name == "set_config" and not lower:sub(math.max(at - 40, 1), at):find ",%s*'?t[rue]*'?[:%a%s]*%)$" then
        statement.changes_session = true
      end
    end
  end
  statement.reads_sequence = (called.currval or called.lastval) and not called.nextval
end

local function mentions(text, patterns, plain)
  for _, pattern in ipairs(patterns) do
    if text:find(pattern, 1, plain) then
      return true
    end
  end
  return false
end

-- The scanner does not look inside a block, so this goes by its words, but for those that end with the transaction.
local function block_changes_session(lower)
  local rest = lower:gsub("set%s+local%s", ""):gsub("set%s+constraints%s", "")
    :gsub("set_config%s*%b()", function(call) return call:find ",%s*true%s*%)$" and "" end)
    :gsub("%f[%w_]temp%a*%s+table[^;]-on%s+commit%s+drop", "")
  return mentions(rest, IN_DO_BLOCK)
end

---@return pgev.pgmoon.Statement
local function read(source, characters_before)
  local verb, lower = word_at(source, 1), source:lower()
  local is_telling = mentions(lower, TELLING_NAMES, true)
  local marks = (is_telling or verb == "with" or source:find "[?$]") and core.marks(source) or NO_MARKS
  local statement = {
    source = source, text = source, marks = marks, characters_before = characters_before, parameters = 0,
    verb = verb == "with" and main_verb(source, marks) or verb == "" and "select" or verb,
  }
  local has_question
  for _, at in ipairs(marks) do
    local mark = source:sub(at, at)
    statement.parameters = math.max(statement.parameters, mark == "$" and tonumber(source:match("%d+", at)) or 0)
    statement.divides = statement.divides or mark == "/"
    has_question = has_question or mark == "?"
  end
  if has_question and statement.parameters == 0 then -- the engine would take it for a placeholder
    statement.text = statements.rewrite(statement, "^%?", function() return "??" end)
  end
  if verb == "do" then
    statement.changes_session = block_changes_session(lower)
  elseif is_telling and (DML[statement.verb] or verb == "call") then
    read_calls(statement, lower)
  end
  statement.is_plain = DML[statement.verb] and not is_telling
  return statement
end

---The statement with each mark that matches pattern replaced by what `replace` gives for it.
---@param statement pgev.pgmoon.Statement
---@param pattern string
---@param replace fun(found: string): string?
---@return string
function statements.rewrite(statement, pattern, replace)
  local source, parts, from = statement.source, {}, 1
  for _, at in ipairs(statement.marks) do
    local found = source:match(pattern, at)
    if found then
      parts[#parts + 1] = source:sub(from, at - 1) .. (replace(found) or found)
      from = at + #found
    end
  end
  return table.concat(parts) .. source:sub(from)
end

local function count_characters(text)
  return #text - select(2, text:gsub("[\128-\191]", ""))
end

-- A function's body of BEGIN ATOMIC ... END has semicolons of its own. Its start is made one too, so that the
-- scanner tells it from the same words in a string or a comment.
local function is_in_body(source)
  local lower = word_at(source, 1) == "create" and source:lower() or ""
  local text, starts = lower:gsub("%f[%w_]begin%s+atomic%f[^%w_]", ";")
  local last
  for _, at in ipairs(starts > 0 and core.marks(text) or NO_MARKS) do
    last = text:sub(at, at) == ";" and at or last
  end
  return last and word_at(text, last + 1) ~= "end"
end

---@param query string
---@return pgev.pgmoon.Statement[]
function statements.split(query)
  local list, from, characters, depth = {}, 1, 0, 0
  local function add(source)
    if skip_blanks(source, 1) <= #source then
      list[#list + 1] = read(source, characters)
    end
  end
  for _, at in ipairs(query:find(";", 1, true) and core.marks(query) or NO_MARKS) do
    local mark = query:sub(at, at)
    depth = depth + (mark == "(" and 1 or mark == ")" and -1 or 0)
    local source = mark == ";" and depth == 0 and query:sub(from, at - 1)
    if source and not is_in_body(source) then
      add(source)
      from, characters = at + 1, characters + count_characters(source) + 1
    end
  end
  add(query:sub(from))
  return list
end

return statements
