// The embedded relay beside Express, BullMQ and Redis.
import { closeSync, fdatasyncSync, openSync, writeSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { startBaseline } from "../baseline/stack.mjs";
import { App, flood, payloads, quietLatency, SECRET } from "../rig/load.mjs";
import { cleanUp, scratch, until } from "../rig/processes.mjs";
import { Relay } from "../rig/relay.mjs";
import { figure, median, table, time } from "../rig/report.mjs";

/**
 * @typedef {object} Contender
 * @property {string} url
 * @property {() => number} peakMemory
 * @property {(app: App, concurrency: number) => Promise<import("../rig/processes.mjs").Program>} forward
 */

const SECONDS = 4;

/** Each figure is the median of this many, and the contenders take turns. */
const ROUNDS = Number(process.env.LIVEWELL_BENCH_ROUNDS ?? 3);

/** A target below 1 is an upper bound. */
const MEASURES = /** @type {const} */ ([
  ["ingest", "Durable ingest, 64 connections (a second)", 4],
  ["drain", "Backlog drained one at a time, in order (a second)", 4],
  ["through", "Flood from sender to app, concurrency 16 (a second)", 2],
  ["quiet", "Sender to app when quiet, median (ms)", 1 / 3],
  ["memory", "Peak memory during ingest (MB)", 1 / 6],
]);

/** With `everything`, it checks signatures, drops duplicates and has hard limits. @param {boolean} everything @returns {Promise<Contender>} */
async function startLivewell(everything) {
  const relay = await Relay.start();
  if (everything) await relay.api("PATCH", "/limits", { monthly_deliveries: 1e9, daily_bytes: 1e12 });
  return {
    url: await relay.queue("orders", everything ? { provider: "github", secret: SECRET, dedupe: true } : {}),
    peakMemory: () => relay.program.peakMemory(),
    forward: (app, concurrency) => relay.listen("orders", app, concurrency),
  };
}

/** @param {() => Promise<Contender>} start @param {App} app */
async function measure(start, app) {
  let contender = await start();
  const warm = await flood(contender.url, 1);
  const { answered, rate: ingest } = await flood(contender.url, SECONDS);
  const memory = contender.peakMemory();
  await contender.forward(app.reset(), 1);
  await until("a drain", () => app.count >= warm.answered + answered || (app.count > 0 && app.last - app.first > SECONDS * 1000));
  const drain = app.rate();
  await cleanUp();

  contender = await start();
  await contender.forward(app.reset(), 16);
  await app.receives((await flood(contender.url, SECONDS)).answered);
  const through = app.rate();
  // After the flood, so that Node has compiled its hot paths. wrk leaves some requests uncounted.
  await until("quiet", () => performance.now() - app.last > 500);
  const quiet = await quietLatency(contender.url, app, 200);
  await cleanUp();
  return { ingest, drain, through, quiet, memory };
}

/** What any relay that stores a webhook before it passes it on must spend. @param {App} app */
async function floor(app) {
  const [file, flushes] = [openSync(`${scratch()}/log`, "w"), /** @type {number[]} */ ([])];
  writeSync(file, Buffer.alloc(1 << 20));
  for (const body of payloads.slice(0, 50)) {
    await sleep(10);
    flushes.push(await time(async () => (writeSync(file, body, 0, body.length, 0), fdatasyncSync(file))));
  }
  closeSync(file);
  const direct = await quietLatency(app.url, app, 50);
  console.log(`With no relay, sender to app takes ${figure(direct)} ms, and a write and flush ${figure(median(flushes))} ms.`);
}

export async function compare() {
  const app = await App.start();
  /** @type {Awaited<ReturnType<typeof measure>>[][]} */
  const rounds = [];
  while (rounds.length < ROUNDS) {
    const round = [];
    for (const start of [startBaseline, () => startLivewell(false), () => startLivewell(true)]) round.push(await measure(start, app));
    rounds.push(round);
  }
  const rows = MEASURES.map(([key, name, target]) => {
    const [theirs, ...sides] = [0, 1, 2].map((side) => median(rounds.map((round) => round[side][key])));
    const cells = sides.flatMap((ours, side) => {
      const ratios = rounds.map((round) => round[side + 1][key] / round[0][key]).sort((a, b) => a - b);
      const met = target < 1 ? ours / theirs <= target : ours / theirs >= target;
      return [ours, `${figure(ours / theirs)} (${figure(ratios[0])} to ${figure(ratios[ratios.length - 1])}), ${met ? "met" : "missed"}`];
    });
    return [name, theirs, ...cells, target];
  });
  table(["Measure", "Baseline", "Livewell", "Ratio (by round)", "Every feature on", "Ratio (by round)", "Target"], rows);
  await floor(app);
}
