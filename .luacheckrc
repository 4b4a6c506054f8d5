std = "lua54"
max_line_length = 120
self = false
exclude_files = { "build*", "subprojects", "**/node_modules" }

-- pgev-host gives its services this global.
files["docs/examples"] = { read_globals = { "shield" } }
files["test/host"] = { read_globals = { "shield" } }
