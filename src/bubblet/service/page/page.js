// Whatever comes from a program or a host is put in the page as text, by `element`, and never as markup.

const MIB = 1 << 20;
const MOST_SHOWN = 100_000; // characters of one stream
const byId = (id) => document.getElementById(id);

let token = sessionStorage.getItem("token") ?? "";
let runId = null;
let auditedHost = null;
const drawn = {};

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

const row = (...cells) => element("tr", "", ...cells.map((cell) => element("td", "", cell)));
const mark = (text, good) => element("span", good ? "good" : "bad", text.replaceAll("_", " "));
const mebibytes = (bytes) => `${(bytes / MIB).toFixed(1)} MiB`;
const count = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;

/** Whether this part of the page is out of date. Redrawing for nothing would take away the focus. */
function changed(part, state) {
  return drawn[part] !== (drawn[part] = JSON.stringify(state));
}

async function ask(path, method = "GET", body = undefined) {
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  // Built from `origin`, since `fetch` refuses an address that has credentials in it.
  const url = new URL(path, location.origin + location.pathname);
  const response = await fetch(url, { method, headers, body: JSON.stringify(body) });
  const answer = await response.json();
  if (response.status === 401) {
    byId("sign-in").hidden = false;
    throw new Error(token ? answer.error : "This service needs a token.");
  }
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

function addCase(stdin = "") {
  const item = byId("case").content.firstElementChild.cloneNode(true);
  item.querySelector(".stdin").value = stdin;
  item.querySelector("button").addEventListener("click", () => item.remove());
  byId("cases").append(item);
  return item;
}

function readSubmission() {
  const values = (selector) => [...document.querySelectorAll(`#cases ${selector}`)].map((box) => box.value);
  const request = { source: byId("source").value, language: byId("language").value, limits: {} };
  const expected = values(".expected");
  // A typed line has no line feed after it, and `read` in a shell or `fgets` in C expects one.
  if (expected.length) request.inputs = values(".stdin").map((text) => text.replace(/([^\n])$/, "$1\n"));
  if (expected.some(Boolean)) request.expected = expected;
  if (byId("cpu").value) request.limits.cpu_seconds = Number(byId("cpu").value);
  if (byId("memory").value) request.limits.memory_bytes = byId("memory").value * MIB;
  return request;
}

function showCase(title, result) {
  const state = result.verdict ?? result.outcome;
  const facts = [
    `${(result.cpu_seconds * 1000).toFixed(0)} ms CPU`,
    mebibytes(result.memory_bytes),
    result.exit_code && `exit status ${result.exit_code}`,
    result.signal && `signal ${result.signal}`,
    result.limits_hit.length && `reached ${result.limits_hit.join(", ")}`,
  ];
  const heading = element("div", "row", element("strong", "", title), mark(state, passed(result)));
  if (result.wall_seconds) heading.append(element("p", "", facts.filter(Boolean).join(" · ")));
  const article = element("article", "", heading);
  if (result.detail) article.append(element("p", "", result.detail));
  for (const stream of ["stdout", "stderr"]) {
    const text = result[stream];
    if (text) article.append(element("pre", stream, text.slice(0, MOST_SHOWN)));
    if (text.length > MOST_SHOWN) article.append(element("p", "", `${text.length - MOST_SHOWN} more characters`));
  }
  return article;
}

const passed = (result) => ["ok", "accepted"].includes(result.verdict ?? result.outcome);

function showReport(report, expected) {
  // A case whose expected output was left empty is not judged.
  const cases = report.cases.map((one, at) => (expected?.[at] ? one : { ...one, verdict: null, detail: null }));
  const compiler = report.compile;
  const spoke = compiler && (compiler.stdout || compiler.stderr || !passed(compiler));
  byId("results").append(
    ...(spoke ? [showCase("Compiler", compiler)] : []),
    ...cases.map((one, at) => showCase(`Case ${at + 1}`, one)),
  );
  return `${cases.filter(passed).length} of ${count(cases.length, "case")} passed`;
}

async function run(event) {
  event.preventDefault();
  if (byId("run").disabled) return;
  const say = (text) => byId("summary").replaceChildren(text);
  byId("run").disabled = true;
  byId("results").replaceChildren();
  say("Sending…");
  try {
    const request = readSubmission();
    let answer = await ask("v1/runs?wait=false", "POST", request);
    runId = answer.id;
    byId("cancel").hidden = false;
    while (!answer.finished_at) {
      say(`${answer.status}…`);
      answer = await ask(`v1/runs/${runId}?wait=true&timeout=1`);
    }
    say(answer.cases ? showReport(answer, request.expected) : mark(answer.error ?? answer.status, false));
  } catch (error) {
    say(element("span", "bad", error.message));
  }
  byId("run").disabled = false;
  byId("cancel").hidden = true;
}

const usable = (host) => Object.keys(host.languages).filter((name) => !host.languages[name]);

function showHost(host) {
  const name = element("button", "link", host.name);
  name.title = "Show this host's audit";
  name.addEventListener("click", () => {
    auditedHost = host.name;
    refresh();
  });
  return row(
    name,
    host.profile,
    mark(host.audit_held ? "held" : "failed", host.audit_held),
    `${host.running_cases} of ${host.slots}`,
    host.processes,
    host.cgroups,
    mebibytes(host.scratch_bytes),
    Object.values(host.runs).reduce((sum, runs) => sum + runs, 0),
    usable(host).join(" "),
  );
}

function showChoices(status) {
  byId("cpu").placeholder = status.default_limits.cpu_seconds;
  byId("memory").placeholder = Math.floor(status.default_limits.memory_bytes / MIB);
  const names = [...new Set(status.hosts.flatMap(usable))];
  if (names.length && changed("languages", names)) {
    const chosen = byId("language").value;
    byId("language").replaceChildren(...names.map((name) => new Option(name, name, false, name === chosen)));
  }
}

async function showAudit(hosts) {
  const host = hosts.find(({ name }) => name === auditedHost) ?? hosts[0];
  if (!changed("audit", [host?.name, host?.audited_at])) return;
  const audit = host && (await ask(`v1/audit?host=${encodeURIComponent(host.name)}`));
  const when = host && new Date(audit.audited_at).toLocaleString();
  byId("audit-title").textContent = host ? `Audit of ${host.name}, ${when}` : "Audit";
  const items = audit?.items ?? [];
  byId("audit").replaceChildren(...items.map((i) => row(i.id, mark(i.status, i.status === "held"), i.mechanism)));
}

async function refresh() {
  try {
    const status = await ask("v1/status");
    byId("sign-in").hidden = true;
    byId("load").textContent =
      `${status.running} running · ${status.queued} queued · ` +
      `${count(status.slots, "slot")} on ${count(status.hosts.length, "host")}`;
    showChoices(status);
    if (changed("hosts", status.hosts)) byId("hosts").replaceChildren(...status.hosts.map(showHost));
    await showAudit(status.hosts);
  } catch (error) {
    delete drawn.audit;
    byId("load").replaceChildren(element("span", "bad", error.message));
  }
}

byId("submission").addEventListener("submit", run);
byId("submission").addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) byId("submission").requestSubmit();
});
byId("add-case").addEventListener("click", () => addCase().querySelector("textarea").focus());
byId("cancel").addEventListener("click", () => ask(`v1/runs/${runId}/cancel`, "POST"));
byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  token = byId("token").value.trim();
  sessionStorage.setItem("token", token);
  refresh();
});
addCase("1 2");
addCase("30 12");
refresh();
setInterval(() => document.hidden || refresh(), 2000);
