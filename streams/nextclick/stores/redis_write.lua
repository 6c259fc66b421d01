-- Applies a worker's writes, packed in one argument: see `Write` in redis_writer.py.
-- Returns, for each write, the time since which Redis has missed that partition's lists, or -1.
local layout, writes = unpack(cmsgpack.unpack(ARGV[1]))
local call, find, sub, match = redis.call, string.find, string.sub, string.match

local function lines(text)
  local found, from = {}, 1
  while from <= #text do
    local to = find(text, "\n", from, true)
    found[#found + 1] = sub(text, from, to - 1)
    from = to + 1
  end
  return found
end

-- Without its "Z", a time in RFC 3339 sorts as text.
local function may_replace(key, write, answer)
  local origin, mark = match(call("GETRANGE", key, 0, 79), "^(%S+) (%S+)\n")
  if origin == layout.erased then
    return sub(cjson.decode(answer).timestamp, 1, -2) > sub(mark, 1, -2)
  end
  return origin ~= write.origin or tonumber(mark) <= write.next_offset
end

local function store(write)
  local latest, answers, profiles = {}, lines(write.answers), lines(write.profiles)
  for i, visitor in ipairs(write.answered) do
    latest[visitor] = answers[i]
    if write.live then call("PUBLISH", layout.lists .. visitor, answers[i]) end
  end
  local replies = {}
  for i, gateway in ipairs(write.gateways) do
    replies[gateway] = replies[gateway] or {}
    table.insert(replies[gateway], answers[i])
  end
  for gateway, own in pairs(replies) do
    if gateway ~= "" then call("PUBLISH", layout.replies .. gateway, table.concat(own, "\n")) end
  end
  local header = string.format("%s %d\n", write.origin, write.next_offset)
  for i, visitor in ipairs(write.profiled) do
    local key, answer = layout.visitor .. visitor, latest[visitor]
    if may_replace(key, write, answer) then
      call("SET", key, header .. answer .. "\n" .. profiles[i], "EX", layout.visitor_seconds)
      local excluded = write.excluded[visitor]
      if excluded then call("SET", layout.excluded .. visitor, excluded, "EX", layout.excluded_seconds) end
      local hash = write.hashes[visitor]
      if hash then call("SET", layout.device .. hash, visitor, "EX", layout.excluded_seconds) end
    end
  end
end

local function erase(write)
  for hash, mark in pairs(write.erased) do
    local visitor = call("GET", layout.device .. hash)
    if visitor then
      call("SET", layout.visitor .. visitor, mark, "EX", layout.erased_seconds)
      call("DEL", layout.excluded .. visitor, layout.device .. hash)
    end
  end
end

-- The mark says up to which offset nothing is missing, so it moves only without a gap.
local function missed_since(write)
  local key = layout.written .. write.origin
  local offset, time = match(call("GET", key) or "0 0", "(%d+) (%d+)")
  if tonumber(offset) < write.first_offset then return tonumber(time) end
  local reached = math.max(tonumber(offset), write.next_offset)
  call("SET", key, string.format("%d %d", reached, write.time_ms), "EX", layout.visitor_seconds)
  return -1
end

local missed = {}
for i, write in ipairs(writes) do
  store(write)
  erase(write)
  if write.popular then call("SET", layout.popular, write.popular, "EX", layout.popular_seconds) end
  missed[i] = write.live and missed_since(write) or -1
end
return missed
