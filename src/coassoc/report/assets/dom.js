// Helpers for elements, tables and downloads. Text is only ever set as text.

/** @param {string} selector @param {ParentNode} root */
export function query(selector, root = document) {
  return /** @type {HTMLInputElement} */ (root.querySelector(selector));
}

/** @param {string} tag @param {Record<string, unknown>} properties @param {(Node | string)[]} children */
export function createElement(tag, properties = {}, children = []) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

/** A button that looks like a link. @param {string} text @param {() => void} onclick */
export function createLink(text, onclick, title = "") {
  return createElement("button", { type: "button", className: "link", title, onclick }, [text]);
}

/** @param {HTMLElement} table @param {string[]} headings @param {(Node | string)[][]} rows */
export function fillTable(table, headings, rows) {
  const createRow = (/** @type {string} */ tag, /** @type {(Node | string)[]} */ cells) =>
    createElement(
      "tr",
      {},
      cells.map((cell) => createElement(tag, {}, [cell])),
    );
  table.replaceChildren(createRow("th", headings), ...rows.map((cells) => createRow("td", cells)));
}

/** @param {HTMLElement} select @param {string[]} labels */
export function fillOptions(select, labels) {
  select.replaceChildren(...labels.map((label, index) => new Option(label, String(index))));
}

/** @param {number} share */
export function formatShare(share) {
  return Number.isNaN(share) ? "n/a" : `${Math.round(100 * share)}%`;
}

/** @param {number} value */
export function formatNumber(value) {
  return Number.isNaN(value) ? "n/a" : value.toFixed(2);
}

/** @param {string} message */
export function announce(message) {
  query("#status").textContent = message;
}

/** @param {string} name @param {Blob} blob */
export function download(name, blob) {
  const href = URL.createObjectURL(blob);
  createElement("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** A spreadsheet would evaluate a name that starts like a formula. @param {string} text */
function quoteField(text) {
  const isFormula = /^\s*[=+\-@]/.test(text) && Number.isNaN(Number(text));
  return `"${isFormula ? "'" : ""}${text.replaceAll('"', '""')}"`;
}

/** @param {string} name @param {string[][]} rows */
export function downloadCsv(name, rows) {
  const text = rows.map((fields) => `${fields.map(quoteField).join()}\r\n`).join("");
  // The byte-order mark tells Excel that this is UTF-8.
  download(`${name}.csv`, new Blob(["\ufeff", text], { type: "text/csv" }));
}
