// Start the views, and wire the buttons that concern the whole page.

import { parseState, serializeState } from "#annotations";
import { mountControls } from "#controls";
import { announce, download, downloadCsv, query } from "#dom";
import { mountEmbedding } from "#embedding";
import { mountEvidence } from "#evidence";
import { mountGenes } from "#genes";
import { mountGroups } from "#groups";
import { mountHeatmap } from "#heatmap";
import { canUndo, changes, getState, initialState, pushState, select, subscribe, undo } from "#state";
import { mountTree } from "#tree";

async function importAnnotations() {
  const input = query("#import-file");
  const file = input.files?.[0];
  if (!file) return;
  try {
    pushState(parseState(await file.text()));
    announce(`Imported ${file.name}.`);
  } catch (error) {
    const cause = error instanceof SyntaxError ? "it is not valid JSON." : /** @type {Error} */ (error).message;
    announce(`${file.name} was not imported: ${cause}`);
  }
  input.value = ""; // so that the same file can be chosen again
}

function mountToolbar() {
  query("#undo").onclick = undo;
  query("#reset").onclick = () => pushState(initialState);
  query("#export").onclick = () =>
    download("annotations.json", new Blob([serializeState(getState())], { type: "application/json" }));
  query("#import").onclick = () => query("#import-file").click();
  query("#import-file").onchange = importAnnotations;
  subscribe(["groups"], () => {
    const count = getState().history.length;
    query("#undo").ariaDisabled = String(!canUndo());
    announce(
      count
        ? `${count} ${count === 1 ? "decision" : "decisions"}, kept in this browser. Export to hand them back.`
        : "",
    );
  });
  changes.addEventListener("unsaved", () =>
    announce("This browser does not keep your decisions. Export them before you leave."),
  );
  addEventListener("keydown", (event) => {
    if (event.target instanceof HTMLTextAreaElement || event.target instanceof HTMLInputElement) return;
    if (event.key === "Escape") select(null);
    if (event.key === "z" && (event.ctrlKey || event.metaKey)) undo();
  });
}

function mountExports() {
  for (const button of document.querySelectorAll("button[data-table]")) {
    const id = button.getAttribute("data-table") ?? "";
    button.addEventListener("click", () => {
      const rows = [...query(`#${id}`).querySelectorAll("tr")];
      downloadCsv(
        id,
        rows.map((row) => [...row.cells].map((cell) => cell.textContent)),
      );
    });
  }
  query("#copy-methods").onclick = async () => {
    getSelection()?.selectAllChildren(query("#methods"));
    try {
      const paragraphs = [...query("#methods").children].map((paragraph) => paragraph.textContent);
      await navigator.clipboard.writeText(paragraphs.join("\n\n"));
      announce("The methods were copied.");
    } catch {
      announce("This browser denies the clipboard. The methods are selected, so copy them with your keyboard.");
    }
  };
}

document.body.classList.add("interactive");
mountToolbar();
mountExports();
mountGroups();
mountEvidence();
mountControls();
mountGenes();
await mountEmbedding();
await Promise.all([mountTree(), mountHeatmap()]);
document.body.classList.add("ready");
