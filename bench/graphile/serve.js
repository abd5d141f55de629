// Graphile Worker as a contender. It answers the requests of ../protocol.go as ../serve.go does.
import { createInterface } from "node:readline";
import { setImmediate as yieldOnce, setTimeout as sleep } from "node:timers/promises";
import { Logger, makeWorkerUtils, run } from "graphile-worker";

const nanosecondsPerMillisecond = 1e6;
const firstNumber = 1e8;
const localQueueSize = Number(process.argv[2]);
const connectionString = process.env.BENCH_DSN;
const logger = new Logger(() => (level, text) => {
  if (level === "error") console.error(text);
});

// Microseconds on a clock that all processes share, with as many digits as Unix time has.
const now = () => 1e15 + Number(process.hrtime.bigint() / 1000n);

const utils = await makeWorkerUtils({ connectionString, logger, maxPoolSize: 64 });
await utils.migrate();
let handled = 0;
let slept = 0;
let violations = 0;
const latencies = [];

console.log("{}");
for await (const line of createInterface({ input: process.stdin })) {
  console.log(JSON.stringify((await answer(JSON.parse(line))) ?? {}));
}
process.exit(0);

function answer(request) {
  if (request.dispatch) return dispatch(request.dispatch);
  if (request.consume) return consume(request.consume);
  if (request.pending) return pending();
  return awaitHandled(request.await);
}

async function dispatch({ count, bytes, callers, batch, keys, pause }) {
  const text = randomText(bytes - JSON.stringify({ sent: now(), n: firstNumber, text: "" }).length);
  const queueName = (number) => (keys ? String(number % keys) : undefined);
  let taken = 0;

  async function caller() {
    while (taken < count) {
      const first = taken;
      const length = Math.min(batch || 1, count - first);
      taken += length;
      if (pause) await sleep((pause / nanosecondsPerMillisecond) * (0.5 + Math.random()));
      const sent = now();
      const payload = (number) => ({ sent, n: firstNumber + number, text });
      if (batch) {
        await utils.addJobs(Array.from({ length }, (_, i) => ({ identifier: "bench", payload: payload(first + i), queueName: queueName(first + i) })));
      } else {
        await utils.addJob("bench", payload(first), { queueName: queueName(first) });
      }
    }
  }
  await Promise.all(Array.from({ length: callers }, caller));
}

function randomText(length) {
  return Array.from({ length }, () => String.fromCharCode(97 + Math.floor(Math.random() * 26))).join("");
}

async function consume({ concurrency, sleep: work, timed, keys }) {
  const finished = new Array(keys).fill(0);

  // As in ../order.go.
  async function watch(number) {
    const key = number % keys;
    const earlier = Math.floor(number / keys);
    const before = finished[key];
    await yieldOnce();
    if (finished[key]++ !== earlier || before !== earlier) violations++;
  }

  async function bench(payload) {
    if (timed) latencies.push((now() - payload.sent) * 1000);
    if (keys) await watch(payload.n - firstNumber);
    if (work) {
      const began = now();
      await sleep(work / nanosecondsPerMillisecond);
      slept += (now() - began) * 1000;
    }
    handled++;
  }
  const worker = {
    concurrentJobs: concurrency || 24,
    maxPoolSize: 25,
    localQueue: { size: localQueueSize },
    completeJobBatchDelay: 0,
    failJobBatchDelay: 0,
    // Nothing announces that a key is free again, so a keyed drain would spend its time waiting for the next poll.
    ...(timed ? {} : { pollInterval: 5 }),
  };
  await run({ connectionString, logger, noHandleSignals: true, taskList: { bench }, parsedCronItems: [], preset: { worker } });
}

async function awaitHandled(count) {
  while (handled < count) await sleep(2);
  return { count: handled, latencies: latencies.splice(0), slept, violations };
}

async function pending() {
  const { rows } = await utils.withPgClient((client) => client.query("SELECT count(*)::int AS count FROM graphile_worker._private_jobs"));
  return rows[0];
}
