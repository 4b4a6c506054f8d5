-- Every Lua block of the README and the manual runs, and every link leads somewhere.
local t = require "support"

local function reset_tables()
  t.sql("DROP SCHEMA public CASCADE; CREATE SCHEMA public;" .. t.shell.read "docs/examples/schema.sql")
end

local function add_block_test(page, line, code)
  t.main_thread(("the example at %s:%d runs"):format(page, line), function()
    reset_tables()
    -- The padding makes a failure name the page's own line.
    local file = t.shell.write(t.tmp .. "/block.lua", ("\n"):rep(line) .. code)
    t.shell.run { "timeout", "60", os.getenv "PGEV_LUA", "test/driver/run_block.lua", file, page }
  end)
end

local function has_heading(page, anchor)
  for heading in ("\n" .. t.shell.read(page)):gmatch "\n#+ ([^\n]+)" do
    if heading:lower():gsub("[^%w _-]", ""):gsub(" ", "-") == anchor then
      return true
    end
  end
end

local function check_link(page, link)
  local path, anchor = link:match "^([^#]*)#?(.*)"
  path = path == "" and page or (page:match ".*/" or "") .. path
  assert(t.shell.try { "test", "-e", path } == 0, page .. " links to the missing " .. link)
  assert(anchor == "" or has_heading(path, anchor), page .. " links to the missing heading " .. link)
end

local pages = t.shell.run "find *.md docs -name '*.md' | sort"

for page in pages:gmatch "[^\n]+" do
  local text = t.shell.read(page)
  for start, code in text:gmatch "()```lua\n(.-)```" do
    add_block_test(page, select(2, text:sub(1, start):gsub("\n", "")) + 1, code)
  end
end

t.main_thread("every link in the manual leads to a file and a heading", function()
  for page in pages:gmatch "[^\n]+" do
    for link in t.shell.read(page):gsub("```.-```", ""):gmatch "%]%(([^):]+)%)" do
      check_link(page, link)
    end
  end
end)
