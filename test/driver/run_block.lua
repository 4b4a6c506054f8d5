-- lua run_block.lua FILE PAGE: runs one of the manual's blocks, with the globals that they assume.
local pg = require "pgev"
local code = require("support.shell").read(arg[1])

-- An example may skip its error checks, but wrong SQL is a fault unless it shows that error.
local wrong = {}
local function note_failure(call)
  local is_mistake = call.code == "syntax_error" or call.code == "invalid_parameter"
  if is_mistake and not code:find(call.code, 1, true) then
    wrong[#wrong + 1] = call.code .. ": " .. tostring(call.sql)
  end
end

local globals = setmetatable({ pg = pg, db = pg.pool { on_query = note_failure } }, { __index = _G })
local block = assert(load(code, "@" .. arg[2], "t", globals))
local ended = false
local function run_block()
  block()
  ended = true
end

-- A whole program runs the loop itself.
if code:find "pg%.run%(" or code:find "pg%.step%(" then
  run_block()
else
  pg.run(run_block)
end
assert(ended, "the example never reached its end")
assert(not wrong[1], wrong[1])
