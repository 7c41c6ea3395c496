// Numbers as text, and text as elements. Text never becomes markup, so a name from a user cannot run or load anything.

function byId(id) {
  return document.getElementById(id);
}

// Keys that begin with -- are properties of the style, those that begin with "on" are listeners, and the rest attributes.
function element(tag, attributes = {}, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("--")) made.style.setProperty(name, value);
    else if (name.startsWith("on")) made.addEventListener(name.slice(2), value);
    else made.setAttribute(name, value);
  }
  made.append(...children);
  return made;
}

function glyph(basis, colour) {
  return element("span", { class: `glyph ${basis}`, "--colour": colour });
}

function withDecimals(value, decimals) {
  const [whole, fraction] = value.toFixed(clamp(decimals, 0, 9)).split(".");
  const grouped = whole.replace(/\B(?=(\d{3})+$)/g, ",");
  return fraction ? `${grouped}.${fraction}` : grouped;
}

const asWhole = (value) => withDecimals(value, 0);
const asBytes = (size_bytes) => `${asWhole(size_bytes)} bytes`;
const asSeconds = (time_us) => `${withDecimals(time_us / 1e6, 6)} s`;
const asMs = (time_us) => `${withDecimals(time_us / 1e3, 3)} ms`;
const asRate = (rate_kbps) => `${withDecimals(rate_kbps / 1e3, 3)} Mb/s`;

function asNoted(name, value) {
  if (name.endsWith("_us")) return asMs(value);
  return Number.isInteger(value) ? asWhole(value) : String(Number(value.toPrecision(6)));
}

// For each unit of the data: the units to show it in, from the largest, with how many of the data's each one holds.
const SHOWN_UNITS = {
  bytes: [
    ["MB", 1e6],
    ["kB", 1e3],
    ["B", 1],
  ],
  us: [["ms", 1e3]],
  kbps: [["Mb/s", 1e3]],
  mbps: [["Mb/s", 1]],
  time: [["s", 1e6]],
  duration: [
    ["s", 1e6],
    ["ms", 1e3],
    ["\u00b5s", 1],
  ],
};

function shownUnit(unit, largest) {
  const choices = SHOWN_UNITS[unit] ?? [[unit.length <= 2 ? unit : "", 1]];
  return choices.find(([, size]) => largest >= size) ?? choices.at(-1);
}

// Writes a value with three significant digits.
function roughly(value, unit) {
  const [name, size] = shownUnit(unit, Math.abs(value));
  const decimals = value ? 2 - Math.floor(Math.log10(Math.abs(value / size))) : 0;
  return `${withDecimals(value / size, decimals)} ${name}`.trim();
}

// Writes an axis's ticks with just enough decimals to tell them apart.
function tickLabels(ticks, step, unit) {
  const [name, size] = shownUnit(unit, Math.max(...ticks.map(Math.abs)));
  const [digits, exponent] = (step / size).toExponential(1).split("e");
  const decimals = (digits.endsWith("0") ? 0 : 1) - Number(exponent);
  return ticks.map((tick) => `${withDecimals(tick / size, decimals)} ${name}`.trim());
}
