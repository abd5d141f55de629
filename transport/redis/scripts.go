package redis

import (
	"context"

	redigo "github.com/gomodule/redigo/redis"
)

// released is the consumer that keeps entries which were handed back, in their
// old place. They look idle for ever, so that PHP takes them too.
const released = "worker-released"

// A script is atomic, but is not undone by an error: each stores a message in
// its new place before it takes it from the old.
type script struct {
	*redigo.Script
	source string
}

// newScript makes one whose keys are a stream and its delayed messages.
func newScript(body string) script { return script{redigo.NewScript(2, prelude+body), prelude + body} }

// load lets the rest of a pipeline call the script by its hash.
func (s script) load() command { return command{"SCRIPT", redigo.Args{"LOAD", s.source}} }

// call is for a pipeline, and may name other keys.
func (s script) call(keys []string, args ...any) command {
	return command{"EVALSHA", redigo.Args{s.Hash(), len(keys)}.AddFlat(keys).Add(args...)}
}

func (c *client) run(ctx context.Context, s script, at *layout, consumer string, args ...any) (any, error) {
	return c.with(ctx, func(conn redigo.Conn) (any, error) {
		return s.Do(conn, append([]any{at.stream, at.delayed(), at.group, consumer}, args...)...)
	})
}

const prelude = `
	local stream, delayed, group, me = KEYS[1], KEYS[2], ARGV[1], ARGV[2]
	local released = '` + released + `'
	local time = redis.call('TIME')
	local now = time[1] * 1000 + math.floor(time[2] / 1000)

	local function store(key, delay, value)
		if delay == '0' then return redis.call('XADD', key, '*', '` + field + `', value) end
		return redis.call('ZADD', key, string.format('%d', now + 1 + delay), value)
	end
	local function mine(id)
		return #redis.call('XPENDING', stream, group, id, id, 1, me) == 1
	end
	local function take(id)
		redis.call('XCLAIM', stream, group, me, 0, id, 'JUSTID')
	end
	local function takeAll(...) -- with XPENDING's filter
		local ids = {}
		for i, pending in ipairs(redis.call('XPENDING', stream, group, ...)) do
			take(pending[1])
			ids[i] = pending[1]
		end
		return ids
	end
	local function remove(consumer) -- which Redis 6 refuses when it is full
		redis.pcall('XGROUP', 'DELCONSUMER', stream, group, consumer)
	end
	local function record(list)
		local fields = {}
		for i = 1, #list, 2 do fields[list[i]] = list[i + 1] end
		return fields
	end
	`

// delayScript stores the value ARGV[4] in KEYS[1], ARGV[3] milliseconds from now by the server's clock.
var delayScript = newScript(`return store(KEYS[1], ARGV[3], ARGV[4])`)

// prepareScript moves what is due into the stream, and takes up to ARGV[3]
// released entries. It returns the milliseconds until the next is due, or -1,
// and their ids. A server that is out of memory may refuse the move, which must
// not stop the claim that would free some.
var prepareScript = newScript(`
	local ids = takeAll('-', '+', ARGV[3], released)
	for _ = 1, 1000 do
		local first = redis.call('ZRANGE', delayed, 0, 0, 'WITHSCORES')
		if #first == 0 then return {-1, ids} end
		if first[2] - now > 0 then return {first[2] - now, ids} end
		local value = first[1]
		if ARGV[4] == '1' and value:sub(1, 2) ~= 's:' then value = 's:' .. #value .. ':"' .. value .. '";' end
		if redis.pcall('XADD', stream, '*', '` + field + `', value).err then return {-1, ids} end
		redis.call('ZREM', delayed, first[1])
	end
	return {1, ids}`)

// replaceScript swaps our entry ARGV[3] for the value ARGV[5] in KEYS[3], and
// returns 0 if it is not ours. Having written once, a script may write past maxmemory.
var replaceScript = newScript(`
	if not mine(ARGV[3]) then return 0 end
	take(ARGV[3])
	store(KEYS[3], ARGV[4], ARGV[5])
	redis.call('XACK', stream, group, ARGV[3])
	if ARGV[6] == '1' then redis.call('XDEL', stream, ARGV[3]) end
	return 1`)

// releaseScript hands back those of the entries ARGV[3...] that are ours.
var releaseScript = newScript(`
	for i = 3, #ARGV do
		if mine(ARGV[i]) then redis.call('XCLAIM', stream, group, released, 0, ARGV[i], 'TIME', 1, 'JUSTID') end
	end
	return 0`)

// renewScript resets the idle time of all that we hold, and returns the ids.
var renewScript = newScript(`return takeAll('-', '+', 100000, me)`)

// leaveScript removes our consumer, unless that would drop an entry.
var leaveScript = newScript(`
	if #redis.call('XPENDING', stream, group, '-', '+', 1, me) == 0 then remove(me) end
	return 0`)

// reapScript takes entries that one consumer has left idle for too long: its
// lease, which one of ours has in its name, or else ARGV[3] milliseconds. It
// returns how many that consumer held, and the ids. It removes ours that are gone.
// Idle time runs on while the server is down, so it must have been up for our lease, ARGV[4].
var reapScript = newScript(`
	local uptime = tostring(redis.pcall('INFO', 'server')):match('uptime_in_seconds:(%d+)') -- rounded either way; INFO may be forbidden
	if uptime and (uptime - 1) * 1000 < tonumber(ARGV[4]) then return {0, {}} end
	for _, consumer in ipairs(redis.call('XINFO', 'CONSUMERS', stream, group)) do
		consumer = record(consumer)
		local lease = consumer.name:match('^worker%-.*%-lease(%d+)$')
		if consumer.name == me or consumer.name == released then
		elseif consumer.pending > 0 then
			local ids = takeAll('IDLE', lease or ARGV[3], '-', '+', 100, consumer.name)
			if #ids > 0 then return {consumer.pending, ids} end
		elseif lease and consumer.idle > tonumber(lease) then
			remove(consumer.name)
		end
	end
	return {0, {}}`)

// trimScript shortens the stream toward ARGV[3] entries, but only by those that every group has handled.
var trimScript = newScript(`
	local excess, oldest = redis.call('XLEN', stream) - ARGV[3], nil
	if excess <= 0 then return 0 end
	for _, g in ipairs(redis.call('XINFO', 'GROUPS', stream)) do
		g = record(g)
		local id = redis.call('XPENDING', stream, g.name)[2] or g['last-delivered-id']
		oldest = math.min(oldest or math.huge, tonumber(id:match('^%d+')))
	end
	return redis.call('XTRIM', stream, 'MINID', '~', string.format('%d', oldest or 0), 'LIMIT', excess)`)

// depthScript returns how many are due, delayed and running, and the oldest's wait in milliseconds.
var depthScript = newScript(`
	local late = redis.call('ZCOUNT', delayed, '-inf', now)
	local waiting = redis.call('ZCARD', delayed) - late
	local since = tonumber(redis.call('ZRANGE', delayed, 0, 0, 'WITHSCORES')[2] or now)
	local length = redis.call('XLEN', stream)
	local g = {pending = 0, ['last-delivered-id'] = '0-0'}
	if length > 0 then
		for _, each in ipairs(redis.call('XINFO', 'GROUPS', stream)) do
			if record(each).name == group then g = record(each) end
		end
	end
	local unread, free = 0, 0
	local first = redis.call('XRANGE', stream, '(' .. g['last-delivered-id'], '+', 'COUNT', 1)[1]
	if first then
		unread = math.max(math.min(g.lag or length, length - g.pending), 1)
		since = math.min(since, tonumber(first[1]:match('^%d+')))
	end
	if g.pending > 0 then
		for _, consumer in ipairs(redis.call('XPENDING', stream, group)[4]) do
			if consumer[1] == released then free = tonumber(consumer[2]) end
		end
	end
	return {late + unread + free, waiting, g.pending - free, math.max(now - since, 0)}`)
