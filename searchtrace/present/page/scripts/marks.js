// Marks moments in time: exits and events, named in a lane above the panels, and the rounds and responses behind them.

const LANE_ROWS = 4;
const LANE_ROW_PIXELS = 14;
const LEAST_ROUND_PIXELS = 5; // Narrower rounds would only be a grey haze.
const ROOM_FOR_NAME_PIXELS = 60;
const EVENT_COLOURS = {
  "first loss": "#000000",
  "first ECN mark": "#000000",
  chokepoint: COLOURS.brown,
  "path full": COLOURS.brown,
};
const IN_EVERY_OVERLAY = ["sender's exit", "first loss"]; // Of the other flows' events, only these are marked.

function flowTag(flow) {
  return OVERLAYS_COLOURS ? `${String.fromCharCode(65 + FLOWS.indexOf(flow))}: ` : "";
}

function eventMarks(flow) {
  const isRun = flow.basis === "predicted" && FLOWS.length > 1;
  if (isRun && flow !== FLOWS[state.rule.flow]) return [];
  const events = flow.events.filter((event) => flow === leadFlow() || IN_EVERY_OVERLAY.includes(event.name));
  return events.map((event) => ({
    ...event,
    text: `${isRun ? `${flow.name}: ` : flowTag(flow)}${event.name} ${event.label}`,
    basis: flow.basis,
    colour: isRun || OVERLAYS_COLOURS ? flow.colour : (EVENT_COLOURS[event.name] ?? COLOURS.grey),
  }));
}

function ruleMarks(rule) {
  const flow = FLOWS[rule.flow];
  if (state.hiddenFlows.has(flow) || (flow.basis === "measured" && flow !== leadFlow())) return [];
  const { exit, action, cells } = resultOf(rule);
  const name = flowTag(flow) + (state.moved.has(rule) ? cells[0] : rule.name);
  const common = { rule, colour: rule.colour };
  const marks = [];
  // A what-if's exit is that of the run that is drawn, and need not be the median in its row.
  const predicted = exit?.range_us ? ", predicted" : ", in one predicted run";
  if (exit)
    marks.push({ ...exit, ...common, text: `${name} ${exit.label}${exit.basis === "predicted" ? predicted : ""}` });
  if (action && rule === state.rule && action.time_us !== exit?.time_us) {
    marks.push({ ...action, ...common, basis: "replayed", text: `${rule.name} first acts ${action.label}` });
  }
  return marks;
}

function marksInView() {
  const marks = [...RULES.flatMap(ruleMarks), ...shownFlows().flatMap(eventMarks)];
  return marks
    .filter(({ time_us }) => time_us >= state.from_us && time_us <= state.until_us)
    .sort((a, b) => a.time_us - b.time_us);
}

// Each name takes the highest row with room for it, on either side of its moment. With no room, its glyph stands alone.
function drawLane() {
  const lane = byId("marks");
  const width = lane.clientWidth;
  const x = (time_us) => clamp(((time_us - state.from_us) * width) / (state.until_us - state.from_us), 0, width);
  const marks = marksInView();
  const labels = marks.map((mark) => {
    const kind = `mark ${mark.basis} ${mark.rule === state.rule ? "chosen" : ""}`;
    return element("span", { class: kind, title: mark.text }, glyph(mark.basis, mark.colour), ` ${mark.text} `);
  });
  lane.replaceChildren(...labels);
  const widths = labels.map((label) => label.offsetWidth + 4);
  const taken = [];
  const isFree = ({ row, from, until }) =>
    from >= -AXIS_PIXELS &&
    until <= width + EDGE_PIXELS &&
    !taken.some((other) => other.row === row && other.from < until && from < other.until);
  marks.forEach((mark, at) => {
    const [label, here] = [labels[at], x(mark.time_us)];
    const rows = [...Array(LANE_ROWS).keys()];
    const places = [
      ...rows.map((row) => ({ row, from: here - 5, until: here - 5 + widths[at] })),
      ...rows.map((row) => ({ row, from: here + 5 - widths[at], until: here + 5, isFlipped: true })),
    ];
    const place = places.find(isFree) ?? { row: LANE_ROWS - 1, from: here - 5, until: here + 5, isBare: true };
    taken.push(place);
    if (place.isBare) label.lastChild.remove();
    if (place.isFlipped) label.append(label.firstChild);
    label.classList.toggle("flipped", Boolean(place.isFlipped));
    const top = place.row * LANE_ROW_PIXELS;
    Object.assign(label.style, { top: `${top}px`, left: `${place.isFlipped ? place.until : place.from}px` });
    const stem = element("span", { class: `stem ${mark.basis}`, "--colour": mark.colour });
    Object.assign(stem.style, { top: `${top + 12}px`, left: `${here - 0.5}px` });
    lane.append(stem);
    if (!mark.range_us) return;
    const [from, until] = mark.range_us.map(x);
    const range = element("span", { class: "range", "--colour": mark.colour });
    Object.assign(range.style, { top: `${top + 12}px`, left: `${from}px`, width: `${until - from}px` });
    lane.append(range);
  });
}

// Returns the start and the end of the lead flow's round at this time, or of a round so many after it.
function roundAround(time_us, later = 0) {
  const starts_us = columnsOf(leadFlow().tables.rounds).time_us;
  const at = clamp(rowAt(starts_us, time_us) + later, -1, starts_us.length - 1);
  return [starts_us[at] ?? WHOLE_FROM_US, starts_us[at + 1] ?? WHOLE_UNTIL_US];
}

function paintRounds(area, withNames) {
  const { time_us, round } = columnsOf(leadFlow().tables.rounds);
  const [first, last] = [Math.max(0, rowAt(time_us, state.from_us)), rowAt(time_us, state.until_us)];
  if ((last - first) * LEAST_ROUND_PIXELS * area.ratio > area.width) return;
  const end_us = columnsOf(leadFlow().tables.samples).time_us.at(-1);
  for (let i = first; i <= last; i++) {
    const [from, until] = [Math.max(area.x(time_us[i]), area.left), area.x(time_us[i + 1] ?? end_us)];
    setPen(area, { colour: "#f2f4f7" }, 1);
    if (round[i] % 2 === 0 && until > from) area.context.fillRect(from, area.top, until - from, area.height);
    const room = (until - from) / area.ratio;
    if (!withNames || room < 7 * String(round[i]).length + 4) continue;
    paintText(
      area,
      room > ROOM_FOR_NAME_PIXELS ? `round ${round[i]}` : String(round[i]),
      from + 2 * area.ratio,
      area.top + 6 * area.ratio,
    );
  }
}

// Each response is a bar along the foot of the panel.
function paintResponses(area) {
  const responses = columnsOf(leadFlow().tables.responses);
  if (!responses) return;
  const { time_us, end_us, number } = responses;
  const foot = area.top + area.height;
  for (let i = Math.max(0, rowAt(time_us, state.from_us)); time_us[i] <= state.until_us; i++) {
    if (end_us[i] < state.from_us) continue;
    const [from, until] = [Math.max(area.x(time_us[i]), area.left), area.x(end_us[i])];
    setPen(area, { colour: "#59636e" }, 1);
    area.context.fillRect(from, foot - 3 * area.ratio, Math.max(until - from, area.ratio), 3 * area.ratio);
    const room = (Math.min(area.x(time_us[i + 1] ?? Infinity), area.left + area.width) - from) / area.ratio;
    if (room < 7 * String(number[i]).length + 4) continue;
    paintText(
      area,
      room > 1.3 * ROOM_FOR_NAME_PIXELS ? `response ${number[i]}` : String(number[i]),
      from,
      foot - 9 * area.ratio,
    );
  }
}

function paintMarkLines(area, marks) {
  for (const mark of marks) {
    const dash = mark.basis === "predicted" ? PREDICTED_DASH : [];
    setPen(area, { colour: mark.colour, dash, opacity: 0.8 }, mark.rule === state.rule ? 1.6 : 1);
    area.context.beginPath();
    area.context.moveTo(area.x(mark.time_us), area.top);
    area.context.lineTo(area.x(mark.time_us), area.top + area.height);
    area.context.stroke();
  }
}

// An exit's own goodput is filled if it is replayed. If it is predicted it is half filled, and may lie off the curve.
function paintExitGoodputs(area, marks) {
  const { context } = area;
  for (const mark of marks.filter((each) => each.goodput_kbps !== undefined)) {
    const disc = (from, until) => {
      context.beginPath();
      context.arc(area.x(mark.time_us), area.y(mark.goodput_kbps), 4 * area.ratio, from, until);
      context.fill();
    };
    setPen(area, { colour: mark.colour }, 1.5);
    disc(0, 2 * Math.PI);
    context.stroke();
    if (mark.basis !== "predicted") continue;
    context.fillStyle = "#ffffff";
    disc(-Math.PI / 2, Math.PI / 2);
    context.stroke();
  }
}
