// Payloads, the senders, and the app.
import { createHmac, randomBytes, randomUUID } from "node:crypto";
import { once } from "node:events";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { connect } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { output, scratch, until } from "./processes.mjs";
import { median } from "./report.mjs";

export const SECRET = "a secret for benchmarks";

/** The targets were set for payloads of this average size. */
const AVERAGE_BYTES = 3400;

/** @param {Buffer[]} bodies */
export const average = (bodies) => bodies.reduce((sum, body) => sum + body.length, 0) / bodies.length;

/** A JSON event of exactly this size. @param {number} size */
export function json(size) {
  const start = '{"type":"order.paid","fill":"';
  return Buffer.from(`${start}${randomBytes(size).toString("hex").slice(0, size - start.length - 2)}"}`);
}

/** The corpus without its largest files, or made-up events if there is none. @param {string | undefined} dir */
function choose(dir) {
  if (!dir) return Array.from({ length: 33 }, (_, n) => json(200 + 200 * n));
  const names = readdirSync(dir, { recursive: true, encoding: "utf8" }).filter((name) => name.endsWith(".json"));
  const all = names.sort().map((name) => readFileSync(`${dir}/${name}`));
  if (all.length === 0) throw new Error("LIVEWELL_CORPUS names a folder with no JSON files");
  const kept = all.toSorted((a, b) => a.length - b.length);
  while (kept.length > 1 && average(kept.slice(0, -1)) >= AVERAGE_BYTES) kept.pop();
  return all.filter((body) => kept.includes(body));
}

export const payloads = choose(process.env.LIVEWELL_CORPUS);

/** @param {Buffer} body */
export const signature = (body) => `sha256=${createHmac("sha256", SECRET).update(body).digest("hex")}`;

/** A whole request as GitHub would send it. @param {string} url @param {Buffer} body */
function webhook(url, body, eventId = "EVENT_ID") {
  const { host, pathname } = new URL(url);
  const head = [
    `POST ${pathname} HTTP/1.1`,
    `Host: ${host}`,
    "Content-Type: application/json",
    `Content-Length: ${body.length}`,
    "X-GitHub-Event: push",
    `X-GitHub-Delivery: ${eventId}`,
    `X-Hub-Signature-256: ${signature(body)}`,
  ];
  return Buffer.concat([Buffer.from(`${head.join("\r\n")}\r\n\r\n`), body]);
}

/**
 * Sends as fast as it is answered. Any answer but a 2xx is an error.
 * @param {string} url @param {number} seconds
 * @returns {Promise<{answered: number, rate: number, p99: number}>}
 */
export async function flood(url, seconds, bodies = payloads, connections = 64) {
  const file = `${scratch()}/requests`;
  writeFileSync(file, Buffer.concat(bodies.flatMap((body) => [webhook(url, body), Buffer.of(0)])));
  const options = ["-t1", `-c${connections}`, `-d${seconds}s`, "--timeout", "10s", "-s", `${import.meta.dirname}/load.lua`];
  const text = await output("wrk", [...options, url, "--", file, randomBytes(8).toString("hex")]);
  const result = JSON.parse(text.subarray(text.lastIndexOf("{")).toString());
  if (result.errors > 0 || result.answered === 0) throw new Error(`the flood was not all taken: ${text}`);
  return { ...result, rate: result.answered / result.seconds };
}

/** Floods until about this many are stored, and no fewer. @param {string} url @param {number} count */
export async function fill(url, count, bodies = payloads) {
  let sent = 0;
  for (let seconds = 1; sent < count; ) {
    const { answered, rate } = await flood(url, seconds, bodies);
    sent += answered;
    seconds = Math.min(10, Math.max(1, Math.floor((count - sent) / rate)));
  }
  return sent;
}

/** Reads each body and answers 200. */
export class App {
  url = "";
  count = 0;
  /** When the first and the last body since `reset` had come. */
  first = 0;
  last = 0;

  static async start() {
    const app = new App();
    const server = createServer((request, response) => {
      request.resume().on("end", () => {
        app.last = performance.now();
        if (app.count++ === 0) app.first = app.last;
        response.end();
      });
    });
    await once(server.listen(0, "127.0.0.1").unref(), "listening");
    app.url = `http://127.0.0.1:${/** @type {import("node:net").AddressInfo} */ (server.address()).port}`;
    // So that whoever is measured first does not pay for compiling it.
    await flood(app.url, 1);
    await sleep(100);
    return app.reset();
  }

  reset() {
    this.count = 0;
    return this;
  }

  /** @param {number} count */
  receives(count) {
    return until(`the app to get ${count} webhooks`, () => this.count >= count);
  }

  /** Webhooks a second, from the first to the last. */
  rate() {
    return (1000 * (this.count - 1)) / (this.last - this.first);
  }
}

/**
 * The median time from sending a lone webhook until the app has it `copies` times, in milliseconds.
 * @param {string} url @param {App} app @param {number} count
 */
export async function quietLatency(url, app, count, bodies = payloads, copies = 1) {
  const socket = connect({ host: "127.0.0.1", port: Number(new URL(url).port), noDelay: true }).resume();
  await once(socket, "connect");
  const times = [];
  for (let n = 0; n < count; n++) {
    const request = webhook(url, bodies[n % bodies.length], randomUUID());
    app.reset();
    const start = performance.now();
    socket.write(request);
    await sleep(10);
    await app.receives(copies);
    times.push(app.last - start);
    await sleep(copies);
  }
  socket.destroy();
  return median(times);
}
