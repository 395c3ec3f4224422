// The plots, as SVG.
const PALETTE = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#1c2430", "#8c6d31"];
const colour = (i) => PALETTE[i % PALETTE.length];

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
  const low = Math.min(...values) / 1.35, high = Math.max(...values) * 1.35;
  const steps = high / low > 300 ? [1] : high / low > 8 ? [1, 2, 5] : [1, 1.5, 2, 3, 5, 7];
  const ticks = [];
  for (let power = Math.floor(Math.log10(low)); 10 ** power < high; power++)
    ticks.push(...steps.map((step) => Number((step * 10 ** power).toPrecision(2))));
  const share = (value) => Math.log(value / low) / Math.log(high / low);
  return Object.assign(share, { ticks: ticks.filter((tick) => low <= tick && tick <= high) });
}

const SUCCESS = {
  title: "Success, %",
  value: (line) => 100 * line.success_rate,
  interval: (line) => line.success_interval.map((end) => 100 * end),
  scale(lines) {
    const low = 10 * Math.floor(Math.min(...lines.map((line) => 10 * line.success_interval[0])));
    return linearScale(low, 100, Array.from({ length: 11 - low / 10 }, (_, i) => low + 10 * i));
  },
};
const JERK = {
  title: "RMS jerk of the measured joints, rad/s³",
  value: (line) => line.measured_rms_jerk,
  interval: (line) => line.measured_rms_jerk_interval.map((end) => end ?? Infinity),
  scale: (lines) => logScale(lines.map(JERK.value).filter((jerk) => jerk > 0)),
};

function axes(width, height, xScale, yScale, xTitle, yTitle) {
  const left = 52, right = width - 14, top = 14, bottom = height - 40;
  const within = (share) => Math.min(Math.max(share, 0), 1);
  const x = (value) => left + (right - left) * within(xScale(value));
  const y = (value) => bottom - (bottom - top) * within(yScale(value));
  const svg = shape(null, "svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": `${yTitle} against ${xTitle}` });
  const grid = { stroke: "#e8ebf0" }, words = { fill: "#5a6575", "text-anchor": "middle" };
  for (const tick of xScale.ticks) {
    shape(svg, "line", { ...grid, x1: x(tick), x2: x(tick), y1: top, y2: bottom });
    shape(svg, "text", { ...words, x: x(tick), y: bottom + 16 }, tick);
  }
  for (const tick of yScale.ticks) {
    shape(svg, "line", { ...grid, x1: left, x2: right, y1: y(tick), y2: y(tick) });
    shape(svg, "text", { ...words, "text-anchor": "end", x: left - 6, y: y(tick) + 4 }, tick);
  }
  shape(svg, "text", { ...words, x: (left + right) / 2, y: height - 6 }, xTitle);
  shape(svg, "text", { ...words, transform: `translate(12 ${(top + bottom) / 2}) rotate(-90)` }, yTitle);
  return { svg, x, y, left, right, top, bottom };
}

function paretoPlot(lines) {
  const plot = axes(900, 540, JERK.scale(lines), SUCCESS.scale(lines), JERK.title, SUCCESS.title);
  const { svg, x, y } = plot;
  const dots = lines.map((line) => ({ line, cx: x(JERK.value(line)), cy: y(SUCCESS.value(line)) }));
  for (const { line, cx, cy } of dots) {
    const [x1, x2] = JERK.interval(line).map(x), [y1, y2] = SUCCESS.interval(line).map(y);
    shape(svg, "path", { d: `M${x1} ${cy}H${x2}M${cx} ${y1}V${y2}`, stroke: "#c9d0da" });
  }
  const front = dots.filter((dot) => dot.line.pareto).sort((a, b) => a.cx - b.cx);
  shape(svg, "polyline", { points: front.map((dot) => `${dot.cx},${dot.cy}`).join(" "), fill: "none", stroke: colour(0), "stroke-width": 1.5 });
  const taken = dots.map(({ cx, cy }) => [cx - 5, cy - 5, cx + 5, cy + 5]);
  for (const { line, cx, cy } of dots) {
    const fill = line.pareto ? colour(0) : "#5a6575";
    shape(shape(svg, "circle", { cx, cy, r: 4.5, fill, class: line.pareto ? "front" : "" }), "title", {}, line.entry);
    const box = freePlace(cx, cy, 6.6 * line.entry.length + 6, taken, plot);
    taken.push(box);
    const nearest = [Math.min(Math.max(cx, box[0]), box[2]), Math.min(Math.max(cy, box[1]), box[3])];
    if (Math.hypot(nearest[0] - cx, nearest[1] - cy) > 10)
      shape(svg, "path", { d: `M${cx} ${cy}L${nearest.join(" ")}`, stroke: fill, "stroke-width": 0.6 });
    shape(svg, "text", { x: box[0], y: box[3] - 3, fill: line.pareto ? fill : "#1c2430" }, line.entry);
  }
  return svg;
}

// The nearest box around a dot that covers no other dot or label.
function freePlace(cx, cy, width, taken, plot) {
  const boxes = [7, 16, 28, 42, 60].flatMap((reach) =>
    [[1, 0], [-1, 0], [0.7, -1], [0.7, 1], [-0.7, -1], [-0.7, 1], [0, -1.6], [0, 1.6]].map(([dx, dy]) => {
      const x = cx + dx * reach - (width * (1 - Math.sign(dx))) / 2, y = cy + dy * reach;
      return [x, y - 7, x + width, y + 7];
    }),
  );
  const inside = (b) => b[0] > plot.left && b[2] < plot.right + 14 && b[1] > 0 && b[3] < plot.bottom;
  const apart = (a, b) => a[2] < b[0] || b[2] < a[0] || a[3] < b[1] || b[3] < a[1];
  return boxes.find((box) => inside(box) && taken.every((other) => apart(box, other))) ?? boxes[0];
}

function curvePlot(curve, names, measure, all) {
  const ticks = curve.points.map((point) => point.ms);
  const title = measure === JERK ? "Jerk, rad/s³" : measure.title;
  const { svg, x, y } = axes(370, 260, linearScale(ticks[0], ticks.at(-1), ticks), measure.scale(all), curve.title, title);
  names.forEach((name, i) => {
    const points = curve.points.flatMap(({ ms, lines }) =>
      lines.filter((line) => line.entry === name && measure.value(line) !== null).map((line) => ({ ms, line })),
    );
    const path = (value) => points.map(({ ms, line }) => `${x(ms)},${y(value(line))}`);
    const dashes = i % 4 > 1 ? "6 5" : "none"; // so that one shows through another that coincides with it
    const band = [...path((line) => measure.interval(line)[0]), ...path((line) => measure.interval(line)[1]).reverse()];
    shape(svg, "polygon", { points: band.join(" "), fill: colour(i), opacity: 0.13 });
    shape(svg, "polyline", { points: path(measure.value).join(" "), fill: "none", stroke: colour(i), "stroke-width": 2, "stroke-dasharray": dashes });
    for (const { ms, line } of points)
      shape(shape(svg, "circle", { cx: x(ms), cy: y(measure.value(line)), r: 3, fill: colour(i) }), "title", {}, name);
  });
  return svg;
}
