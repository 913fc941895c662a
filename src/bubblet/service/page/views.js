// Drawing results and hosts. Whatever comes from a program or a host goes in as text, never as markup.

export const MIB = 1 << 20;
const MOST_SHOWN = 100_000; // characters of one stream
const LIMITS = {
  cpu_seconds: "the CPU time limit",
  wall_seconds: "the wall time limit",
  memory_bytes: "the memory limit",
  processes: "the process limit",
  output_bytes: "the output limit",
  disk_bytes: "the disk limit",
  total_seconds: "the time limit for all cases together",
  total_output_bytes: "the output limit for all cases together",
};

export function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

export const count = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;
export const usable = (host) => Object.keys(host.languages).filter((name) => !host.languages[name]);

const row = (...cells) => element("tr", "", ...cells.map((cell) => element("td", "", cell)));
const mark = (text, good) => element("span", good ? "good" : "bad", text.replaceAll("_", " "));
const mebibytes = (bytes) => `${(bytes / MIB).toFixed(1)} MiB`;
const duration = (seconds) => (seconds < 1 ? `${(seconds * 1000).toFixed(0)} ms` : `${seconds.toFixed(2)} s`);
const isGood = (result) => ["ok", "accepted"].includes(result.verdict ?? result.outcome);

function drawCase(title, result) {
  const facts = [
    `${duration(result.wall_seconds)} wall time`,
    `${duration(result.cpu_seconds)} CPU`,
    mebibytes(result.memory_bytes),
    result.exit_code && `exit status ${result.exit_code}`,
    result.signal && `signal ${result.signal}`,
  ];
  const state = mark(result.verdict ?? result.outcome, isGood(result));
  const heading = element("div", "row", element("strong", "", title), state);
  if (result.wall_seconds) heading.append(element("p", "", facts.filter(Boolean).join(" · ")));
  const article = element("article", "", heading);
  const reached = result.limits_hit.map((name) => LIMITS[name] ?? name);
  if (reached.length) article.append(element("p", "", `It reached ${reached.join(" and ")}.`));
  // A failure's detail only repeats the line above.
  if (result.detail && !(reached.length && result.outcome !== "ok")) {
    article.append(element("p", "", result.detail));
  }
  for (const stream of ["stdout", "stderr"]) {
    const text = result[stream];
    if (text) article.append(element("pre", stream, text.slice(0, MOST_SHOWN)));
    if (text.length > MOST_SHOWN) article.append(element("p", "", `${text.length - MOST_SHOWN} more characters`));
  }
  return article;
}

/** A report's summary and its parts. `judged` says which cases were given an expected output. */
export function drawReport(report, judged) {
  const cases = report.cases.map((one, at) => (judged[at] ? one : { ...one, verdict: null, detail: null }));
  const compiler = report.compile;
  const spoke = compiler && (compiler.stdout || compiler.stderr || !isGood(compiler));
  const tally = (some, words) =>
    some.length && `${some.filter(isGood).length} of ${count(some.length, "case")} ${words}`;
  const summary = [
    tally(cases.filter((_, at) => judged[at]), "passed"),
    tally(cases.filter((_, at) => !judged[at]), "with no expected output ran without error"),
  ];
  return {
    summary: summary.filter(Boolean).join("; "),
    parts: [
      ...(spoke ? [drawCase("Compiler", compiler)] : []),
      ...cases.map((one, at) => drawCase(`Case ${at + 1}`, one)),
    ],
  };
}

export function drawHost(host, onChosen) {
  const name = element("button", "link", host.name);
  name.title = "Show this host's audit";
  name.addEventListener("click", onChosen);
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

export const drawAuditItem = (item) => row(item.id, mark(item.status, item.status === "held"), item.mechanism);
