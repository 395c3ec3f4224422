// The leaderboard's filters and tables. Every figure and sentence comes ready made.
const byId = (id) => document.getElementById(id);
const state = () => new URLSearchParams(location.hash.slice(1));
const explanation = (track, kind, name) => track.explanations[kind]?.find(([own]) => own === name)?.[1];
const summary = (method) => new Map(track.summaries).get(method);
let track, view, drawn;

// The choices live in the address, so that a view can be linked to, and Back returns from an explanation.
function address(changes) {
  const next = state();
  for (const [key, value] of Object.entries({ explain: "", ...changes })) value ? next.set(key, value) : next.delete(key);
  return `#${next}`;
}

function choose(changes) {
  location.hash = address(changes);
}

// Where a name leads.
function destination(kind, name) {
  return address({ track: track.name, explain: `${kind}:${kind === "term" ? name.toLowerCase() : name}` });
}

function link(kind, name) {
  return element("a", { className: kind, href: destination(kind, name), title: plain(explanation(track, kind, name) ?? "") }, name);
}

// pages/words.py marks the names.
function linked(words) {
  return words.split("\0").map((part, i) => (i % 2 ? link(...part.split(/:(.*)/s, 2)) : part));
}

function plain(words) {
  return words.replace(/\0\w+:([^\0]*)\0/g, "$1");
}

function fillTable(id, lines) {
  const titles = element("tr", {}, ...track.titles[id].map((title) => element("th", {}, ...linked(title))));
  const rows = lines.map(([name, cells]) => {
    const row = element("tr");
    row.dataset.needs = new Map(track.needs).get(name);
    for (const [text, note, tone = ""] of cells.map((cell) => [cell].flat()))
      row.append(element("td", { className: tone }, ...linked(text), note ? element("small", {}, ...linked(note)) : ""));
    return row;
  });
  byId(id).replaceChildren(element("thead", {}, titles), element("tbody", {}, ...rows));
  byId(`${id}-section`).hidden = !lines.length;
  return rows;
}

const viewAt = (wanted) => track.views.find((each) => Object.keys(track.choices).every((key) => each[key] === wanted[key]));

// Sets the controls from the address, and gives the view that they choose.
function showChoices(given) {
  for (const button of byId("tracks").querySelectorAll("button")) button.setAttribute("aria-pressed", button.value === track.name);
  if (byId("studies")) byId("studies").value = byId("tracks").querySelector("[aria-pressed=true]") ? "" : track.name;
  byId("tracks").hidden = TRACKS.length < 2;
  byId("horizon-title").textContent = track.level ? "Budget" : "Execution horizon";
  const hidden = given.get("without")?.split(",") ?? [];
  for (const box of needsBoxes()) {
    box.checked = !hidden.includes(box.value);
    box.parentElement.hidden = !track.needs.some(([, need]) => need === box.value);
  }
  const chosen = {};
  for (const [key, choices] of Object.entries(track.choices)) {
    const pooled = !(key === "execution_horizon" && track.level);
    const offered = pooled ? [[null, "all"], ...(choices.length > 1 ? choices : [])] : choices;
    [chosen[key]] = offered.find(([value]) => String(value) === given.get(key)) ?? offered[0];
    byId(key).replaceChildren(...offered.map(([value, text]) => new Option(text, value ?? "", false, value === chosen[key])));
    byId(key).parentElement.hidden = offered.length < 2;
  }
  return viewAt(chosen);
}

function showConclusion({ headline, evidence, advice }) {
  const texts = { headline, evidence, about: track.about, setting: view.setting };
  for (const [id, words] of Object.entries(texts)) byId(id).replaceChildren(...linked(words));
  byId("advice").replaceChildren(
    ...advice.map(({ need, entry, verdict, reason }, i) => {
      const about = advice[i - 1]?.entry === entry ? "" : summary(entry);
      const card = element("div", {}, ...[verdict, reason].map((words) => element("p", {}, ...linked(words))));
      card.append(element("p", { className: "note" }, ...linked(about)));
      card.dataset.colour = need;
      return card;
    }),
  );
}

function showTables() {
  byId("standings-title").textContent = `The ranking of ${track.name}`;
  const names = view.plot.points.map(([name]) => name);
  fillTable("standings", view.standings.map((cells, i) => [names[i], cells])).forEach((row, i) =>
    row.cells[1].append(element("small", { className: "meaning" }, summary(names[i]))),
  );
  fillTable("contrasts", view.contrasts);
  for (const [kind, explained] of Object.entries(track.explanations))
    byId(`${kind}s`).replaceChildren(
      ...explained.map(([name, words]) => element("div", { id: `${kind}:${name}` }, element("dt", {}, name), element("dd", {}, ...linked(words)))),
    );
}

function showPlots() {
  const needs = new Map(track.needs);
  const about = (name) => [link("method", name), ": ", ...linked(explanation(track, "method", name))];
  showScatter(byId("plot"), view.plot, needs, about);

  const names = [...needs.keys()];
  const curves = track.curves.map(([title, points]) => ({
    title,
    steps: points.map(({ delays, added_ms }) => [added_ms, wanted(viewAt({ ...view, delays }).plot.points, needs)]),
  }));
  const all = curves.flatMap((curve) => curve.steps.flatMap(([, points]) => points));
  byId("curves-section").hidden = !all.length;
  const shown = names.filter((name) => all.some(([own]) => own === name));
  const key = (name) => element("span", { style: `color: ${colour(names.indexOf(name))}` }, "● ", link("method", name));
  byId("legend").replaceChildren(...shown.flatMap((name) => [key(name), " "]));
  byId("curves").replaceChildren(
    ...(all.length ? curves : []).map((curve) => element("div", {}, ...measures(view.plot).map((measure) => curvePlot(curve, names, measure, all)))),
  );
}

function show() {
  const given = state();
  track = TRACKS.find((each) => each.name === given.get("track")) ?? TRACKS[0];
  view = showChoices(given);
  if (drawn !== address({ track: track.name })) {
    drawn = address({ track: track.name });
    showConclusion(view.conclusion);
    showTables();
    showPlots();
    for (const [anchor, kind] of fixedLinks) anchor.href = destination(kind, anchor.textContent);
  }
  document.querySelector(".target")?.classList.remove("target");
  const target = byId(given.get("explain"));
  target?.classList.add("target");
  target?.scrollIntoView();
}

const fixedLinks = [...document.querySelectorAll("a")].map((anchor) => [anchor, anchor.className]);
for (const button of byId("tracks").querySelectorAll("button")) button.onclick = () => choose({ track: button.value });
byId("studies")?.addEventListener("change", (event) => choose({ track: event.target.value }));
for (const key of Object.keys(TRACKS[0].choices)) byId(key).onchange = (event) => choose({ [key]: event.target.value });
byId("needs").onchange = () => choose({ without: unchecked().join() });
// A link to the present address changes nothing, but must still lead there.
addEventListener("click", (event) => event.target.closest("a")?.hash === location.hash && show());
addEventListener("hashchange", show);
show();
onNewWidth(showPlots);
