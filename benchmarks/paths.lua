-- For wrk: ask for the paths in a file in turn, and print what live_rig.py reads.
local requests, at = {}, 0

function init(arguments)
  for path in io.lines(arguments[1]) do
    requests[#requests + 1] = wrk.format("GET", path)
  end
end

function request()
  at = at % #requests + 1
  return requests[at]
end

function done(summary, latency)
  local errors = summary.errors
  local failed = errors.connect + errors.read + errors.write + errors.status + errors.timeout
  local rate = 1e6 * summary.requests / summary.duration
  print(rate, latency:percentile(50) / 1000, latency:percentile(99) / 1000, failed)
end
