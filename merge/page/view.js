// What the reader has chosen. It is kept in the browser's history, so that Back and Reload show the page as it was.
/**
 * @typedef {{sortedBy: string, descending: boolean, slots: string, exclusive: boolean, search: string,
 *            toggled: number[], unabridged: number[], detailed: string[]}} TableView
 * @typedef {{size: number, tables: Record<string, TableView | undefined>, zoom: ?number[]}} View
 */

/** @type {View} The size tells a report that has since been written anew, whose regions may be others. */
const view = history.state && history.state.size === reportText.length ? history.state
  : {size: reportText.length, tables: {}, zoom: null};

function rememberView() {
  try {
    history.replaceState(view, "");
  } catch (refusal) {
    // Browsers limit how often, and a sandboxed frame forbids it. The page is the same without.
  }
}

let printing = false;
/** @type {(() => void)[]} What is drawn differently on paper. */
const onNewMedium = [];

/** @param {boolean} onPaper */
function setMedium(onPaper) {
  if (printing === onPaper) return;
  printing = onPaper;
  const closed = onPaper ? "details:not([open]):not(.long)" : "details.for-paper";
  document.querySelectorAll(closed).forEach(details => {
    details.toggleAttribute("open", onPaper);
    details.classList.toggle("for-paper", onPaper);
  });
  for (const draw of onNewMedium) draw();
}
