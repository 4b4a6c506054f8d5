-- The commands that become calls of the engine's, by their first word. Each gives an error or nothing.
local errors = require "pgev.pgmoon.errors"
local statements = require "pgev.pgmoon.statements"

---@type table<string, fun(session: pgev.pgmoon.Session, words: string[]): table?>
local commands = {}

local MODE_WORDS = {}
for word in ([[isolation level serializable repeatable read committed uncommitted
  write only not deferrable]]):gmatch "%a+" do
  MODE_WORDS[word] = true
end

local function syntax_error(words)
  return errors.server("42601", "syntax error in " .. words[1]:upper())
end

-- Takes out the words at this place that are in the list.
local function drop_noise(words, place, ...)
  for _, noise in ipairs { ... } do
    if words[place] == noise and (noise ~= "savepoint" or words[place + 1]) then
      table.remove(words, place)
    end
  end
end

function commands.begin(session, words)
  drop_noise(words, 2, "work", "transaction")
  for i = 2, #words do
    if not MODE_WORDS[words[i]] then
      return syntax_error(words)
    end
  end
  local level = session.levels[1] or {}
  session.levels[1], level.implicit = level, nil
  level.modes = words[2] and table.concat(words, " ", 2) or level.modes
  if words[2] and level.leased then
    session.client:query("SET TRANSACTION " .. level.modes)
    return session.client:outcome()
  end
end

local function find_savepoint(session, words, command)
  local name = statements.name(words[#words])
  if not session.levels[1] or session.levels[1].implicit then
    return nil, errors.server("25P01", command .. " can only be used in transaction blocks")
  elseif not name or #words ~= (words[1] == "rollback" and 3 or 2) then
    return nil, syntax_error(words)
  end
  for i = #session.levels, 2, -1 do
    if session.levels[i].name == name then
      return i
    end
  end
  return nil, errors.server("3B001", ('savepoint "%s" does not exist'):format(name))
end

function commands.savepoint(session, words)
  local _, err = find_savepoint(session, words, "SAVEPOINT")
  if err and err.sqlstate ~= "3B001" then
    return err
  end
  table.insert(session.levels, { name = statements.name(words[2]) })
end

function commands.release(session, words)
  drop_noise(words, 2, "savepoint")
  local index, err = find_savepoint(session, words, "RELEASE SAVEPOINT")
  return err or session:end_levels(index, true)
end

local function roll_back_to(session, words)
  drop_noise(words, 3, "savepoint")
  local index, err = find_savepoint(session, words, "ROLLBACK TO SAVEPOINT")
  if index then
    local name = session.levels[index].name
    session:end_levels(index, false)
    session.levels[index] = { name = name }
  end
  return err
end

function commands.commit(session, words)
  drop_noise(words, 2, "work", "transaction")
  if words[1] == "rollback" and words[2] == "to" then
    return roll_back_to(session, words)
  end
  local rest = table.concat(words, " ", 2)
  if rest ~= "" and rest ~= "and no chain" then
    return rest == "and chain" and errors.refusal "AND CHAIN is not supported: use BEGIN" or syntax_error(words)
  end
  local commits, failed = words[1] == "commit" or words[1] == "end", session:has_failed()
  local err = session:end_levels(1, commits and not failed)
  if commits and failed then
    return errors.new("transaction_rolled_back", "the transaction had failed, so COMMIT rolled it back")
  end
  return err
end

commands.start, commands["end"] = commands.begin, commands.commit
commands.rollback, commands.abort = commands.commit, commands.commit

function commands.listen(session, words)
  local channel = statements.name(words[2])
  if not channel or words[3] then
    return syntax_error(words)
  end
  session.client:listen(channel)
  session.client:keep_channel(channel)
  return session.client:outcome()
end

function commands.unlisten(session, words)
  if words[3] or not (words[2] == "*" or statements.name(words[2])) then
    return syntax_error(words)
  end
  session.client:unlisten(statements.name(words[2]))
end

return commands
