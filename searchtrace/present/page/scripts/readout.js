// Finds the point that the reader means, and says what it is: its frame, its values, and what the rule compared there.

const NEAR_PIXELS = 12;
const SNAP_PIXELS = 3; // So near to a replayed exit, the pointer means that ACK, among however many others.
const VALUE_TEXTS = { bytes: asBytes, us: asMs, kbps: asRate };

let probe = null; // The panel, the layer and the row that are being read

function isReadable(layer) {
  return Boolean(layer.lines);
}

function leadLayer(panel) {
  const readable = panel.layers.filter(isReadable);
  const flow = panel.name === "signal" ? FLOWS[state.rule.flow] : leadFlow();
  return readable.find((layer) => layer.leads && layer.flow === flow) ?? readable[0];
}

// Returns the point of this frame in the first of these panels that has one.
function pointOfFrame(panels, flow, time_us, frame) {
  for (const panel of panels) {
    for (const layer of panel.layers
      .filter((each) => isReadable(each) && each.flow === flow)
      .sort((a, b) => !a.leads - !b.leads)) {
      const row = rowsOfFrame(layer, time_us, frame).find((i) => !isNaN(layer.low[i]));
      if (row !== undefined) return { panel, layer, row };
    }
  }
  return null;
}

// `x` and `y` are pixels within the panel's plot.
function nearestPoint(panel, x, y) {
  const perUs = panel.plot.over.clientWidth / (state.until_us - state.from_us);
  const perValue = panel.plot.over.clientHeight / (panel.high - panel.low);
  const [time_us, value] = [state.from_us + x / perUs, panel.high - y / perValue];
  for (const mark of marksInView().filter(
    (each) => each.frame && Math.abs(each.time_us - time_us) * perUs <= SNAP_PIXELS,
  )) {
    const point = pointOfFrame([panel], FLOWS[mark.rule.flow], mark.time_us, mark.frame);
    if (point) return point;
  }
  let [nearest, least] = [null, Infinity];
  for (const layer of panel.layers.filter(isReadable)) {
    const { low, high = low } = layer;
    // One more row on each side, so that something is found where the points are far apart.
    const first = Math.max(
      countBelow(layer.time_us, time_us - NEAR_PIXELS / perUs) - 1,
      countBelow(layer.time_us, state.from_us),
    );
    const stop = Math.min(countBelow(layer.time_us, time_us + NEAR_PIXELS / perUs) + 1, rowsInView(layer)[1]);
    for (let row = first; row < stop; row++) {
      const across = (layer.time_us[row] - time_us) * perUs;
      const up = (clamp(value, low[row], high[row]) - value) * perValue;
      const distance = 9 * across * across + up * up; // Time counts for more, so that the readout follows the pointer.
      if (distance <= least) [nearest, least] = [{ panel, layer, row }, distance];
    }
  }
  return nearest;
}

function testLines(flow, time_us, frame) {
  if (flow !== FLOWS[state.rule.flow]) return [];
  const { tests, exit, action } = resultOf(state.rule);
  const columns = columnsOf(tests?.table);
  const lines = [];
  for (const row of rowsOfFrame(columns, time_us, frame).slice(-1)) {
    for (const { name, column, words } of tests.notes) {
      const value = columns[column][row];
      if (!isNaN(value)) lines.push([name, words ? words[value] : asNoted(name, value)]);
    }
  }
  if (action?.frame === frame) lines.push(["first action", action.reason]);
  const isExit = exit?.frame === frame || (flow.basis === "predicted" && exit?.time_us === time_us);
  if (isExit) lines.push(["exits here", exit.reason || "yes"]);
  return lines;
}

// Gives the same curve of each other flow at that moment, and the fitted path's value.
function otherLines({ panel, layer }, time_us) {
  const lines = [];
  for (const other of panel.layers) {
    const isFitted = other.isFitted && other.flow === layer.flow;
    const row = rowAt(other.time_us, time_us);
    if (!(isFitted || (other.compares && other.flow !== layer.flow)) || row < 0 || row === other.time_us.length - 1)
      continue;
    const name = isFitted
      ? other.name
      : other.flow.basis === "predicted"
        ? `${other.flow.name}, predicted`
        : flowTag(other.flow) + other.flow.name;
    if (!isNaN(other.low[row])) lines.push([name, VALUE_TEXTS[panel.unit](other.low[row])]);
  }
  return lines;
}

function block(heading, lines) {
  if (!lines.length) return [];
  const terms = lines.flatMap(([name, text]) => [element("dt", {}, name), element("dd", {}, text)]);
  return [element("b", {}, heading), element("dl", {}, ...terms)];
}

function readoutBlocks() {
  const { layer, row } = probe;
  const [{ flow }, time_us, frame] = [layer, layer.time_us[row], layer.frame[row]];
  const heading = `${flow.frame_word} ${frame} at ${asSeconds(time_us)}${layer.shape === "crosses" ? ", resent" : ""}`;
  const whose = FLOWS.length > 1 || flow.basis === "predicted" ? [[flow.basis, flowTag(flow) + flow.name]] : [];
  return [
    ...block(heading, [...whose, ...layer.lines(row)]),
    ...block(resultOf(state.rule).cells[0], testLines(flow, time_us, frame)),
    ...block("at that moment", otherLines(probe, time_us)),
  ];
}

function drawReadout() {
  const [crosshair, ring, readout] = ["crosshair", "ring", "readout"].map(byId);
  const time_us = probe?.layer.time_us[probe.row];
  const isShown =
    probe &&
    !probe.panel.element.hidden &&
    probe.panel.layers.includes(probe.layer) &&
    time_us >= state.from_us &&
    time_us <= state.until_us;
  for (const part of [crosshair, ring, readout]) part.hidden = !isShown;
  if (!isShown) return;
  const { panel, layer, row } = probe;
  const [all, own] = [byId("plots"), panel.plot.over].map((part) => part.getBoundingClientRect());
  const value = (layer.low[row] + (layer.high ?? layer.low)[row]) / 2;
  const x = own.left - all.left + (own.width * (time_us - state.from_us)) / (state.until_us - state.from_us);
  const y = own.top - all.top + own.height * clamp((panel.high - value) / (panel.high - panel.low), 0, 1);
  readout.replaceChildren(...readoutBlocks());
  const left = x + 16 + readout.offsetWidth < all.width ? x + 16 : Math.max(0, x - 16 - readout.offsetWidth);
  const top = clamp(y + 12, 0, all.height - readout.offsetHeight - 22);
  crosshair.style.left = `${x}px`;
  Object.assign(ring.style, { left: `${x}px`, top: `${y}px` });
  Object.assign(readout.style, { left: `${left}px`, top: `${top}px` });
}

function setProbe(point) {
  probe = point;
  drawReadout();
}

// Reads a frame as soon as the panels have been drawn for the new view. A rule's test is preferred to a packet.
function probeFrame(flow, time_us, frame) {
  changed();
  requestAnimationFrame(() => {
    const panels = shownPanels();
    setProbe(pointOfFrame([panels.at(-1), ...panels], flow, time_us, frame));
  });
}

// Steps to the next point of this panel, or to the one before. The view moves along when that is needed.
function stepProbe(panel, step) {
  const goesOn = probe?.panel === panel && !byId("readout").hidden;
  const layer = goesOn ? probe.layer : leadLayer(panel);
  if (!layer?.time_us.length) return;
  const from_us = byId("readout").hidden ? (state.from_us + state.until_us) / 2 : probe.layer.time_us[probe.row];
  const row = clamp(goesOn ? probe.row + step : countBelow(layer.time_us, from_us), 0, layer.time_us.length - 1);
  const [time_us, half_us] = [layer.time_us[row], (state.until_us - state.from_us) / 2];
  if (time_us < state.from_us || time_us > state.until_us)
    setView(time_us - half_us, time_us + half_us, { gesture: "step" });
  setProbe({ panel, layer, row });
}
