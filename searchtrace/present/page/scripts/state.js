// What the reader has chosen to see, the way back through earlier views, and the same as the address's fragment.

const LEAST_VIEW_US = 20; // At this width, single microseconds are far apart.
const ONE_GESTURE_MS = 500; // Scrolls and key presses that follow so closely make one step back.
const FRAGMENT_DELAY_MS = 150; // Browsers refuse an address that changes with every frame.
const FIRST_FLOWS = 7; // A recorded flow and the six default runs. More would have to share colours.

const state = {};
const earlierViews = [];
const listeners = [];
let lastGesture = { name: null, time_ms: 0 };
let isDrawPending = false;
let fragmentTimer = null;

function firstState() {
  // The page opens on a rule whose tests show why it fired.
  const rule =
    RULES.find(({ given }) => given.tests && given.exit?.basis === "replayed") ??
    RULES.find(({ given }) => given.tests);
  return {
    from_us: WHOLE_FROM_US,
    until_us: WHOLE_UNTIL_US,
    box: null, // The panel whose values were zoomed by hand, and their range
    rule: rule ?? RULES[0],
    moved: new Map(), // For each rule with a slider that has been moved: that slider, and its stop
    group: null, // The first name in the group of noted numbers that the last panel shows
    hiddenFlows: new Set(FLOWS.slice(FIRST_FLOWS)),
    hiddenLayers: new Set(),
    enlarged: null,
  };
}

function resultOf(rule) {
  return state.moved.get(rule)?.stop.result ?? rule.given;
}

function shownFlows() {
  return FLOWS.filter((flow) => !state.hiddenFlows.has(flow));
}

// Rounds, responses and frame numbers are those of one flow: the chosen rule's if it was measured, or else the first.
function leadFlow() {
  const own = FLOWS[state.rule.flow];
  return own.basis === "measured" && !state.hiddenFlows.has(own) ? own : (shownFlows()[0] ?? own);
}

// Call this after any change of the state. However many come, the page is drawn once a frame.
function changed() {
  clearTimeout(fragmentTimer);
  fragmentTimer = setTimeout(writeFragment, FRAGMENT_DELAY_MS);
  if (isDrawPending) return;
  isDrawPending = true;
  requestAnimationFrame(() => {
    isDrawPending = false;
    for (const listener of listeners) listener();
  });
}

// A constant can move an exit past the end of the record, and the view may follow it.
function lastTime() {
  const exits = RULES.map((rule) => resultOf(rule).exit).filter(Boolean);
  const moved_us = exits.map((exit) => (exit.time_us > WHOLE_UNTIL_US && !PAGE.is_part ? 1.05 * exit.time_us : 0));
  return Math.round(Math.max(WHOLE_UNTIL_US, ...moved_us));
}

function fitted(from_us, until_us) {
  const width_us = Math.round(Math.min(Math.max(until_us - from_us, LEAST_VIEW_US), lastTime() - WHOLE_FROM_US));
  const start_us = Math.round(clamp((from_us + until_us - width_us) / 2, WHOLE_FROM_US, lastTime() - width_us));
  return { from_us: start_us, until_us: start_us + width_us };
}

function setView(from_us, until_us, { gesture = null, box = null } = {}) {
  const view = { ...fitted(from_us, until_us), box };
  if (view.from_us === state.from_us && view.until_us === state.until_us && box === state.box) return;
  const goesOn = gesture && gesture === lastGesture.name && performance.now() - lastGesture.time_ms < ONE_GESTURE_MS;
  if (!goesOn) earlierViews.push({ from_us: state.from_us, until_us: state.until_us, box: state.box });
  lastGesture = { name: gesture, time_ms: performance.now() };
  Object.assign(state, view);
  changed();
}

function stepBack() {
  Object.assign(state, earlierViews.pop());
  lastGesture.name = null;
  changed();
}

function toggle(set, item) {
  if (!set.delete(item)) set.add(item);
  changed();
}

function writeFragment() {
  if (location.protocol === "about:") return; // In a notebook the page has no address of its own.
  const fields = [
    ["t", `${state.from_us / 1e6}:${state.until_us / 1e6}`],
    ["rule", RULES.indexOf(state.rule)],
  ];
  if (state.box) fields.push(["y", `${state.box.panel}:${state.box.low}:${state.box.high}`]);
  for (const [rule, { slider, stop }] of state.moved)
    fields.push(["set", `${RULES.indexOf(rule)}:${slider.name}:${stop.value}`]);
  if (state.group) fields.push(["test", state.group]);
  if (state.enlarged) fields.push(["panel", state.enlarged]);
  if (FLOWS.length > 1)
    fields.push([
      "flows",
      shownFlows()
        .map((flow) => FLOWS.indexOf(flow))
        .join(":"),
    ]);
  for (const name of state.hiddenLayers) fields.push(["hide", name]);
  history.replaceState(null, "", `#${new URLSearchParams(fields).toString().replaceAll("%3A", ":")}`);
}

// Whatever the fragment lacks, or names wrongly, stays as the page opens.
function readFragment(panelNames) {
  const fields = new URLSearchParams(location.hash.slice(1));
  const parts = (name) => (fields.get(name) ?? "").split(":");
  Object.assign(state, firstState());
  state.rule = RULES[parseInt(fields.get("rule"))] ?? state.rule;
  for (const [number, name, value] of fields.getAll("set").map((text) => text.split(":"))) {
    const rule = RULES[parseInt(number)];
    const slider = rule?.sliders.find((each) => each.name === name);
    const stop = slider?.stops.find((each) => each.value === value);
    if (stop?.result) state.moved.set(rule, { slider, stop });
  }
  const [from_us, until_us] = parts("t").map((text) => 1e6 * parseFloat(text));
  if (Number.isFinite(until_us - from_us) && from_us < until_us) Object.assign(state, fitted(from_us, until_us));
  const [panel, low, high] = parts("y").map((text, at) => (at ? parseFloat(text) : text));
  if (Number.isFinite(high - low) && low < high) state.box = { panel, low, high };
  if (fields.has("flows")) state.hiddenFlows = new Set(FLOWS.filter((_, at) => !parts("flows").includes(String(at))));
  if (panelNames.includes(fields.get("panel"))) state.enlarged = fields.get("panel");
  state.group = fields.get("test");
  state.hiddenLayers = new Set(fields.getAll("hide"));
}
