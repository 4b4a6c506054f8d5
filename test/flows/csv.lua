-- Files as people save them, with psql's \copy as the judge.
local flows = require "flows"
local t = require "support"

t.sql "CREATE TABLE sheet (id int, name text, gold numeric)"

local CLEAN = "1|ash|10\n2|birch|20.5"
local FILES = {
  { "LF", "id,name,gold\n1,ash,10\n2,birch,20.5\n", CLEAN },
  { "CRLF", "id,name,gold\r\n1,ash,10\r\n2,birch,20.5\r\n", CLEAN },
  { "CR", "id,name,gold\r1,ash,10\r2,birch,20.5\r", CLEAN },
  { "no last newline", "id,name,gold\r\n1,ash,10\r\n2,birch,20.5", CLEAN },
  { "every field quoted", '"id","name","gold"\r\n"1","ash","10"\r\n"2","birch","20.5"\r\n', CLEAN },
  { "a BOM before its header", "\u{FEFF}id,name,gold\r\n1,ash,10\r\n2,birch,20.5\r\n", CLEAN },
  { "quoted commas, quotes and newlines", 'id,name,gold\r\n1,"a,""b""\r\nc",\r\n2,"",3\r\n', '1|a,"b"\r\nc|\n2||3' },
  { "semicolons", "id;name;gold\r\n1;ash;10\r\n2;birch;20.5\r\n", CLEAN, "DELIMITER ';'" },
  { "a quoted empty number", 'id,name,gold\r\n"1","ash",""\r\n', "1|ash|", "FORCE_NULL (gold)" },
  { "Windows-1252", "id,name,gold\r\n1,caf\xe9,1\r\n", "1|café|1", "ENCODING 'WIN1252'" },
  { "rows across chunks", "id,name,gold\r\n" .. ('1,"é\r\né",2\r\n'):rep(30000) },
}

local function take_rows()
  return t.sql "WITH taken AS (DELETE FROM sheet RETURNING *) SELECT id, name, gold FROM taken"
end

local function load(db, text, options)
  local file <close> = assert(io.open(t.shell.write(t.tmp .. "/sheet.csv", text), "rb"))
  return db:copy_from(("COPY sheet FROM STDIN (%s)"):format(options), file)
end

for _, file in ipairs(FILES) do
  t.test(("a CSV file with %s gives what psql gives"):format(file[1]), function(db)
    local options = "FORMAT csv, HEADER" .. (file[4] and ", " .. file[4] or "")
    t.ok(load(db, file[2], options))
    local ours = take_rows()
    t.sql(("\\copy sheet FROM '%s/sheet.csv' (%s)"):format(t.tmp, options))
    t.equal(ours, take_rows())
    t.equal(ours, file[3] or ours)
  end)
end

t.test("a BOM before the first row is not stored as data", function(db)
  local file <close> = assert(io.open(t.shell.write(t.tmp .. "/names.csv", "\u{FEFF}ash\r\n"), "rb"))
  t.ok(db:copy_from("COPY sheet (name) FROM STDIN (FORMAT csv)", file))
  t.equal(take_rows(), "|ash|")
end)

t.test("a file that the server refuses is reported with its line", function(db)
  local ok, err = load(db, "id,name,gold\n1,ash,10\n\n2,birch,20\n", "FORMAT csv, HEADER")
  t.contains(t.fails("db_query_failed", ok, err), "line 3")
  t.equal(take_rows(), "")
end)

t.test("a CSV export is what psql writes", function(db)
  t.ok(db:execute("INSERT INTO ledger VALUES (1, ?), (2, ''), (3, NULL)", { 'a,"b"\r\né' }))
  local file <close> = assert(io.open(t.tmp .. "/ours.csv", "wb"))
  t.ok(db:copy_to("COPY ledger TO STDOUT (FORMAT csv, HEADER)", file))
  t.sql(("\\copy ledger TO '%s/theirs.csv' (FORMAT csv, HEADER)"):format(t.tmp))
  t.equal(t.shell.read(t.tmp .. "/ours.csv"), t.shell.read(t.tmp .. "/theirs.csv"))
  flows.assert_clean(db)
end)
