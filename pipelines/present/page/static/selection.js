// Which runs match the filter, which are chosen, and the name and colour of each.

const DEFAULT_RUNS = 8;
const RUNNING_SECONDS = 1800;
const SEVERITIES = ["error", "warning", "info"];
const PALETTE = ["#3b7dd8", "#ee7f1b", "#2ba05a", "#a069d6", "#14aebf", "#dd4f5f", "#b08d12", "#dd6fc0", "#8d6748", "#76849b"];
const FILTER_HINT = "Words of a name, or tag:KEY=VALUE, state:running, finding:kl_spike, learning_rate>1e-6";

const colorAt = (at) => PALETTE[at] ?? `hsl(${Math.round((at * 137.508) % 3600) / 10}, ${50 + (at % 4) * 9}%, ${44 + (at % 3) * 8}%)`;
const colors = new Map();
// Live runs would otherwise change places, and drop out of the charts, whenever one logs.
const arrivals = new Map();

/** A run keeps its colour for as long as it stays chosen. */
function giveColors(names) {
  const kept = new Set(names);
  for (const name of colors.keys()) if (!kept.has(name)) colors.delete(name);
  const taken = new Set(colors.values());
  let free = 0;
  for (const name of names.filter((one) => !colors.has(one))) {
    while (taken.has(free)) free++;
    colors.set(name, free++);
  }
}

const colorOf = (name) => colorAt(colors.get(name) ?? 0);

function stateOf(run) {
  if (run.status !== "unfinished") return run.status;
  return run.updated_at > now() - RUNNING_SECONDS ? "running" : "idle";
}

/** All runs, the `matching` and the `chosen` ones, and a `find` that knows merged ids too. */
async function readRuns() {
  const [rows, findings] = await Promise.all([ask("runs"), ask("findings")]);
  for (const { run_id } of rows.toReversed()) if (!arrivals.has(run_id)) arrivals.set(run_id, arrivals.size);
  const all = rows.map((row) => ({ ...row, state: stateOf(row), findings: [] }));
  all.sort((a, b) => arrivals.get(b.run_id) - arrivals.get(a.run_id));
  const byId = new Map([...all.flatMap((run) => run.merged_ids.map((id) => [id, run])), ...all.map((run) => [run.run_id, run])]);
  for (const finding of findings) byId.get(finding.run_id)?.findings.push(finding);
  const start = sharedStart(all.map((run) => run.run_id));
  for (const run of all) run.name = run.run_id.slice(start);

  const tests = await Promise.all((textOf("filter").match(/(?:[^\s"]|"[^"]*")+/g) ?? []).map(filterTest));
  const matching = all.filter((run) => tests.every((test) => test(run)));
  const chosen = place.values.has("runs")
    ? [...new Set(listOf("runs").flatMap((id) => byId.get(id) ?? []))]
    : matching.slice(0, textOf("filter") || warehouse.embedded?.view.is_plot ? mostDrawn() : DEFAULT_RUNS);
  giveColors(idsOf(chosen));
  return { all, matching, chosen, find: (id) => byId.get(id) };
}

const mostDrawn = () => (warehouse.embedded?.view.is_plot ? Infinity : 100);
const idsOf = (runs) => runs.map((run) => run.run_id);

/** How much of the ids says nothing, being folders that all share. */
function sharedStart([first = "", ...others]) {
  let shared = first.slice(0, first.lastIndexOf("/") + 1);
  while (others.some((id) => !id.startsWith(shared))) shared = shared.replace(/[^/]*\/$/, "");
  return shared.length;
}

async function filterTest(word) {
  const text = word.replaceAll('"', "");
  const [, kind, rest] = text.match(/^(tag|state|finding):(.*)$/s) ?? [];
  if (kind === "tag") return (run) => run.tags.some(([key, value]) => rest === key || rest === `${key}=${value}`);
  if (kind === "state") return (run) => run.state === rest;
  if (kind === "finding") return (run) => run.findings.some((one) => [one.kind, one.severity, ""].includes(rest));
  const words = (run) => [run.run_id, run.algorithm, run.model, run.owner, ...run.findings.map((one) => one.kind)];
  const isNamed = (run) => words(run).some((one) => one?.toLowerCase().includes(text.toLowerCase()));
  const [, key, relation, wanted] = text.match(/^(.+?)(<=|>=|!=|=|<|>)(.+)$/s) ?? [];
  if (!key) return isNamed;
  const values = await ask("setting", { key });
  // Hydra's folders have names such as `lr=0.1`.
  return (run) => ((values[run.run_id] ?? null) === null ? isNamed(run) : holds(values[run.run_id], relation, wanted));
}

function holds(value, relation, wanted) {
  const areNumbers = [value, wanted].every((one) => one.trim() && !Number.isNaN(Number(one)));
  const [a, b] = [value, wanted].map((one) => (areNumbers ? Number(one) : one.toLowerCase()));
  return { "=": a === b, "!=": a !== b, "<": a < b, ">": a > b, "<=": a <= b, ">=": a >= b }[relation];
}

const filterInput = (properties = {}) =>
  textInput("filter", "Filter the runs", { placeholder: "Filter the runs", title: FILTER_HINT, ...properties }, { rows: null });

function tickBox(run) {
  const isChosen = colors.has(run.run_id);
  const input = element("input", { type: "checkbox", checked: isChosen, "aria-label": run.run_id });
  if (isChosen) input.style = `--own: ${colorOf(run.run_id)}`;
  input.onchange = () => {
    const others = [...colors.keys()].filter((id) => id !== run.run_id);
    change({ runs: input.checked ? [...others, run.run_id] : others });
  };
  return input;
}

const choosers = () => [
  button("Select all", async () => change({ runs: idsOf((await readRuns()).matching) }), { title: "All that match the filter" }),
  button("None", () => change({ runs: [] }), { "aria-label": "Select none" }),
];

const runLink = (run, text = run.name) => link(text, address("run", { run: run.run_id }), { title: run.run_id });
const findingBadge = (finding) => badge(finding.is_acknowledged ? "info" : finding.severity, finding.kind);

/** One for each kind. The gravest come first, and give their kind its colour. */
const findingBadges = (findings) =>
  findings.filter((one) => one === findings.find(({ kind }) => kind === one.kind)).map(findingBadge);

function noRuns({ all }) {
  return notice(
    all.length
      ? `No run matches the filter. Clear it, or try: ${FILTER_HINT}.`
      : "The warehouse has no runs yet. Start `runlake ui` with the folder of your logs, and they show as they are written.",
  );
}
