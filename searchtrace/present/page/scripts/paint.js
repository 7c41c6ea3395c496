// Paints layers on a canvas. Points that share a column of pixels are merged, so none is lost and a million are quick.
//
// An `area` is a panel's canvas and scales: `x(time_us)` and `y(value)` give pixels, of which `ratio` make one of CSS.

const MOST_SINGLE = 2500; // With no more points in view, each is drawn by itself, in its full shape.
const OUTSIDE = 20; // Pixels. Whatever lies further out is drawn there, since very long lines are slow.

// Returns the first row in view and the one after the last. A step from before the view still reaches into it.
function rowsInView(layer) {
  const first = countBelow(layer.time_us, state.from_us);
  const stop = countBelow(layer.time_us, state.until_us + 1);
  const reachesIn = layer.shape === "steps" && first > 0 && stepEnd(layer, first - 1) > state.from_us;
  return [reachesIn ? first - 1 : first, stop];
}

function stepEnd({ time_us, hold_us }, i) {
  const next_us = time_us[Math.min(i + 1, time_us.length - 1)];
  return hold_us ? Math.min(next_us, time_us[i] + hold_us[i]) : next_us;
}

// Returns the least and the greatest value in view. With none, the least is the greater.
function extentOf(layer) {
  let [least, most] = [Infinity, -Infinity];
  if (!layer.low) return [least, most];
  const [first, stop] = rowsInView(layer);
  const { low, high = low } = layer;
  for (let i = first; i < stop; i++) {
    if (low[i] < least) least = low[i];
    if (high[i] > most) most = high[i];
  }
  return [least, most];
}

function areaOf(plot, low, high) {
  const { left, top, width, height } = plot.bbox;
  const { from_us, until_us } = state;
  const [perUs, perValue] = [width / (until_us - from_us), height / (high - low)];
  return {
    ...{ context: plot.ctx, left, top, width, height, high, perUs, perValue, ratio: devicePixelRatio },
    x: (time_us) => clamp(left + (time_us - from_us) * perUs, left - OUTSIDE, left + width + OUTSIDE),
    y: (value) => clamp(top + (high - value) * perValue, top - OUTSIDE, top + height + OUTSIDE),
  };
}

function paintSteps(area, layer, first, stop) {
  const { context, x, y } = area;
  const { time_us, low } = layer;
  const column_us = ((layer.dash ? 3 : 1) * area.ratio) / area.perUs; // Dashes need room to show.
  let isJoined = false;
  context.beginPath();
  for (let i = first, next; i < stop; i = next) {
    const visit = (value) => {
      if (isJoined) context.lineTo(x(time_us[i]), y(value));
      else context.moveTo(x(time_us[i]), y(value));
      isJoined = true;
    };
    let [least, most] = [i, i];
    for (next = i + 1; next < stop && time_us[next] < time_us[i] + column_us; next++) {
      if (low[next] < low[least] || isNaN(low[least])) least = next;
      if (low[next] > low[most] || isNaN(low[most])) most = next;
    }
    if (!isNaN(low[least])) {
      visit(low[Math.min(least, most)]);
      if (least !== most) visit(low[Math.max(least, most)]);
    }
    if (isNaN(low[next - 1])) {
      isJoined = false;
      continue;
    }
    const end_us = stepEnd(layer, next - 1);
    visit(low[next - 1]);
    context.lineTo(x(end_us), y(low[next - 1]));
    isJoined = end_us === time_us[next];
  }
  context.stroke();
}

// Fills, in each column of pixels, the rows that any point or bar covers.
function paintMerged(area, layer, first, stop) {
  const { context, perUs, perValue } = area;
  const { time_us, low, high = low } = layer;
  const rows = Math.ceil(area.height);
  const begins = new Int32Array(rows + 2); // How many more bars begin in each row than have ended above it
  const size = (layer.shape === "crosses" ? 3 : (layer.width ?? 1.5)) * area.ratio;
  for (let i = first; i < stop;) {
    const column = Math.floor((time_us[i] - state.from_us) * perUs);
    const until_us = state.from_us + (column + 1) / perUs;
    do {
      const top = Math.floor((area.high - high[i]) * perValue);
      const bottom = Math.floor((area.high - low[i]) * perValue);
      if (bottom >= 0 && top < rows) {
        begins[top < 0 ? 0 : top]++;
        begins[bottom < rows ? bottom + 1 : rows]--;
      }
    } while (++i < stop && time_us[i] < until_us);
    for (let row = 0, depth = 0, since = 0; row <= rows; row++) {
      if (begins[row] === 0) continue;
      if (depth === 0) since = row;
      depth += begins[row];
      begins[row] = 0;
      if (depth === 0)
        context.fillRect(area.left + column - size / 2, area.top + since - size / 2, size, row - since - 1 + size);
    }
  }
}

// A packet is a bar from its first byte to its last, with a cap at each end where there is room.
function paintBar({ context, ratio }, x, top, bottom, layer) {
  const width = (layer.width ?? 2) * ratio;
  const height = Math.max(bottom - top, 2 * ratio);
  context.fillRect(x - width / 2, (top + bottom - height) / 2, width, height);
  if (height < 4 * ratio) return;
  for (const y of [top, bottom]) context.fillRect(x - 3 * ratio, y - ratio / 2, 6 * ratio, ratio);
}

function paintCross(area, x, top, bottom, layer) {
  const { context } = area;
  const [y, arm] = [(top + bottom) / 2, 3 * area.ratio];
  if (bottom - top > 2 * arm) paintBar(area, x, top, bottom, layer);
  context.beginPath();
  for (const slope of [-1, 1]) {
    context.moveTo(x - arm, y - slope * arm);
    context.lineTo(x + arm, y + slope * arm);
  }
  context.stroke();
}

function paintDot({ context, ratio }, x, y) {
  context.beginPath();
  context.arc(x, y, 1.7 * ratio, 0, 2 * Math.PI);
  context.fill();
}

function paintTicks({ context, x, top, height, ratio, perUs }, { time_us }, first, stop) {
  for (let i = first; i < stop; i = Math.max(i + 1, countBelow(time_us, time_us[i] + 1 / perUs))) {
    context.fillRect(x(time_us[i]) - ratio / 2, top + height - 6 * ratio, ratio, 6 * ratio);
  }
}

const SINGLE_SHAPES = { bars: paintBar, crosses: paintCross, dots: paintDot };

function setPen({ context, ratio }, { colour, dash = [], opacity = 1 }, width) {
  Object.assign(context, {
    strokeStyle: colour,
    fillStyle: colour,
    globalAlpha: opacity,
    lineWidth: width * ratio,
    lineJoin: "bevel",
  });
  context.setLineDash(dash.map((length) => length * ratio));
}

function paintLayer(area, layer) {
  const [first, stop] = rowsInView(layer);
  const { time_us, low, high = low, shape } = layer;
  setPen(
    area,
    shape === "steps" ? layer : { ...layer, dash: [] },
    layer.width ?? (layer.dash || shape !== "steps" ? 1.4 : 1),
  );
  if (shape === "steps") paintSteps(area, layer, first, stop);
  else if (shape === "ticks") paintTicks(area, layer, first, stop);
  else if (stop - first > MOST_SINGLE) paintMerged(area, layer, first, stop);
  else
    for (let i = first; i < stop; i++)
      SINGLE_SHAPES[shape](area, area.x(time_us[i]), area.y(high[i]), area.y(low[i]), layer);
}

function paintText(area, text, x, y, align = "left") {
  const { context, ratio } = area;
  setPen(area, { colour: "#ffffff" }, 3);
  Object.assign(context, {
    font: `${10 * ratio}px system-ui, sans-serif`,
    textAlign: align,
    textBaseline: "middle",
    fillStyle: "#59636e",
  });
  context.strokeText(text, x, y);
  context.fillText(text, x, y);
}
