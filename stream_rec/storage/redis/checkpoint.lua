-- The atomic steps of one partition's checkpoint; checkpoints.py says how they fit together.
-- ARGV is the step's name, then its arguments. A full Redis refuses a script only at its first
-- write, and only if that write takes memory: so no step stops halfway, and folding always works.
local head, staged, rows, alive = unpack(KEYS)
local step = ARGV[1]
local owner, version, unfolded = unpack(redis.call('HMGET', head, 'owner', 'version', 'unfolded'))
version = version or '0'

if step == 'fold' then
  local piece = unfolded and redis.call('HRANDFIELD', staged, ARGV[2]) or {}
  local room = tonumber(ARGV[3])
  for _, field in ipairs(piece) do
    local value = redis.call('HGET', staged, field)
    redis.call('HDEL', staged, field)
    if value == '' then
      redis.call('HDEL', rows, field)
    else
      redis.call('HSET', rows, field, value)
    end
    room = room - #value
    if room <= 0 then break end
  end
  if unfolded and #piece == 0 then redis.call('HDEL', head, 'unfolded') end
  return #piece
elseif step == 'peek' then
  local found = {}
  for at = 2, #ARGV do
    found[at - 1] = unfolded and redis.call('HGET', staged, ARGV[at])
      or redis.call('HGET', rows, ARGV[at])
  end
  return found
elseif step == 'claim' then
  if not unfolded and redis.call('EXISTS', staged) == 1 then redis.call('UNLINK', staged) end
  redis.call('HSET', head, 'owner', ARGV[2], 'round', 0)
  return 1
end

-- The fence. Each write also names the one before it, which exposes a Redis that lost that one.
if owner ~= ARGV[2] then return 0 end

if step == 'report' then
  if redis.call('HGET', head, 'round') ~= ARGV[3] then return 0 end
  redis.call('HSET', head, 'round', ARGV[3] + 1, unpack(ARGV, 5))
  redis.call('SET', alive, owner, 'PX', ARGV[4])
elseif version ~= ARGV[3] or unfolded then
  return 0
elseif step == 'stage' then
  redis.call('HSET', staged, unpack(ARGV, 4))
elseif step == 'commit' then
  if redis.call('HLEN', staged) ~= tonumber(ARGV[4]) then return 0 end
  redis.call('HSET', head, 'version', version + 1, 'position', ARGV[5], 'unfolded', 1)
end
return 1
