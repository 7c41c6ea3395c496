// The facts, the table of rules and the sliders. Each stop of a slider holds a result that Python worked out.

const RTTS_BEFORE_EXIT = 2.5; // A rule compares a round with those before it, so the view of an exit shows them too.
const RTTS_AFTER_EXIT = 1.5;

let slidersRule = null;

function buildSidebar() {
  for (const section of PAGE.sections) {
    const [heading, ...facts] = section.facts.map((fact) => fact.trim().replaceAll("   ", " \u00b7 "));
    const flow = FLOWS[section.flow];
    const paragraphs = facts.map((fact) => element("p", {}, fact));
    if (flow) paragraphs[0].prepend(element("span", { class: `basis ${flow.basis}` }, flow.basis), " ");
    const parts = [
      element("h2", {}, flow ? flowTag(flow) : "", heading),
      ...paragraphs,
      element("table", {}, element("tbody", {}, ...section.rules.map((rule) => buildRow(rule, section.headings)))),
      ...buildNotes(section.notes),
    ];
    byId("sections").append(element("section", {}, ...parts));
  }
  if (FLOWS.length > 1) byId("flows").append(...FLOWS.map(buildFlowSwitch));
}

// With several flows the notes are folded away, so that the next flow's table is in sight. Warnings are counted.
function buildNotes(notes) {
  const paragraphs = notes.map((note) => element("p", { class: "note" }, note));
  if (PAGE.sections.length === 1 || !notes.length) return paragraphs;
  const warnings = notes.filter((note) => note.startsWith("Warning")).length;
  const summary = element("summary", {}, warnings ? `Notes, and warnings (${warnings})` : "Notes");
  return [element("details", {}, summary, ...paragraphs)];
}

function buildFlowSwitch(flow) {
  flow.checkbox = element("input", { type: "checkbox", onchange: () => toggle(state.hiddenFlows, flow) });
  const isPredicted = flow.basis === "predicted";
  const swatch = element("span", { class: `swatch ${isPredicted ? "dashed" : ""}`, "--colour": flow.colour });
  const isFirstOfItsKind = flow === FLOWS.find((other) => other.basis === flow.basis);
  const label = element("label", { class: flow.basis }, flow.checkbox, swatch, flowTag(flow) + flow.name);
  if (isFirstOfItsKind) label.prepend(element("span", { class: `basis ${flow.basis}` }, flow.basis), " ");
  return label;
}

function buildRow(rule, headings) {
  rule.headings = headings;
  rule.button = element("button", { title: "Go to this exit" });
  rule.row = element(
    "tr",
    { "--colour": rule.colour, onclick: () => goToExit(rule) },
    element("th", { scope: "row" }, rule.button),
  );
  return rule.row;
}

function drawRow(rule) {
  const result = resultOf(rule);
  const [title, basis] = result.cells;
  rule.row.className = rule === state.rule ? `${basis} chosen` : basis;
  rule.button.setAttribute("aria-pressed", rule === state.rule);
  if (rule.drawn === result) return;
  rule.drawn = result;
  const cell = (name, text) => element("td", { "data-name": name }, text);
  const cells = result.cells
    .map((text, at) => cell(rule.headings[at], text))
    .filter((made) => made.textContent)
    .slice(1);
  cells.splice(2, 0, cell("", "")); // It ends the row's first line.
  rule.button.replaceChildren(glyph(basis, rule.colour), ` ${title}`);
  while (rule.row.cells.length > 1) rule.row.deleteCell(-1);
  rule.row.append(...cells, ...result.notes.map((note) => cell("note", note)));
}

function rttNear(flow, time_us) {
  const samples = columnsOf(flow.tables.samples);
  return samples.rtt_us[Math.max(0, rowAt(samples.time_us, time_us))];
}

// A rule with no exit is shown over the slow start in which it made its tests.
function goToExit(rule) {
  const [{ exit }, flow] = [resultOf(rule), FLOWS[rule.flow]];
  Object.assign(state, { rule, group: null });
  state.hiddenFlows.delete(flow);
  changed();
  if (!exit) {
    showSlowStart(flow);
    return;
  }
  const [from_us, until_us] = exit.range_us ?? [exit.time_us, exit.time_us];
  const rtt_us = rttNear(flow, exit.time_us);
  setView(Math.max(0, from_us - RTTS_BEFORE_EXIT * rtt_us), until_us + RTTS_AFTER_EXIT * rtt_us);
  if (exit.frame) probeFrame(flow, exit.time_us, exit.frame);
}

function showSlowStart(flow) {
  setView(0, flow.slow_start_until_us + rttNear(flow, flow.slow_start_until_us));
}

// Results were worked out for one constant at a time, so moving one slider puts the rule's others back.
function moveSlider(rule, slider, stop) {
  if (stop?.result) state.moved.set(rule, { slider, stop });
  else state.moved.delete(rule);
  const { exit } = resultOf(rule);
  if (exit && (exit.time_us < state.from_us || exit.time_us > state.until_us)) {
    const room_us = rttNear(FLOWS[rule.flow], exit.time_us);
    const from_us = Math.max(0, Math.min(state.from_us, exit.time_us - room_us));
    setView(from_us, Math.max(state.until_us, exit.time_us + room_us), { gesture: "slider" });
  }
  changed();
  rule.row.scrollIntoView({ block: "nearest" });
}

function buildSliders(rule) {
  const parts = rule.sliders.map((slider) => {
    const move = () => moveSlider(rule, slider, slider.stops[slider.input.valueAsNumber]);
    slider.input = element("input", {
      type: "range",
      name: slider.name,
      min: 0,
      max: slider.stops.length - 1,
      oninput: move,
    });
    slider.output = element("output");
    return element(
      "label",
      { title: slider.meaning, "--colour": rule.colour },
      slider.name,
      slider.input,
      slider.output,
    );
  });
  if (rule.untried.length) {
    const remedy = `Name a value with -a, as in ${rule.name.split(":")[0]}:${rule.untried[0]}=VALUE.`;
    parts.push(element("p", { class: "note" }, `Not tried, for lack of time: ${rule.untried.join(", ")}. ${remedy}`));
  }
  const reset = element("button", { onclick: () => moveSlider(rule) }, "Put back");
  if (parts.length) parts.unshift(element("h2", {}, `Drag a constant of ${rule.name}`, reset));
  byId("sliders").replaceChildren(...parts);
}

function drawSidebar() {
  RULES.forEach(drawRow);
  for (const flow of FLOWS.filter((each) => each.checkbox)) flow.checkbox.checked = !state.hiddenFlows.has(flow);
  if (slidersRule !== state.rule) buildSliders((slidersRule = state.rule));
  const moved = state.moved.get(state.rule);
  for (const slider of state.rule.sliders) {
    const stop = moved?.slider === slider ? moved.stop : slider.stops.find((each) => !each.result);
    slider.input.value = slider.stops.indexOf(stop);
    slider.input.setAttribute("aria-valuetext", stop.value);
    slider.input.parentElement.classList.toggle("moved", moved?.slider === slider);
    slider.output.textContent = stop.value;
  }
}
