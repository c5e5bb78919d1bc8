const PAGE_ROWS = 25;
const POLL_MS = 5000;

const embedded = (id) => JSON.parse(document.getElementById(id).textContent);

async function drawFigures() {
  const figures = embedded("figures");
  const touch = matchMedia("(pointer: coarse)").matches;
  const config = {
    responsive: true,
    displaylogo: false,
    showSendToCloud: false,
    displayModeBar: touch ? false : "hover",
    modeBarButtons: [["toImage", "resetScale2d"]],
  };
  for (const place of document.querySelectorAll("[data-figure]")) {
    const { data, layout } = figures[place.dataset.figure];
    // On a touch screen, a drag must scroll the page and not zoom the figure.
    await Plotly.newPlot(place, data, { ...layout, dragmode: touch ? false : "zoom" }, config);
    await new Promise((resume) => setTimeout(resume));
  }
}

function drawTrials(table) {
  const { columns, rows } = embedded("trial-rows");
  const more = document.getElementById("more");
  const [head, body] = [table.createTHead().insertRow(), table.createTBody()];
  let shown = PAGE_ROWS;

  function fill() {
    body.replaceChildren();
    for (const row of rows.slice(0, shown)) {
      const line = body.insertRow();
      line.className = row[1] === "finished" ? "" : "short";
      for (const cell of row) {
        const fraction = typeof cell === "number" && !Number.isInteger(cell);
        line.insertCell().textContent = fraction ? Number(cell.toPrecision(5)) : cell;
      }
    }
    more.hidden = shown >= rows.length;
  }

  // Numbers come before text, and empty cells last whichever way it sorts.
  function compare(a, b, way) {
    if (a === null || b === null) return (a === null) - (b === null);
    if (typeof a !== typeof b) return typeof a === "number" ? -way : way;
    return way * (typeof a === "number" ? a - b : a.localeCompare(b));
  }

  columns.forEach((name, column) => {
    const heading = head.appendChild(document.createElement("th"));
    heading.appendChild(document.createElement("button")).textContent = name;
    heading.onclick = () => {
      const way = heading.ariaSort === "ascending" ? -1 : 1;
      for (const other of head.cells) other.removeAttribute("aria-sort");
      heading.ariaSort = way > 0 ? "ascending" : "descending";
      rows.sort((a, b) => compare(a[column], b[column], way));
      fill();
    };
  });
  more.onclick = () => {
    shown *= 4;
    fill();
  };
  fill();
}

// A served page loads again when its studies have changed, unless the reader is busy with it.
function keepFresh(version) {
  let touched = 0;
  for (const event of ["pointerdown", "wheel", "keydown"]) addEventListener(event, () => (touched = Date.now()));
  setInterval(async () => {
    if (document.hidden || Date.now() - touched < 3 * POLL_MS) return;
    const answer = await fetch(location.href, { method: "HEAD" }).catch(() => null);
    if (answer?.ok && answer.headers.get("ETag") !== `"${version}"`) location.reload();
  }, POLL_MS);
}

if (document.getElementById("trials")) drawTrials(document.getElementById("trials"));
drawFigures().then(() => {
  document.body.dataset.drawn = "";
  if (document.body.dataset.version) keepFresh(document.body.dataset.version);
});
