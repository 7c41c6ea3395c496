// Starts the page.

async function start() {
  await inflateColumns();
  const panelNames = PANELS.map((panel) => panel.name);
  readFragment(panelNames);
  buildSidebar();
  buildPanels();
  listen();
  listeners.push(drawSidebar, drawControls, drawPanels, drawLane, drawReadout);
  addEventListener("resize", changed);
  addEventListener("hashchange", () => {
    readFragment(panelNames);
    changed();
  });
  for (const listener of listeners) listener();
  requestAnimationFrame(() => document.body.classList.add("ready"));
}

start();
