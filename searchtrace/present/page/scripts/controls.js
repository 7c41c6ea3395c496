// Turns the mouse, the keys and the buttons into changes of the view.

const ZOOM_STEP = 2;
const PAN_STEP = 0.2; // Of the view's width
const WHEEL_PIXELS_TO_DOUBLE = 300;
const WHEEL_LINE_PIXELS = 30; // Some browsers count a wheel's turn in lines.
const VIEW_OF_A_FRAME_RTTS = 0.05;

let activePanel = PANELS[0];

const viewWidth = () => state.until_us - state.from_us;

// The point that is being read stays in place, or else the middle of the view does.
function focusTime() {
  return byId("readout").hidden ? state.from_us + viewWidth() / 2 : probe.layer.time_us[probe.row];
}

function zoom(factor, around_us = focusTime(), gesture = null) {
  const least = Math.max(factor, LEAST_VIEW_US / viewWidth());
  setView(around_us - least * (around_us - state.from_us), around_us + least * (state.until_us - around_us), {
    gesture,
  });
}

function pan(by_us) {
  setView(state.from_us + by_us, state.until_us + by_us, { gesture: "pan" });
}

function showRound(later = 0) {
  setView(...roundAround(later ? state.from_us + viewWidth() / 2 : focusTime(), later));
}

function showWhole() {
  setView(WHOLE_FROM_US, lastTime());
}

function activate(panel) {
  activePanel = panel;
  for (const each of PANELS) each.element.classList.toggle("active", each === panel);
}

function pickPanel(step) {
  const panels = shownPanels();
  activate(panels[clamp(panels.indexOf(activePanel) + step, 0, panels.length - 1)]);
  stepProbe(activePanel, 0);
}

function goToFrame(input) {
  const [flow, frame] = [leadFlow(), Number(input.value.replaceAll(",", ""))];
  const tables = ["sends", "resends", "acks", "samples"].map((name) => columnsOf(flow.tables[name]));
  const table = tables.find((columns) => columns?.frame.includes(frame));
  input.setAttribute("aria-invalid", !table);
  if (!table) return;
  const time_us = table.time_us[table.frame.indexOf(frame)];
  const half_us = (VIEW_OF_A_FRAME_RTTS * rttNear(flow, time_us)) / 2;
  setView(time_us - half_us, time_us + half_us);
  probeFrame(flow, time_us, frame);
}

const KEYS = {
  "+": () => zoom(1 / ZOOM_STEP),
  "=": () => zoom(1 / ZOOM_STEP),
  "-": () => zoom(ZOOM_STEP),
  ArrowLeft: () => pan(-PAN_STEP * viewWidth()),
  ArrowRight: () => pan(PAN_STEP * viewWidth()),
  ArrowUp: () => pickPanel(-1),
  ArrowDown: () => pickPanel(1),
  Backspace: stepBack,
  0: showWhole,
  s: () => showSlowStart(leadFlow()),
  r: () => showRound(),
  "[": () => showRound(-1),
  "]": () => showRound(1),
  ",": () => stepProbe(state.enlarged ? shownPanels()[0] : activePanel, -1),
  ".": () => stepProbe(state.enlarged ? shownPanels()[0] : activePanel, 1),
  Escape: () => setProbe(null),
  "?": () => byId("help").showModal(),
  ...Object.fromEntries(PANELS.map((panel, at) => [at + 1, () => enlarge(panel)])),
};
const BUTTONS = {
  back: "Backspace",
  reset: "0",
  "slow-start": "s",
  "one-round": "r",
  "zoom-in": "+",
  "zoom-out": "-",
  "help-button": "?",
};

function onKey(event) {
  const action = KEYS[event.key] ?? KEYS[event.key.toLowerCase()];
  const isShortcut = (event.ctrlKey || event.metaKey || event.altKey) && !event.getModifierState("AltGraph");
  const isTyped =
    event.target.matches("#frame, select") || (event.target.matches("[type=range]") && event.key.startsWith("Arrow"));
  if (!action || isShortcut || isTyped || byId("help").open) return;
  event.preventDefault();
  action();
}

// Calls `onMove` with each movement across, until the button is let go.
function followDrag(event, onMove) {
  const ended = new AbortController();
  let x = event.clientX;
  const move = ({ clientX }) => {
    onMove(clientX - x);
    x = clientX;
  };
  event.currentTarget.setPointerCapture(event.pointerId);
  addEventListener("pointermove", move, { signal: ended.signal });
  for (const name of ["pointerup", "pointercancel"])
    addEventListener(name, () => ended.abort(), { signal: ended.signal });
}

function onWheel(event, over) {
  // In a notebook the wheel scrolls the notebook, until the reader has clicked into the page.
  if (window !== window.top && !document.hasFocus()) return;
  event.preventDefault();
  const pixels = event.deltaMode ? WHEEL_LINE_PIXELS : 1;
  const perPixel_us = viewWidth() / over.clientWidth;
  const isSideways = event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY);
  const around_us = state.from_us + (event.clientX - over.getBoundingClientRect().left) * perPixel_us;
  if (isSideways) pan((event.deltaX || event.deltaY) * pixels * perPixel_us);
  else zoom(2 ** ((event.deltaY * pixels) / WHEEL_PIXELS_TO_DOUBLE), around_us, "wheel");
}

function listenToPanel(panel) {
  const { over } = panel.plot;
  over.addEventListener("wheel", (event) => onWheel(event, over), { passive: false });
  over.addEventListener("dblclick", showWhole);
  over.addEventListener("pointerleave", () => setProbe(null));
  over.addEventListener("pointerdown", (event) => {
    panel.plot.syncRect(); // The panel may have moved since the pointer entered it.
    if (event.shiftKey) followDrag(event, (pixels) => pan((-pixels * viewWidth()) / over.clientWidth));
  });
  over.addEventListener("pointermove", (event) => {
    const { left, top } = over.getBoundingClientRect();
    activate(panel);
    setProbe(event.buttons ? null : nearestPoint(panel, event.clientX - left, event.clientY - top));
  });
}

function listen() {
  PANELS.forEach(listenToPanel);
  activate(activePanel);
  addEventListener("keydown", onKey);
  for (const [id, key] of Object.entries(BUTTONS)) byId(id).addEventListener("click", () => KEYS[key]());
  byId("help-close").addEventListener("click", () => byId("help").close());
  byId("frame").addEventListener("keydown", (event) => event.key === "Enter" && goToFrame(event.target));
  byId("overview").addEventListener("pointerdown", (event) => {
    const { left, width } = event.currentTarget.getBoundingClientRect();
    const perPixel_us = (lastTime() - WHOLE_FROM_US) / width;
    const time_us = WHOLE_FROM_US + (event.clientX - left) * perPixel_us;
    if (event.target === event.currentTarget) pan(time_us - state.from_us - viewWidth() / 2);
    followDrag(event, (pixels) => pan(pixels * perPixel_us));
  });
}

function drawControls() {
  const share = (time_us) => `${(100 * time_us) / (lastTime() - WHOLE_FROM_US)}%`;
  Object.assign(byId("overview").firstChild.style, {
    left: share(state.from_us - WHOLE_FROM_US),
    width: share(viewWidth()),
  });
  const [from, until] = tickLabels(
    [state.from_us, state.until_us],
    10 ** Math.floor(Math.log10(viewWidth()) - 1),
    "time",
  );
  byId("view").textContent = `${from} to ${until} (${roughly(viewWidth(), "duration")})`;
  Object.assign(byId("view").dataset, { fromUs: state.from_us, untilUs: state.until_us });
  byId("back").disabled = !earlierViews.length;
  byId("frame").placeholder = `Go to ${leadFlow().frame_word}`;
}
