// One lap through the API, the dashboard or the commands. Each lap leaves the relay as it found it.
import { scratch } from "../rig/processes.mjs";
import { Relay } from "../rig/relay.mjs";

/** @typedef {(name: string, work: () => Promise<any>) => Promise<any>} Timed */
/**
 * @typedef {object} Lap
 * @property {Relay} relay
 * @property {{url: string}} app
 * @property {string} request A delivered request, which the lap deletes.
 * @property {string} delivery
 * @property {Timed} timed
 * @property {() => Promise<unknown>} rest
 */

/** Some match everything, and some nothing, which makes a call read as far as it may. */
const FILTERS = ["status=delivered", "status=skipped", "status=failed", "event_type=none.*", "search=nowhere", "group=group-0"];

/** Nothing raises an alert, so this is never called. @param {Lap} lap */
const alertUrl = ({ app }) => `${app.url}/alerts`;

/** @param {string} path @param {Lap} lap */
function fillIn(path, { request, delivery }) {
  return path.replace("{id}", path.includes("deliveries") ? delivery : request).replace("{name}", "spare");
}

/** @param {Lap} lap */
export async function api(lap) {
  const { relay, timed, rest } = lap;
  /** @param {string} method @param {string} path @param {object} [body] */
  const call = (method, path, body) => timed(`${method} ${path}`, () => relay.api(method, fillIn(path, lap), body));
  await timed("GET /health", () => relay.http("GET", "/health"));
  await call("POST", "/sources", { name: "spare", provider: "github", secret: "spare" });
  await call("POST", "/groups", { name: "spare", source: "spare" });
  await call("POST", "/keys", { name: "spare", role: "viewer" });
  const lists = ["/requests", "/deliveries"].flatMap((list) => [list, ...[...FILTERS, "limit=500"].map((it) => `${list}?${it}`)]);
  const details = ["/requests/{id}", "/requests/{id}/body", "/deliveries/{id}", "/sources/{name}"];
  const others = ["/relay", "/sources", "/groups", "/usage", "/alerts", "/overview", "/overview?range=14d", "/keys", "/changes"];
  for (const path of [...lists, ...details, ...others, "/openapi.json"]) await call("GET", path);
  await call("PATCH", "/sources/{name}", { path: "/hooks" });
  await call("POST", "/sources/{name}/rotate");
  await call("POST", "/sources/{name}/reverify");
  await call("PATCH", "/groups/{name}", { paused: true });
  await call("PATCH", "/limits", { monthly_deliveries: null });
  await call("PUT", "/alerts/url", { url: null });
  await call("POST", "/links");
  await call("POST", "/retries", { filter: { status: "skipped", group: "group-0" }, dry_run: true });
  for (const path of ["/deliveries/{id}/retry", "/requests/{id}/resend"]) await call("POST", path).then(rest);
  for (const path of ["/requests/{id}", "/keys/{name}", "/groups/{name}", "/sources/{name}"]) await call("DELETE", path);
}

/** @param {Lap} lap */
export async function pages(lap) {
  const { relay, timed, rest } = lap;
  const headers = { cookie: "", "content-type": "application/x-www-form-urlencoded" };
  /** @param {string} path */
  const get = async (path) => {
    const answer = await timed(`page ${path}`, () => relay.http("GET", fillIn(path, lap), undefined, headers));
    if (answer.headers.location) throw new Error(`${path} leads to ${answer.headers.location}`);
  };
  /** @param {string} path */
  const post = (path, form = "") => timed(`form ${path}`, () => relay.http("POST", fillIn(path, lap), form, headers));
  await get("/login");
  headers.cookie = (await post("/login", `key=${relay.key}`)).headers["set-cookie"][0].split(";")[0];
  await post("/sources", "name=spare&provider=github&secret=spare");
  const lists = ["/requests", "/deliveries"].flatMap((list) => [list, ...FILTERS.map((filter) => `${list}?${filter}`)]);
  const request = ["", "/body", "/curl", "/fixture", "/resend"].map((part) => `/requests/{id}${part}`);
  const sources = ["/sources", "/new-source", "/sources/{name}", "/sources/{name}/url"];
  for (const path of ["/", ...lists, ...request, "/deliveries/{id}", ...sources, "/listeners", "/usage"]) await get(path);
  await post("/sources/{name}", "name=spare&provider=github&path=/hooks");
  await post("/listeners", "group=group-0&paused=false");
  await post("/retries", "take=matching&status=skipped&group=group-0");
  for (const path of ["/usage", "/sources/{name}/rotate", "/sources/{name}/reverify"]) await post(path);
  for (const path of ["/deliveries/{id}/retry", "/requests/{id}/resend"]) await post(path).then(rest);
  for (const path of ["/requests/{id}/delete", "/sources/{name}/delete", "/logout"]) await post(path);
}

/** @param {Lap} lap */
export async function commands(lap) {
  const { relay, app, timed, rest } = lap;
  /** @type {Record<string, string>} */
  const words = { REQUEST: lap.request, DELIVERY: lap.delivery, DIR: scratch(), APP: app.url, URL: relay.url };
  /** @param {string} line @param {string} [input] */
  const run = (line, input) => timed(`livewell ${line}`, () => relay.cli(line.split(" ").map((word) => words[word] ?? word), input));
  const other = await timed("livewell serve (until ready)", () => Relay.start());
  await other.program.stop();
  await run("login URL", relay.key);
  await run("sources create spare --provider github --secret-stdin", "spare");
  await run("alerts set-url", alertUrl(lap));
  const lines = `
    alerts remove-url; alerts; profiles; logout; keygen; completions bash; --help; open --no-browser
    sources list; sources show orders; sources update spare --path /hooks; sources rotate spare; sources reverify spare
    requests list; requests list --search nowhere; requests show REQUEST; requests body REQUEST; requests curl REQUEST
    deliveries list; deliveries list --status skipped; deliveries show DELIVERY
    groups create spare --source spare; groups list; groups pause spare; groups resume spare
    groups update spare --alert-offline 5m; groups forget spare
    usage; limits show; limits set --monthly-deliveries none
    keys create spare --role viewer; keys list; keys revoke spare; changes; doctor
    export REQUEST --dir DIR; replay DIR --forward-to APP; listen spare --ephemeral --forward-to APP -- true`;
  for (const line of lines.trim().split(/\s*[;\n]\s*/)) await run(line);
  for (const line of ["deliveries retry DELIVERY", "requests resend REQUEST", "trigger orders"]) await run(line).then(rest);
  for (const line of ["wait orders --since 2s", "requests delete REQUEST", "sources delete spare --yes"]) await run(line);
  await run("dev --bind 127.0.0.1:0 --data-dir DIR --forward-to APP -- true");
}
