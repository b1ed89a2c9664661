-- The atomic steps on one partition's keys; checkpoints.py says how they fit together.
-- ARGV is the step's name, then its arguments. A full Redis refuses a script only at its first
-- write, and only if that write takes memory: so no step stops halfway, and folding always works.
local head, staged, users, items, feed, alive = unpack(KEYS)
local step = ARGV[1]
local owner, version, round, unfolded =
  unpack(redis.call('HMGET', head, 'owner', 'version', 'round', 'unfolded'))
version = version or '0'

local function put(rows, field, value)
  if value == '' then redis.call('HDEL', rows, field) else redis.call('HSET', rows, field, value) end
end

if step == 'fold' then
  local piece = unfolded and redis.call('HRANDFIELD', staged, ARGV[2]) or {}
  local room = tonumber(ARGV[3])
  for _, field in ipairs(piece) do
    local value = redis.call('HGET', staged, field)
    redis.call('HDEL', staged, field)
    put(string.sub(field, 1, 5) == 'user:' and users or items, field, value)
    room = room - #value
    if room <= 0 then break end
  end
  if unfolded and #piece == 0 then redis.call('HDEL', head, 'unfolded') end
  return #piece
elseif step == 'claim' then
  if not unfolded and redis.call('EXISTS', staged) == 1 then redis.call('UNLINK', staged) end
  redis.call('HSET', head, 'owner', ARGV[2], 'round', 0)
  return 1
end

-- The fence. Each write also names the one before it, which exposes a Redis that lost that one.
if owner ~= ARGV[2] then return 0 end

if step == 'stage' or step == 'commit' then
  if version ~= ARGV[3] or unfolded then return 0 end
  if step == 'stage' then
    redis.call('HSET', staged, unpack(ARGV, 4))
  elseif redis.call('HLEN', staged) == tonumber(ARGV[4]) then
    redis.call('HSET', head, 'version', version + 1, 'position', ARGV[5], 'unfolded', 1)
  else
    return 0
  end
  return 1
end

if round ~= ARGV[3] then return 0 end
redis.call('HSET', head, 'round', round + 1)
if step == 'live' then
  for at = 4, #ARGV, 2 do put(users, ARGV[at], ARGV[at + 1]) end
elseif step == 'append' then
  local id, after, cursor, contents = unpack(ARGV, 4)
  -- Entries that an earlier owner wrote after its last checkpoint are void.
  if (redis.call('HGET', head, 'feed') or '') ~= after then redis.call('UNLINK', feed) end
  redis.call('XADD', feed, id, 'after', after, 'cursor', cursor, 'contents', contents)
  redis.call('HSET', head, 'feed', cursor)
elseif step == 'trim' then
  redis.call('XTRIM', feed, 'MINID', ARGV[4])
elseif step == 'report' then
  if #ARGV > 4 then redis.call('HSET', head, unpack(ARGV, 5)) end
  redis.call('SET', alive, owner, 'PX', ARGV[4])
end
return 1
