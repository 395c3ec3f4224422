// The plots, as SVG, of what bench/wording/ranks.py gives. Users' text is only ever set as text.
const PALETTE = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#1c2430", "#8c6d31"];
const colour = (i) => PALETTE[i % PALETTE.length];

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function shape(parent, tag, attributes, text = "") {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.textContent = text;
  parent?.append(made);
  return made;
}

// A scale has `ticks`, and takes a value to its share of the axis.
function linearScale(low, high, ticks) {
  return Object.assign((value) => (value - low) / (high - low || 1), { ticks });
}

function logScale(values) {
  const low = Math.min(...values) / 1.3, high = Math.max(...values) * 1.3;
  const steps = high / low > 300 ? [1] : high / low > 8 ? [1, 2, 5] : [1, 1.5, 2, 2.5, 3, 4, 5, 7];
  const ticks = [];
  for (let power = Math.floor(Math.log10(low)); 10 ** power < high; power++)
    ticks.push(...steps.map((step) => Number((step * 10 ** power).toPrecision(2))));
  const share = (value) => Math.log(value / low) / Math.log(high / low);
  return Object.assign(share, { ticks: ticks.filter((tick) => low <= tick && tick <= high) });
}

// It spans at least a tenth of its top, so that chance differences do not fill the plot.
function scoreScale(values, top) {
  const least = Math.min(...values), most = Math.max(...values);
  const span = Math.max(most - least, Math.abs(top ?? most) / 10) || 1;
  const power = 10 ** Math.floor(Math.log10(span / 6));
  const step = power * [1, 2, 5, 10].find((times) => span / (power * times) <= 6);
  const last = Math.min(Math.ceil((most + span / 20) / step), (top ?? Infinity) / step);
  const first = Math.max(Math.floor((most - 1.05 * span) / step), least < 0 ? -Infinity : 0);
  const ticks = Array.from({ length: last - first + 1 }, (_, i) => Number(((first + i) * step).toPrecision(6)));
  return linearScale(ticks[0], ticks.at(-1), ticks);
}

// The score and the jerk. `of` gives a point's value and the ends of its interval.
function measures(plot) {
  const ended = ([value, low, high]) => [value, low ?? value, high ?? value];
  const score = (point) => ended(point[1]), jerk = (point) => ended(point[2]);
  const spread = (points, of) => points.flatMap((point) => (points.length > 12 ? of(point)[0] : of(point)));
  return [
    { title: plot.score, of: score, scale: (points) => scoreScale(spread(points, score), plot.top) },
    { title: plot.jerk, of: jerk, scale: (points) => logScale(points.map((point) => jerk(point)[0])) },
  ];
}

function axes(width, height, xScale, yScale, xTitle, yTitle) {
  const left = 24 + 7 * Math.max(...yScale.ticks.map((tick) => tick.toLocaleString("en").length));
  const right = width - 14, top = 14, bottom = height - 40;
  const within = (share) => Math.min(Math.max(share, 0), 1);
  const x = (value) => left + (right - left) * within(xScale(value));
  const y = (value) => bottom - (bottom - top) * within(yScale(value));
  const svg = shape(null, "svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": `${yTitle} against ${xTitle}` });
  const grid = { stroke: "#e8ebf0" }, words = { fill: "var(--faint)", "text-anchor": "middle" };
  let labelled = -Infinity;
  for (const tick of xScale.ticks) {
    shape(svg, "line", { ...grid, x1: x(tick), x2: x(tick), y1: top, y2: bottom });
    const text = tick.toLocaleString("en");
    if (x(tick) - labelled > 8 * text.length) shape(svg, "text", { ...words, x: (labelled = x(tick)), y: bottom + 16 }, text);
  }
  for (const tick of yScale.ticks) {
    shape(svg, "line", { ...grid, x1: left, x2: right, y1: y(tick), y2: y(tick) });
    shape(svg, "text", { ...words, "text-anchor": "end", x: left - 6, y: y(tick) + 4 }, tick.toLocaleString("en"));
  }
  shape(svg, "text", { ...words, x: (left + right) / 2, y: height - 6 }, xTitle);
  shape(svg, "text", { ...words, transform: `translate(11 ${(top + bottom) / 2}) rotate(-90)` }, yTitle);
  return { svg, x, y, left, right, top, bottom };
}

const needsBoxes = () => [...document.querySelectorAll("#needs input")];
const unchecked = () => needsBoxes().filter((box) => !box.checked).map((box) => box.value);
const MARKS = { chunks: "m-4.5 0a4.5 4.5 0 1 0 9 0a4.5 4.5 0 1 0-9 0", sampler: "m0-5.5l5.5 5.5-5.5 5.5-5.5-5.5z", retraining: "m-4-4h8v8h-8z" };

// The points that pass the filter, and that a logarithmic axis can show.
function wanted(points, needs) {
  const hidden = unchecked();
  return points.filter(([name, , [jerk]]) => jerk > 0 && !hidden.includes(needs.get(name)));
}

// Drawn at the width of `holder`, so that its text keeps its size. `about` gives the nodes that explain a name.
function showScatter(holder, plot, needs, about) {
  const points = wanted(plot.points, needs);
  if (!points.length) return holder.replaceChildren(element("p", { className: "note" }, "There is no method to plot."));
  const [score, jerk] = measures(plot), width = holder.clientWidth, crowded = points.length > 12;
  const frame = axes(width, crowded ? 440 : 300, jerk.scale(points), score.scale(points), `${jerk.title} (less is ${plot.less})`, score.title);
  const { svg, x, y } = frame;
  const hint = "Up and to the left is better. Bars are 95% intervals, and dashes join the Pareto front. Point at a method, or tap it, to see what it is.";
  const readout = element("p", { className: "note readout" }, hint);
  holder.replaceChildren(svg, readout);

  const dots = points.map((point) => {
    const [[cx, x1, x2], [cy, y1, y2]] = [jerk.of(point).map(x), score.of(point).map(y)];
    const name = point[0], fill = `var(--${needs.get(name)})`, marked = plot.marked.includes(name);
    const bars = shape(svg, "path", { d: `M${x1} ${cy}H${x2}M${cx} ${y1}V${y2}`, stroke: fill });
    return { name, cx, cy, fill, marked, bars };
  });
  const front = dots.filter((dot) => !dots.some((other) => other.cx < dot.cx && other.cy <= dot.cy)).sort((a, b) => a.cx - b.cx);
  shape(svg, "polyline", { points: front.map((dot) => `${dot.cx},${dot.cy}`).join(" "), fill: "none", stroke: "#8a94a3", "stroke-dasharray": "3 3" });
  const pick = (picked) => {
    for (const dot of dots) dot.bars.setAttribute("opacity", dot === picked ? 1 : dot.marked || !crowded ? 0.35 : 0);
    if (picked) readout.replaceChildren(...about(picked.name));
  };
  pick();
  const taken = dots.map(({ cx, cy }) => [cx - 5, cy - 5, cx + 5, cy + 5]);
  for (const dot of dots.toSorted((a, b) => b.marked - a.marked)) {
    const { name, cx, cy, fill, marked } = dot, group = shape(svg, "g", { fill, cursor: "pointer", "data-name": name });
    group.onpointerenter = group.onclick = () => pick(dot);
    shape(group, "path", { class: "dot", d: `M${cx} ${cy}${MARKS[needs.get(name)]}`, stroke: "transparent", "stroke-width": 8 });
    const label = shape(group, "text", marked ? { "font-weight": 700, "font-size": 13 } : { "font-size": 11 }, name);
    const box = freePlace(cx, cy, label.getComputedTextLength() + 2, marked || !crowded ? [7, 16, 28, 42, 60] : [7, 16], taken, frame);
    if (!box) {
      label.remove();
      continue;
    }
    taken.push(box);
    label.setAttribute("x", box[0] + 1);
    label.setAttribute("y", box[3] - 2);
    const nearest = [Math.min(Math.max(cx, box[0]), box[2]), Math.min(Math.max(cy, box[1]), box[3])];
    if (Math.hypot(nearest[0] - cx, nearest[1] - cy) > 7.5) shape(group, "path", { d: `M${cx} ${cy}L${nearest.join(" ")}`, stroke: fill, "stroke-width": 0.7 });
  }
}

// The nearest box around a dot that covers no other dot or label, if there is one.
function freePlace(cx, cy, width, reaches, taken, frame) {
  const boxes = reaches.flatMap((reach) =>
    [[1, 0], [-1, 0], [0.7, -1], [0.7, 1], [-0.7, -1], [-0.7, 1], [0, -1.7], [0, 1.7]].map(([dx, dy]) => {
      const x = cx + dx * reach - (width * (1 - Math.sign(dx))) / 2, y = cy + dy * reach;
      return [x, y - 6, x + width, y + 6];
    }),
  );
  const inside = (b) => b[0] > frame.left - 4 && b[2] < frame.right + 14 && b[1] > 0 && b[3] < frame.bottom;
  const apart = (a, b) => a[2] < b[0] || b[2] < a[0] || a[3] < b[1] || b[3] < a[1];
  return boxes.find((box) => inside(box) && taken.every((other) => apart(box, other)));
}

function curvePlot({ title, steps }, names, measure, all) {
  const ticks = steps.map(([ms]) => ms);
  const { svg, x, y } = axes(350, 250, linearScale(ticks[0], ticks.at(-1), ticks), measure.scale(all), title, measure.title);
  names.forEach((name, i) => {
    const own = steps.flatMap(([ms, points]) => points.filter((point) => point[0] === name).map((point) => [ms, measure.of(point)]));
    const path = (part) => own.map(([ms, values]) => `${x(ms)},${y(values[part])}`);
    const dashes = i % 4 > 1 ? "6 5" : "none"; // so that one shows through another that coincides with it
    shape(svg, "polygon", { points: [...path(1), ...path(2).reverse()].join(" "), fill: colour(i), opacity: 0.13 });
    shape(svg, "polyline", { points: path(0).join(" "), fill: "none", stroke: colour(i), "stroke-width": 2, "stroke-dasharray": dashes });
    for (const [ms, [value]] of own) shape(shape(svg, "circle", { cx: x(ms), cy: y(value), r: 3, fill: colour(i) }), "title", {}, name);
  });
  return svg;
}

function onNewWidth(draw) {
  let width = document.body.clientWidth;
  addEventListener("resize", () => width !== (width = document.body.clientWidth) && draw());
}
