// Says what each panel draws. A layer is one curve or one set of points, of one flow.
//
// Its `shape` is one of those in paint.js, `time_us` rises, and `low` holds its values. Bars run from `low` to `high`.
// A layer with a `reach` is only there to compare with, so it widens the axis by at most that many times its height.
// `lines(i)` gives what the readout says of a point, and the layer that `leads` is the one that the keys step through.

// Colour-blind readers can tell these apart, and within a panel the shapes differ too.
const COLOURS = {
  ink: "#222222",
  grey: "#8a939b",
  indigo: "#4b3fa7",
  sky: "#56b4e9",
  green: "#009e73",
  red: "#d55e00",
  pink: "#cc79a7",
  sand: "#d2bc94",
  brown: "#a67c2e",
};
const PREDICTED_DASH = [6, 3];
const LIMIT_DASH = [2, 2];
const HOLD_RTTS = 2; // A value from one ACK is drawn on for at most so long, which leaves a pause empty.
const OVERLAYS_COLOURS = FLOWS.filter((flow) => flow.basis === "measured").length > 1;

function sum(first, second) {
  const sums = new Float64Array(first.length);
  for (let i = 0; i < sums.length; i++) sums[i] = first[i] + second[i];
  return sums;
}

// Wireshark's relative sequence numbers begin at 1.
function bytesLine(flow, start_bytes, size_bytes) {
  const first = start_bytes + (flow.is_capture ? 1 : 0);
  return `${asWhole(first)} to ${asWhole(first + size_bytes)}`;
}

function sampleLines(samples, i) {
  const lines = [
    ["RTT", asMs(samples.rtt_us[i])],
    ["smoothed RTT", asMs(samples.srtt_us[i])],
    ["goodput", asRate(samples.goodput_kbps[i])],
    ["unacknowledged", asBytes(samples.flight_bytes[i])],
  ];
  if (samples.window_bytes[i]) lines.push(["window", asBytes(samples.window_bytes[i])]);
  return [...lines, ["round", asWhole(samples.round[i])]];
}

// Gives all that is known of one ACK, whichever of its layers was pointed at.
function ackLines(flow, time_us, frame) {
  const lines = [];
  const acks = columnsOf(flow.tables.acks);
  for (const i of rowsOfFrame(acks, time_us, frame)) {
    lines.push(["ack", asWhole(acks.acked_bytes[i] + 1)]);
    if (acks.window_bytes) lines.push(["receive window", asBytes(acks.window_bytes[i])]);
  }
  for (const [name, table] of [
    ["D-SACK", flow.tables.dsacks],
    ["SACK", flow.tables.sacks],
  ]) {
    const blocks = columnsOf(table);
    for (const i of rowsOfFrame(blocks, time_us, frame)) {
      lines.push([name, bytesLine(flow, blocks.start_bytes[i], blocks.size_bytes[i])]);
    }
  }
  const samples = columnsOf(flow.tables.samples);
  for (const i of rowsOfFrame(samples, time_us, frame).slice(-1)) {
    if (!acks) lines.push(["acknowledged", asBytes(samples.acked_bytes[i])]);
    lines.push(...sampleLines(samples, i));
  }
  return lines;
}

function ofAcks(flow, { time_us, frame }) {
  return { time_us, frame, lines: (i) => ackLines(flow, time_us[i], frame[i]) };
}

function barsOf(flow, table) {
  const { time_us, frame, start_bytes, size_bytes } = columnsOf(table);
  const lines = (i) => [
    [flow.is_capture ? "seq" : "stream bytes", bytesLine(flow, start_bytes[i], size_bytes[i])],
    ["length", asBytes(size_bytes[i])],
  ];
  return { shape: "bars", time_us, frame, low: start_bytes, high: sum(start_bytes, size_bytes), lines };
}

function sequenceLayers(flow) {
  const { tables } = flow;
  const samples = columnsOf(tables.samples);
  const acks = columnsOf(tables.acks) ?? samples;
  const layers = [];
  const blocks = (table) => ({ ...barsOf(flow, table), ...ofAcks(flow, columnsOf(table)) });
  if (tables.sacks) layers.push({ ...blocks(tables.sacks), name: "SACK", colour: COLOURS.sky, isDetail: true });
  if (tables.dsacks)
    layers.push({ ...blocks(tables.dsacks), name: "D-SACK", colour: COLOURS.pink, width: 4, isDetail: true });
  if (tables.acks && acks.window_bytes) {
    const low = sum(acks.acked_bytes, acks.window_bytes);
    layers.push({
      ...ofAcks(flow, acks),
      name: "receive window",
      low,
      colour: COLOURS.green,
      reach: 0.5,
      isDetail: true,
    });
  }
  layers.push({
    ...ofAcks(flow, acks),
    name: "acknowledged",
    low: acks.acked_bytes,
    colour: COLOURS.indigo,
    leads: !tables.sends,
    compares: true,
  });
  if (tables.sends) {
    layers.push({ ...barsOf(flow, tables.sends), name: "sent", leads: true });
  } else if (flow.basis === "measured" || FLOWS.length === 1) {
    layers.push({
      ...ofAcks(flow, samples),
      name: "sent by each ACK",
      low: sum(samples.acked_bytes, samples.flight_bytes),
    });
  }
  if (tables.resends)
    layers.push({ ...barsOf(flow, tables.resends), name: "resent", shape: "crosses", colour: COLOURS.red });
  if (tables.resend_times) {
    layers.push({
      name: "time of a resend",
      shape: "ticks",
      time_us: columnsOf(tables.resend_times).time_us,
      colour: COLOURS.red,
    });
  }
  return layers;
}

// Where single packets are known, the flight rises with each send and falls with each ACK.
function flightByPacket(flow) {
  const [sends, acks] = [columnsOf(flow.tables.sends), columnsOf(flow.tables.acks)];
  const count = sends.frame.length + acks.frame.length;
  const [time_us, frame, low] = [0, 1, 2].map(() => new Float64Array(count));
  let [send, ack, sent_bytes, acked_bytes] = [0, 0, NaN, NaN];
  for (let i = 0; i < count; i++) {
    const sooner_us = acks.time_us[ack] - sends.time_us[send];
    const isSend =
      ack === acks.frame.length || sooner_us > 0 || (sooner_us === 0 && sends.frame[send] < acks.frame[ack]);
    time_us[i] = isSend ? sends.time_us[send] : acks.time_us[ack];
    frame[i] = isSend ? sends.frame[send] : acks.frame[ack];
    if (isSend) sent_bytes = sends.start_bytes[send] + sends.size_bytes[send++];
    else acked_bytes = acks.acked_bytes[ack++];
    // A page of a later part does not know either number until its first packet of that kind.
    low[i] = Math.max(0, sent_bytes - (WHOLE_FROM_US === 0 ? acked_bytes || 0 : acked_bytes));
  }
  const lines = (i) => {
    const ofAck = ackLines(flow, time_us[i], frame[i]).filter(([name]) => name !== "unacknowledged");
    return [["unacknowledged", asBytes(low[i])], ...ofAck];
  };
  return { time_us, frame, low, lines };
}

function curveLayers(flow) {
  const { tables } = flow;
  const samples = columnsOf(tables.samples);
  const curve = { ...ofAcks(flow, samples), hold_us: samples.rtt_us.map((rtt_us) => HOLD_RTTS * rtt_us) };
  const main = { leads: true, compares: true };
  const isRun = flow.basis === "predicted" && FLOWS.length > 1; // With every curve, six runs could not be told apart.
  const [flight, rtt, goodput] = [[], [], []];
  if (tables.pipe) {
    const { time_us, pipe_bytes } = columnsOf(tables.pipe);
    flight.push({ name: "pipe", time_us, low: pipe_bytes, colour: COLOURS.brown, reach: 2, isFitted: true });
  }
  if (!isRun && samples.window_bytes.some(Boolean)) {
    const low = samples.window_bytes.map((window_bytes) => window_bytes || NaN);
    const name = flow.is_capture ? "window (modelled)" : "window";
    flight.push({ ...curve, name, low, colour: COLOURS.sand, width: 3, isDetail: true });
  }
  const unacknowledged =
    tables.sends && tables.acks ? flightByPacket(flow) : { ...ofAcks(flow, samples), low: samples.flight_bytes };
  flight.push({ ...unacknowledged, ...main, name: "unacknowledged" });
  if (!isRun) rtt.push({ ...curve, ...main, name: "samples", shape: "dots", low: samples.rtt_us });
  rtt.push({
    ...curve,
    name: "smoothed",
    low: samples.srtt_us,
    colour: COLOURS.sky,
    ...(isRun ? main : { isDetail: true }),
  });
  if (!isRun) rtt.reverse();
  if (tables.link) {
    const { time_us, rate_kbps, seen } = columnsOf(tables.link);
    const link = { time_us, colour: COLOURS.brown, reach: 1, isFitted: true };
    const where = (wanted) => rate_kbps.map((rate, i) => (seen[i] === wanted ? rate : NaN));
    if (seen.includes(1)) goodput.push({ ...link, name: "link rate", low: where(1) });
    if (seen.includes(0)) goodput.push({ ...link, name: "link rate (estimate)", low: where(0), dash: LIMIT_DASH });
  }
  goodput.push({ ...curve, ...main, name: "goodput", low: samples.goodput_kbps });
  return { flight, rtt, goodput };
}

// In an overlay the colour says which flow it is, so the lesser layers are told apart by being paler.
function styled(layer, flow) {
  const made = { shape: "steps", colour: COLOURS.ink, ...layer, flow };
  if (flow.basis === "predicted" && !layer.isFitted) {
    made.dash = PREDICTED_DASH;
    if (FLOWS.length > 1) made.colour = flow.colour;
  } else if (OVERLAYS_COLOURS) {
    made.colour = flow.colour;
    if (layer.isDetail || layer.isFitted) made.opacity = 0.35;
  }
  return made;
}

function flowLayers(flow, panelName) {
  flow.layers ??= Object.fromEntries(
    Object.entries({ sequence: sequenceLayers(flow), ...curveLayers(flow) }).map(([name, layers]) => [
      name,
      layers.map((layer) => styled(layer, flow)),
    ]),
  );
  return flow.layers[panelName];
}

// Returns the group of the chosen rule's noted numbers that the last panel shows.
function chosenGroup() {
  const groups = resultOf(state.rule).tests?.groups ?? [];
  return groups.find((group) => group.names[0] === state.group) ?? groups[0];
}

function signalLayers() {
  const [{ tests }, group, flow] = [resultOf(state.rule), chosenGroup(), FLOWS[state.rule.flow]];
  if (!group || state.hiddenFlows.has(flow)) return [];
  const columns = columnsOf(tests.table);
  const colours = [state.rule.colour, COLOURS.ink, COLOURS.brown, COLOURS.sky, COLOURS.grey];
  const values = group.names.filter((name) => !group.limits.includes(name));
  group.layers ??= group.names.flatMap((name) => {
    const noted = columns[tests.notes.find((note) => note.name === name).column];
    const [time_us, frame, low] = [columns.time_us, columns.frame, noted].map((all) =>
      all.filter((_, i) => !isNaN(noted[i])),
    );
    const layer = { ...ofAcks(flow, { time_us, frame }), name, flow, low, shape: "steps" };
    if (group.limits.includes(name))
      return [{ ...layer, colour: COLOURS.ink, dash: LIMIT_DASH, leads: !values.length }];
    const colour = colours[values.indexOf(name) % colours.length];
    const dash = flow.basis === "predicted" ? PREDICTED_DASH : undefined;
    return [
      { ...layer, colour, dash },
      { ...layer, colour, shape: "dots", leads: name === values[0] },
    ];
  });
  return group.layers;
}

// Returns a panel's layers, those that the reader has hidden included.
function layersOf(panelName) {
  if (panelName === "signal") return signalLayers();
  return shownFlows().flatMap((flow) => flowLayers(flow, panelName));
}
