-- lua tally.lua TESTLOG.JSON: counts the test cases of a `meson test` run, and names the failed.
-- A suite that prints no TAP is one case; one that fails outside its cases adds a failure.
local passed, failed, skipped = 0, 0, 0

local function field(record, name)
  -- Inside a JSON string every quote is escaped, so this ends at the string's own.
  return record:match(('"%s": "(.-)", "'):format(name)) or ""
end

for record in io.lines(arg[1]) do
  local name, result = field(record, "name"):match "%S*$", field(record, "result")
  local passed_before, failed_before = passed, failed
  for line in field(record, "stdout"):gsub("\\n", "\n"):gmatch "[^\n]+" do
    if line:find "^ok " then
      passed = passed + 1
    elseif line:find "^not ok " then
      failed = failed + 1
      print(("FAILED %s: %s"):format(name, line:match "^not ok %d*[ -]*(.*)"))
    end
  end
  if result == "SKIP" then
    skipped = skipped + 1
    print(("SKIPPED %s: %s"):format(name, field(record, "stdout"):match "# SKIP (.-)\\n"))
  elseif result == "OK" and passed == passed_before then
    passed = passed + 1
  elseif result ~= "OK" and failed == failed_before then
    failed = failed + 1
    print(("FAILED %s: %s"):format(name, result))
  end
end

print(("%d passed, %d failed"):format(passed, failed))
os.exit(failed == 0 and passed + skipped > 0)
