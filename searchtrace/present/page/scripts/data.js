// Reads the page's data. Times are in microseconds, sizes in bytes and rates in kb/s, as their names say.

const PAGE = JSON.parse(document.getElementById("page-data").textContent);
const FLOWS = PAGE.flows;
const RULES = PAGE.sections.flatMap((section) => section.rules);
const [WHOLE_FROM_US, WHOLE_UNTIL_US] = PAGE.whole_us;

let storedBytes = null;

async function inflateColumns() {
  const text = atob(document.getElementById("page-columns").textContent);
  const packed = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) packed[i] = text.charCodeAt(i);
  const stream = new Response(packed).body.pipeThrough(new DecompressionStream("deflate"));
  storedBytes = new Uint8Array(await new Response(stream).arrayBuffer());
}

// This undoes what store.py does to a column.
function unpackColumn([at, planes], count) {
  if (planes === 0) return new Float64Array(storedBytes.slice(at, at + 8 * count).buffer);
  const values = new Float64Array(count);
  let value = 0;
  for (let i = 0; i < count; i++) {
    let folded = 0;
    for (let plane = planes - 1; plane >= 0; plane--) folded = 256 * folded + storedBytes[at + plane * count + i];
    value += storedBytes[at + i] & 1 ? -(folded + 1) / 2 : folded / 2;
    values[i] = value;
  }
  return values;
}

// Returns a table's columns by name, or null if there is no such table. They are unpacked when first asked for.
function columnsOf(table) {
  if (!table) return null;
  table.unpacked ??= Object.fromEntries(
    Object.entries(table.columns).map(([name, column]) => [name, unpackColumn(column, table.count)]),
  );
  return table.unpacked;
}

// Returns how many of the rising values are below this one.
function countBelow(values, value) {
  let [low, high] = [0, values.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (values[middle] < value) low = middle + 1;
    else high = middle;
  }
  return low;
}

// Returns the last row at or before this time, or -1.
function rowAt(times_us, time_us) {
  return countBelow(times_us, Math.floor(time_us) + 1) - 1;
}

// Returns the rows of one packet. Several packets can have the same time.
function rowsOfFrame(columns, time_us, frame) {
  const rows = [];
  if (!columns) return rows;
  for (let i = countBelow(columns.time_us, time_us); columns.time_us[i] === time_us; i++) {
    if (columns.frame[i] === frame) rows.push(i);
  }
  return rows;
}

function clamp(value, least, most) {
  return Math.min(Math.max(value, least), most);
}
