// The page's behaviour: the form, the run that it follows, the hosts, and signing in.

import { Away, SignedOut, ask, hasToken, recall, remember, useToken } from "./requests.js";
import { MIB, count, drawAuditItem, drawHost, drawReport, element, usable } from "./views.js";

const FIELDS = ["source", "language", "cpu", "wall", "memory"];

const byId = (id) => document.getElementById(id);
const bad = (text) => element("span", "bad", text);
const say = (text) => byId("summary").replaceChildren(text);
const pause = () => new Promise((resolve) => setTimeout(resolve, 1000));

let followed = null; // the latest run: its `key` and `request` until the service has given it an `id`
let auditedHost = null;
let heardAt = null;
let refreshes = 0;
const drawn = {};

/** Whether this part of the page is out of date. Redrawing for nothing would take away the focus. */
function changed(part, state) {
  return drawn[part] !== (drawn[part] = JSON.stringify(state));
}

// The form

function addCase({ stdin = "", expected = "" } = {}) {
  const item = byId("case").content.firstElementChild.cloneNode(true);
  item.querySelector(".stdin").value = stdin;
  item.querySelector(".expected").value = expected;
  item.querySelector("button").addEventListener("click", () => item.remove());
  byId("cases").append(item);
  return item;
}

function readForm() {
  const cases = [...byId("cases").children].map((item) => ({
    stdin: item.querySelector(".stdin").value,
    expected: item.querySelector(".expected").value,
  }));
  return { ...Object.fromEntries(FIELDS.map((id) => [id, byId(id).value])), cases };
}

function fillForm(form) {
  if (form.language) byId("language").replaceChildren(new Option(form.language));
  for (const id of FIELDS) byId(id).value = form[id] ?? byId(id).value;
  form.cases.forEach((one) => addCase(one));
}

function requestOf({ source, language, cpu, wall, memory, cases }) {
  const request = { source, language, limits: {} };
  // A typed line has no line feed after it, and `read` in a shell or `fgets` in C expects one.
  if (cases.length) request.inputs = cases.map(({ stdin }) => stdin.replace(/([^\n])$/, "$1\n"));
  if (cases.some(({ expected }) => expected)) request.expected = cases.map(({ expected }) => expected);
  if (cpu) request.limits.cpu_seconds = Number(cpu);
  if (wall) request.limits.wall_seconds = Number(wall);
  if (memory) request.limits.memory_bytes = memory * MIB;
  return request;
}

// The run

function start(event) {
  event.preventDefault();
  if (byId("run").disabled) return;
  const form = readForm();
  const key = crypto.getRandomValues(new Uint32Array(4)).join("-"); // so that sending again starts no second run
  follow({ key, request: requestOf(form), judged: form.cases.map(({ expected }) => expected !== "") });
}

/** Show this run, or none, in place of the last. */
async function follow(run) {
  remember("run", (followed = run));
  byId("results").replaceChildren();
  say(run ? "Sending…" : "Nothing has run yet.");
  showBusy(run !== null);
  while (run && followed === run) {
    try {
      const answer = await advance(run);
      if (followed !== run) return;
      if (answer.finished_at) return finish(run, answer);
      say(answer.status === "queued" ? "waiting for a slot…" : "running…");
    } catch (error) {
      if (followed !== run) return;
      if (!(error instanceof Away || (error instanceof SignedOut && run.id))) {
        remember("run", null);
        return finish(run, { error: error.message });
      }
      say(error instanceof Away ? `reconnecting… (${error.message})` : "Sign in to see this run.");
      await pause();
    }
  }
}

async function advance(run) {
  if (run.id && run.cancelled) return ask(`v1/runs/${run.id}/cancel`, { method: "POST" });
  if (run.id) return ask(`v1/runs/${run.id}?wait=true&timeout=1`);
  const answer = await ask("v1/runs?wait=false", { method: "POST", body: run.request, key: run.key });
  Object.assign(run, { id: answer.id, request: null });
  remember("run", followed);
  return answer;
}

function finish(run, answer) {
  showBusy(false);
  refresh();
  if (!answer.cases) return say(bad(answer.error ?? answer.status));
  const { summary, parts } = drawReport(answer, run.judged);
  byId("results").replaceChildren(...parts);
  say(summary);
}

function showBusy(busy) {
  byId("run").disabled = busy;
  byId("cancel").hidden = !busy;
  byId("cancel").textContent = "Cancel";
}

/** The first click asks the service, however long that takes. A second stops waiting for it. */
function cancel() {
  if (followed.cancelled) return follow(null);
  followed.cancelled = true;
  remember("run", followed);
  byId("cancel").textContent = "Stop waiting";
}

// The hosts

function showChoices(status) {
  byId("cpu").placeholder = status.default_limits.cpu_seconds;
  byId("memory").placeholder = Math.floor(status.default_limits.memory_bytes / MIB);
  const names = [...new Set(status.hosts.flatMap(usable))];
  if (names.length && changed("languages", names)) {
    const chosen = byId("language").value;
    byId("language").replaceChildren(...names.map((name) => new Option(name, name, false, name === chosen)));
  }
}

function showHosts(hosts, note) {
  byId("hosts-note").textContent = note;
  if (!changed("hosts", hosts)) return;
  const choose = (host) => () => {
    auditedHost = host.name;
    refresh();
  };
  byId("hosts").replaceChildren(...hosts.map((host) => drawHost(host, choose(host))));
}

async function showAudit(hosts) {
  const host = hosts.find(({ name }) => name === auditedHost) ?? hosts[0];
  if (!changed("audit", [host?.name, host?.audited_at])) return;
  const audit = host && (await ask(`v1/audit?host=${encodeURIComponent(host.name)}`));
  const when = host && new Date(audit.audited_at).toLocaleString();
  byId("audit-title").textContent = host ? `Audit of ${host.name}, ${when}` : "Audit";
  byId("audit").replaceChildren(...(audit?.items ?? []).map(drawAuditItem));
}

async function refresh() {
  const turn = ++refreshes;
  try {
    const status = await ask("v1/status");
    if (turn !== refreshes) return;
    heardAt = new Date();
    showSignIn(false);
    byId("load").textContent =
      `${status.running} running · ${status.queued} waiting · ` +
      `${count(status.slots, "slot")} on ${count(status.hosts.length, "host")}`;
    showChoices(status);
    showHosts(status.hosts, status.hosts.length ? "" : "The pool has no worker.");
    await showAudit(status.hosts);
  } catch (error) {
    if (turn !== refreshes) return;
    const away = error instanceof Away;
    if (error instanceof SignedOut) showSignIn(true);
    byId("load").replaceChildren(bad(away ? `Reconnecting… (${error.message})` : error.message));
    showHosts([], away && heardAt ? `Unknown since ${heardAt.toLocaleTimeString()}.` : "");
    showAudit([]);
  }
}

async function keepRefreshing() {
  if (!document.hidden) await refresh();
  setTimeout(keepRefreshing, 2000);
}

// Signing in

function showSignIn(needed) {
  byId("sign-in").hidden = !needed;
  byId("sign-out").hidden = needed || !hasToken();
}

function signIn(event) {
  event.preventDefault();
  try {
    useToken(byId("token").value);
    byId("token").value = byId("token-error").textContent = "";
    refresh();
  } catch (error) {
    byId("token-error").textContent = error.message;
  }
}

function signOut() {
  useToken("");
  follow(null);
  showSignIn(true);
  refresh();
}

byId("submission").addEventListener("submit", start);
byId("submission").addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) byId("submission").requestSubmit();
});
byId("add-case").addEventListener("click", () => addCase().querySelector("textarea").focus());
byId("cancel").addEventListener("click", cancel);
byId("sign-in").addEventListener("submit", signIn);
byId("sign-out").addEventListener("click", signOut);
addEventListener("pagehide", () => remember("form", readForm()));

fillForm(recall("form") ?? { cases: [{ stdin: "1 2" }, { stdin: "30 12" }] });
follow(recall("run"));
keepRefreshing();
