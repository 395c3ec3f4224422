// The filters and tables. Every figure comes computed; users' text is only ever set as text.
const FILTERS = { task: "tasks", delays: "delays", execution_horizon: "execution_horizons" };
const byId = (id) => document.getElementById(id);

function element(tag, text) {
  const made = document.createElement(tag);
  made.textContent = text;
  return made;
}

function fillTable(id, lines) {
  const rows = lines.map((cells) => {
    const row = element("tr", "");
    row.append(...cells.map((cell) => element("td", cell)));
    return row;
  });
  byId(id).tBodies[0].replaceChildren(...rows);
  return rows;
}

// The choice lives in the address, so that a view can be linked to.
function choose(key, value) {
  const state = new URLSearchParams(location.hash.slice(1));
  if (value) state.set(key, value);
  else state.delete(key);
  location.hash = state;
}

function show() {
  const state = new URLSearchParams(location.hash.slice(1));
  const track = TRACKS.find((t) => t.name === state.get("track")) ?? TRACKS[0];
  [...byId("tracks").children].forEach((button, i) => button.setAttribute("aria-pressed", TRACKS[i] === track));
  const chosen = {};
  for (const [key, axis] of Object.entries(FILTERS)) {
    const budgets = key === "execution_horizon" && track.budgets; // which are never pooled
    const values = budgets || track[axis].length > 1 ? track[axis] : [];
    chosen[key] = values.find((value) => String(value) === state.get(key)) ?? (budgets ? values[0] : null);
    const all = budgets ? [] : [new Option(values.length ? "all" : track[axis][0], "")];
    const options = values.map((value, i) => new Option(budgets ? budgets[i] : value, value, false, value === chosen[key]));
    byId(key).replaceChildren(...all, ...options);
  }
  const viewAt = (wanted) => track.views.find((v) => Object.keys(FILTERS).every((key) => v[key] === wanted[key]));
  const view = viewAt(chosen);

  byId("summary").textContent = track.summary;
  byId("trials").textContent = `${view.trials} episodes an entry`;
  const ties = [...new Set(view.standings.map((line) => line.cells[2]))];
  fillTable("standings", view.standings.map((line) => line.cells)).forEach((row, i) =>
    row.classList.toggle("other-tie", ties.indexOf(view.standings[i].cells[2]) % 2 === 0),
  );
  byId("unranked").textContent = view.unranked.length
    ? `Not ranked here, as cells are missing: ${view.unranked.join(", ")}. Narrow the filters.`
    : "";
  // A cell may wrap before its interval, but not inside it.
  fillTable("contrasts", view.contrasts.map((cells) => cells.map((cell) => cell.replace(/(?<=\d,) /, "\u00a0"))));
  byId("contrasts-section").hidden = !view.contrasts.length;
  fillTable("entries", Object.entries(track.entries).map(([name, e]) => [name, e.policy, e.about]));

  const moving = view.standings.filter((line) => line.measured_rms_jerk > 0);
  byId("pareto-section").hidden = !moving.length;
  if (moving.length) byId("pareto").replaceChildren(paretoPlot(moving));
  showCurves(track, (delays) => viewAt({ ...chosen, delays }).standings);
}

function showCurves(track, standingsUnder) {
  const names = Object.keys(track.entries);
  const curves = [...SOURCES.keys()]
    .filter((source) => source in track.curves)
    .map((source) => ({
      title: `${SOURCES.get(source)}, ms`,
      points: track.curves[source].map((point) => ({ ms: point.added_ms, lines: standingsUnder(point.delays) })),
    }));
  const all = curves.flatMap((curve) => curve.points.flatMap((point) => point.lines));
  byId("curves-section").hidden = !all.length;
  if (!all.length) return;
  byId("legend").replaceChildren(...names.map((name, i) => Object.assign(element("span", `● ${name}`), { style: `color: ${colour(i)}` })));
  byId("curves").replaceChildren(
    ...curves.map((curve) => {
      const pair = element("div", "");
      pair.append(...[SUCCESS, JERK].map((measure) => curvePlot(curve, names, measure, all)));
      return pair;
    }),
  );
}

for (const track of TRACKS) {
  const button = element("button", track.name);
  button.onclick = () => choose("track", track.name);
  byId("tracks").append(button);
}
for (const key of Object.keys(FILTERS)) byId(key).onchange = (event) => choose(key, event.target.value);
addEventListener("hashchange", show);
show();
