// The five panels. uPlot gives each its axes, its grid and the selection, and the layers are painted between them.

const AXIS_PIXELS = 72; // These two are also in page.css, as --axis and --edge.
const EDGE_PIXELS = 14;
const MARGIN = 0.07; // Of the range of the values, above and below them
const PANELS = [
  { name: "sequence", title: "Sequence", unit: "bytes" },
  { name: "flight", title: "Flight", unit: "bytes" },
  { name: "rtt", title: "RTT", unit: "us" },
  { name: "goodput", title: "Goodput", unit: "kbps" },
  { name: "signal" },
];

function shownPanels() {
  return PANELS.filter((panel) => !state.enlarged || panel.name === state.enlarged);
}

function plotOptions(panel) {
  const asSet = (_, min, max) => [min ?? 0, max ?? 1];
  const axis = {
    font: "11px system-ui, sans-serif",
    stroke: "#59636e",
    gap: 3,
    ticks: { show: false },
    grid: { stroke: "#0000000f", width: 1 },
  };
  const isLast = () => panel === shownPanels().at(-1);
  const labels = (unitOf) => (_plot, ticks, _axis, _space, step) => tickLabels(ticks, step, unitOf());
  const [timeLabels, valueLabels] = [labels(() => "time"), labels(() => panel.unit)];
  return {
    width: 300,
    height: 100,
    padding: [5, EDGE_PIXELS, 4, 0],
    legend: { show: false },
    series: [{}, {}],
    scales: { x: { time: false, range: asSet }, y: { range: asSet } },
    axes: [
      {
        ...axis,
        space: 95,
        size: () => (isLast() ? 19 : 0),
        values: (...given) => (isLast() ? timeLabels(...given) : []),
      },
      { ...axis, space: 20, size: AXIS_PIXELS, values: (...given) => (panel.isEmpty ? [] : valueLabels(...given)) },
    ],
    cursor: {
      ...{ x: false, y: false, points: { show: false } },
      drag: { x: true, y: true, uni: 25, dist: 4, setScale: false },
      bind: {
        dblclick: () => null,
        mousedown: (_plot, _target, select) => (event) => event.button === 0 && !event.shiftKey && select(event),
      },
    },
    hooks: {
      drawClear: [() => clipped(panel, (area) => paintRounds(area, panel === shownPanels()[0]))],
      draw: [() => clipped(panel, (area) => paintPanel(panel, area))],
      setSelect: [() => zoomToSelection(panel)],
    },
  };
}

function buildPanels() {
  for (const panel of PANELS) {
    panel.button = element("button", {
      class: "title",
      title: "Enlarge this panel, or show all again",
      onclick: () => enlarge(panel),
    });
    panel.legend = element("span", { class: "legend" });
    panel.outside = element("span", { class: "outside" });
    panel.empty = element("div", { class: "empty" });
    panel.holder = element("div", { class: "holder" }, panel.empty);
    const header = element("header", {}, panel.button, panel.legend, panel.outside);
    panel.element = element("section", { class: "panel", "data-name": panel.name }, header, panel.holder);
    byId("plots").append(panel.element);
  }
  PANELS.forEach(describePanel);
  for (const panel of PANELS) {
    panel.plot = new uPlot(plotOptions(panel), [[], []], panel.holder);
    new ResizeObserver(() => fitPanel(panel)).observe(panel.holder);
  }
}

function enlarge(panel) {
  state.enlarged = state.enlarged === panel.name ? null : panel.name;
  changed();
}

function zoomToSelection(panel) {
  const { plot } = panel;
  const { left, top, width, height } = plot.select;
  plot.setSelect({ width: 0, height: 0 }, false);
  if (!width || !height) return;
  const [high, low] = [top, top + height].map((position) => plot.posToVal(position, "y"));
  const box = height < plot.over.clientHeight - 1 ? { panel: panel.name, low, high } : null;
  setView(plot.posToVal(left, "x"), plot.posToVal(left + width, "x"), { box });
}

// The axis follows what is in view. Lines to compare with are taken in only if that leaves the data readable.
function valueRange(panel) {
  if (state.box?.panel === panel.name) return [state.box.low, state.box.high];
  const extents = panel.layers.filter((layer) => !layer.reach).map(extentOf);
  if (panel.name === "goodput") {
    for (const { goodput_kbps } of marksInView())
      if (goodput_kbps !== undefined) extents.push([goodput_kbps, goodput_kbps]);
  }
  let [low, high] = [Math.min(...extents.map(([least]) => least)), Math.max(...extents.map(([, most]) => most))];
  panel.isEmpty = low > high;
  if (panel.isEmpty) return [0, 1];
  const [dataLow, dataHigh] = [low, high];
  for (const layer of panel.layers.filter((each) => each.reach)) {
    const [least, most] = extentOf(layer);
    const [floor, ceiling] = [
      dataLow - layer.reach * (dataHigh - dataLow),
      dataHigh + layer.reach * (dataHigh - dataLow),
    ];
    if (least <= ceiling && most >= floor)
      [low, high] = [Math.min(low, Math.max(least, floor)), Math.max(high, Math.min(most, ceiling))];
  }
  const margin = MARGIN * (high - low) || (panel.name === "sequence" ? 1000 : Math.abs(high) / 100 || 1);
  return [low - margin, high + margin];
}

function legendEntry(layer) {
  const shape = layer.shape === "steps" && layer.dash ? "dashed" : layer.shape;
  const swatch = element("span", { class: `swatch ${shape}`, "--colour": layer.colour });
  swatch.style.opacity = layer.opacity ?? 1;
  return element(
    "button",
    { "data-layer": layer.name, onclick: () => toggle(state.hiddenLayers, layer.name) },
    swatch,
    layer.name,
  );
}

function groupChooser(groups) {
  const choose = (event) => {
    state.group = event.target.value;
    changed();
  };
  const options = groups.map((group) => element("option", { value: group.names[0] }, group.names.join(", ")));
  const chooser = element("select", { "aria-label": "What the rule compared", onchange: choose }, ...options);
  chooser.value = chosenGroup().names[0];
  return chooser;
}

// The legend is rebuilt only when its entries change, so that a button keeps the keyboard's focus.
function drawLegend(panel, layers) {
  const named = layers.filter((layer, at) => layers.findIndex((other) => other.name === layer.name) === at);
  const groups = panel.name === "signal" ? (resultOf(state.rule).tests?.groups ?? []) : [];
  const key = JSON.stringify([named.map(({ name, colour }) => [name, colour]), groups.map((group) => group.names)]);
  if (key !== panel.legendKey) {
    const hadFocus = panel.legend.contains(document.activeElement);
    panel.legend.replaceChildren(...(groups.length > 1 ? [groupChooser(groups)] : []), ...named.map(legendEntry));
    if (hadFocus) panel.legend.firstChild?.focus();
    panel.legendKey = key;
  }
  for (const button of panel.legend.querySelectorAll("button")) {
    button.setAttribute("aria-pressed", !state.hiddenLayers.has(button.dataset.layer));
  }
}

function whyEmpty(panel) {
  if (panel.name !== "signal") return "Nothing here";
  const { tests, exit } = resultOf(state.rule);
  const isSimulated = exit?.basis === "predicted" && FLOWS[state.rule.flow].basis === "measured";
  const why = tests?.groups.length ? "made no test in this part" : "compared no numbers on these ACKs";
  return `${state.rule.name} ${why}.${isSimulated ? " Its exit is predicted, from simulated ones." : ""}`;
}

// Names a line to compare with that lies wholly outside the panel, with its nearest value.
function whatIsOutside(panel) {
  const layer = panel.layers.find((each) => each.reach && each.flow === leadFlow() && isFinite(extentOf(each)[0]));
  if (!layer) return "";
  const [least, most] = extentOf(layer);
  if (least > panel.high) return `\u2191 ${layer.name} at ${roughly(least, panel.unit)}`;
  return most < panel.low ? `\u2193 ${layer.name} at ${roughly(most, panel.unit)}` : "";
}

// Works out what the panel is to show, and writes all of it that is not on the canvas.
function describePanel(panel) {
  const layers = layersOf(panel.name);
  if (panel.name === "signal") {
    const basis = FLOWS[state.rule.flow].basis === "predicted" ? "predicted" : "replayed";
    panel.title = `Tests of ${state.rule.name}, ${basis}`;
    panel.unit = chosenGroup()?.unit ?? "";
  }
  panel.layers = layers.filter((layer) => !state.hiddenLayers.has(layer.name));
  panel.isEmpty = false;
  [panel.low, panel.high] = valueRange(panel);
  Object.assign(panel.element.dataset, { low: panel.low, high: panel.high });
  panel.button.textContent = panel.title;
  panel.empty.textContent = panel.isEmpty ? whyEmpty(panel) : "";
  panel.outside.textContent = panel.isEmpty ? "" : whatIsOutside(panel);
  drawLegend(panel, layers);
}

function fitPanel({ plot, holder }) {
  const size = { width: holder.clientWidth, height: holder.clientHeight };
  if (size.width && size.height && (size.width !== plot.width || size.height !== plot.height)) plot.setSize(size);
}

function drawPanels() {
  const shown = shownPanels();
  for (const panel of PANELS) {
    panel.element.hidden = !shown.includes(panel);
    panel.element.classList.toggle("last", panel === shown.at(-1));
  }
  shown.forEach(describePanel);
  for (const panel of shown) {
    fitPanel(panel);
    panel.plot.setScale("x", { min: state.from_us, max: state.until_us });
    panel.plot.setScale("y", { min: panel.low, max: panel.high });
    panel.plot.redraw(false, true);
  }
}

// The canvas is left as it was found, because uPlot remembers its pen.
function clipped(panel, paint) {
  const area = areaOf(panel.plot, panel.low, panel.high);
  area.context.save();
  area.context.beginPath();
  area.context.rect(area.left, area.top, area.width, area.height);
  area.context.clip();
  paint(area);
  area.context.restore();
}

function paintPanel(panel, area) {
  const marks = marksInView();
  paintMarkLines(area, marks);
  for (const layer of panel.layers) paintLayer(area, layer);
  if (panel.name === "goodput") paintExitGoodputs(area, marks);
  if (panel === shownPanels()[0]) paintResponses(area);
  setPen(area, { colour: "#b9c0c7" }, 1);
  area.context.strokeRect(area.left, area.top, area.width, area.height);
}
