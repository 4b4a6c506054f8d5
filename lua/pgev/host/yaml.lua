-- Reads a YAML file with lyaml, and refuses what lyaml alone would drop without a word.
local implicit = require "lyaml.implicit"
local lyaml = require "lyaml"
local parser = require("yaml").parser

local M = { null = lyaml.null, to_boolean = implicit.bool }

local function check_key(frame, event)
  local line = event.start_mark.line + 1
  if frame.keys[event.value] then
    local message = "line %d: %s is already set on line %d"
    error(message:format(line, event.value, frame.keys[event.value]), 0)
  end
  frame.keys[event.value] = line
end

---lyaml ends a string at a NUL, so this finds the lines that write one as an escape.
local function lines_with_nul(text)
  local found, line = {}, 0
  for source in text:gsub("\\\\", ""):gmatch("[^\n]*") do
    found[line] = source:find("\\0") or source:find("\\x00") or source:find("\\u0000")
    line = line + 1
  end
  return found
end

local function check_events(text)
  local frames, documents, has_nul = { {} }, 0, lines_with_nul(text)
  for event in parser(text) do
    if event.style == "DOUBLE_QUOTED" and has_nul[event.start_mark.line] then
      error(("line %d: in double quotes \\0 is a NUL byte: use single quotes"):format(event.start_mark.line + 1), 0)
    end
    local frame = frames[#frames]
    if event.type == "MAPPING_END" or event.type == "SEQUENCE_END" then
      frames[#frames] = nil
    elseif frame.keys then
      frame.at_key = not frame.at_key
      if frame.at_key and event.type == "SCALAR" then
        check_key(frame, event)
      end
    elseif #frames == 1 and (event.type:find("[GE]_START") or (event.value or "") ~= "") then
      documents = documents + 1
      if documents > 1 then
        error(("line %d: a second document begins"):format(event.start_mark.line + 1), 0)
      end
    end
    if event.type == "MAPPING_START" or event.type == "SEQUENCE_START" then
      frames[#frames + 1] = { keys = event.type == "MAPPING_START" and {} or nil }
    end
  end
end

local function as_written(text)
  return implicit.null(text) or text
end

---Text pasted from a page can have these where YAML needs spaces, and a key would be lost.
local function check_pasted(text)
  local line = 0
  for source in text:gmatch("[^\n]*") do
    line = line + 1
    if source:find("^[%s-]*\u{A0}") or source:find("^[%s-]*[%w_.]+:\u{A0}") then
      error(("line %d: has a no-break space: type an ordinary one"):format(line), 0)
    elseif source:find("^```") then
      error(("line %d: remove the Markdown fence"):format(line), 0)
    end
  end
end

local function load(text)
  check_pasted(text)
  check_events(text)
  return lyaml.load(text, { implicit_scalar = as_written }), lyaml.load(text)
end

local HINTS = {
  ["start any token"] = " (indent with spaces, not tabs, and quote a value that starts with a sign)",
  ["expected ',' or"] = " (inside { } and [ ], quote a value that has ${...} in it)",
  ["UTF%-8"] = " (save the file as UTF-8)",
}

local function explain(problem)
  local cause, line, column = problem:match("^(.-) at document: %d+, line: (%d+), column: (%d+)")
  cause = cause or problem:gsub(" at document: .*", ""):gsub("^(%d+):%d+: ", "near line %1: ")
  for pattern, hint in pairs(HINTS) do
    cause = cause:find(pattern) and cause .. hint or cause
  end
  return line and ("line %d, column %d: %s"):format(line, column, cause) or cause
end

---@param text string
---@return boolean ok
---@return any written every scalar as its text, so that a password of 007 stays so; or what is wrong
---@return any typed the same with YAML's numbers and booleans
function M.parse(text)
  local ok, written, typed = pcall(load, text)
  if not ok then
    return false, explain(written)
  end
  return true, written, typed
end

return M
