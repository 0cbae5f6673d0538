// The work that the stack does on AWS, which the program in ../aws counts.
import { execFileSync } from "node:child_process";
import { ROOT } from "../rig/processes.mjs";

/** @param {string[]} args */
function cargo(...args) {
  const env = { ...process.env, NODE_PATH: `${ROOT}/target/bench/node_modules` };
  execFileSync("cargo", args, { cwd: ROOT, env, stdio: "inherit" });
}

const COUNTER = ["run", "--quiet", "--locked", "--package", "livewell-cost", "--"];

export async function aws() {
  cargo(...COUNTER);
  for (const extra of ["dedupe", "monthly-limit", "daily-limit"]) {
    console.log(`\n### With ${extra}\n`);
    cargo(...COUNTER, "--with", extra, "quiet");
  }
}

export async function coldStart() {
  cargo("build", "--quiet", "--locked", "--release", "--package", "livewell-ingest");
  cargo(...COUNTER, "cold-start", `${ROOT}/target/release/livewell-ingest`);
}
