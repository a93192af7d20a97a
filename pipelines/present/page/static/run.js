// The page of one run: its attempts, settings, checkpoints, notes and files.

const RUN_CHARTS = 6;

pages.run = {
  title: "Run",
  isListed: false,
  build(main) {
    const parts = Object.fromEntries("head findings more attempts checkpoints notes settings files".split(" ").map((name) => [name, box("stack")]));
    const grid = chartGrid();
    let current = null;
    const settingSearch = textInput("setting", "Search the settings", { placeholder: "Search the settings" });
    const body = box(
      "stack",
      parts.findings,
      box("bar", metricSearch(), chartControls()),
      grid,
      parts.more,
      parts.attempts,
      parts.checkpoints,
      box("halves", card("Tags and notes", parts.notes, annotators(() => [current])), card("Settings", box("bar", settingSearch), parts.settings)),
      parts.files,
    );
    fill(main, box("stack", parts.head, body));

    return async (isCurrent) => {
      const run = (await readRuns()).find(textOf("run"));
      body.hidden = !run;
      if (!run) return fill(parts.head, notice("The warehouse has no run of this name. It may have been forgotten; Runs lists the others."));
      const runs = [(current = run.run_id)];
      const [{ [current]: details }, all] = await Promise.all([ask("details", { runs }), ask("metrics", { runs })]);
      if (!isCurrent()) return;
      fill(parts.head, runHead(run));
      fill(parts.findings, run.findings.length > 0 && findingsTable(run.findings));
      fill(parts.attempts, attemptsCard(details));
      fill(parts.notes, annotations(run, details));
      fill(parts.settings, settingsTable(details));
      fill(parts.files, filesCard(details.files));
      const metrics = searchedMetrics(all);
      fill(parts.more, !metrics.length && notice(all.length ? "No metric matches the search." : "There is no curve of this run here."), moreButton(metrics.length, RUN_CHARTS));
      const charts = grid.show(metrics.slice(0, shownRows(RUN_CHARTS)), [run], { hasAbandoned: true });
      const checkpoints = await ask("checkpoints", { run: run.run_id }).then(checkpointsTable, (error) => quiet(error.message));
      if (isCurrent()) fill(parts.checkpoints, card("Checkpoints", checkpoints));
      await charts;
    };
  },
};

function runHead(run) {
  const facts = {
    Step: run.global_step !== null && RUN_COLUMNS.get("step").cell(run),
    Updated: utc(run.updated_at),
    Algorithm: run.algorithm,
    Framework: run.framework,
    Model: run.model,
    Owner: run.owner,
    Host: run.host,
    "GPU-hours": rounded(run.gpu_hours),
    Crash: run.crash,
  };
  const known = Object.entries(facts).filter(([, value]) => value);
  return [
    box("bar", element("h1", {}, run.run_id), badge(run.state, run.state), link("Completions", address("completions", { run: run.run_id }))),
    element("dl", {}, known.map(([name, value]) => element("div", {}, element("dt", {}, name), element("dd", {}, value)))),
  ];
}

function attemptsCard({ attempts, settings }) {
  const valuesOf = (number) => new Map(settings.filter((one) => one.attempt === number && !one.is_progress).map(({ key, value }) => [key, value]));
  const changes = (one) => {
    const before = valuesOf(one.parent_attempt ?? one.attempt - 1);
    const changed = [...valuesOf(one.attempt)].filter(([key, value]) => before.has(key) && before.get(key) !== value);
    return changed.map(([key, value]) => element("div", {}, `${key}: ${before.get(key)} → ${value}`));
  };
  const origin = (one) => (one.parent_attempt ? `attempt ${one.parent_attempt} at step ${whole(one.fork_step)}` : "the start");
  const columns = [
    { title: "Attempt", className: "tight", cell: (one) => [`${one.attempt} `, one.is_current && badge("running", "current")] },
    { title: "From", cell: origin },
    { title: "Steps", className: "tight", cell: (one) => stepsOf(one) + (one.steps_inferred ? " (inferred)" : "") },
    { title: "Points", className: "number", cell: (one) => whole(one.points) },
    { title: "Started", className: "tight", cell: (one) => utc(one.started_at) },
    { title: "Settings that changed", className: "prose", cell: changes },
  ];
  return card("Attempts", table("Attempts", columns, attempts));
}

function annotations(run, { tags, notes }) {
  const remove = (note) => () => write("note", { run: run.run_id, remove: note.note_id }).catch(tellProblem);
  const line = (note) => {
    const about = [note.author, utc(note.written_at), note.step !== null && `step ${whole(note.step)}`, note.acknowledges && `acknowledges ${note.acknowledges}`];
    return element("div", {}, box("small quiet", present(about).join(" · "), !warehouse.embedded && remover(`note ${note.note_id}`, remove(note))), element("p", {}, note.text));
  };
  const badges = tags.map(({ key, value, origin }) => (origin === "user" ? tagBadge(run, [key, value]) : badge("tag", tagText([key, value]))));
  return [element("p", {}, badges, !tags.length && !notes.length && quiet("None yet.")), ...notes.map(line)];
}

function settingsTable(details) {
  const found = currentSettings(details).filter(({ key }) => key.toLowerCase().includes(textOf("setting").toLowerCase()));
  if (!found.length) return quiet(details.settings.length ? "No setting matches the search." : "Its logs record none. Keep training_args.bin in its checkpoints.");
  const columns = [{ title: "Key", className: "name", cell: (one) => one.key }, { title: "Value", className: "name", cell: (one) => one.value ?? quiet("null") }];
  return table("Settings", columns, found);
}

function checkpointsTable({ rows, notes }) {
  const columns = Object.keys(rows[0] ?? {}).map((title) => ({ title, className: "tight", cell: (row) => row[title] }));
  return [rows.length > 0 && table("Checkpoints", columns, rows), ...notes.map((line) => element("p", {}, line))];
}

function filesCard(files) {
  const kinds = { ok: "info", rejected: "error" };
  const columns = [
    { title: "File", className: "name", cell: (file) => file.path },
    { title: "Format", cell: (file) => file.format },
    { title: "Status", cell: (file) => badge(kinds[file.status] ?? "warning", file.status) },
    { title: "Problems, and what was guessed", className: "prose", cell: (file) => present([file.reason, file.guesses]).map((line) => element("div", {}, line)) },
  ];
  return card("Files", table("Files", columns, files));
}
