// The list of groups.

import { getGroupColor } from "#colors";
import { countCells, countSelected, findEntry } from "#data";
import { downloadCsv, query } from "#dom";
import { getSelection, getState, select, subscribe } from "#state";

/** @param {Group} group */
export function getNextStep(group) {
  const entry = findEntry(group.members);
  if (group.remove) return "Marked for removal.";
  const proposal = group.accepted ? undefined : entry?.proposal;
  if (!proposal && entry?.step === "Name it." && group.name !== entry.name) return "Named.";
  return proposal ?? entry?.step ?? "Check its genes, and name it.";
}

/** A group that was formed on this page has no verdict. @param {HTMLElement} badge @param {Entry=} entry */
export function showVerdict(badge, entry) {
  badge.textContent = entry?.verdict ?? "not judged";
  badge.className = `badge ${entry?.verdict ?? ""}`;
}

/** @param {Group} group */
function listGeneNames(group) {
  return (
    findEntry(group.members)
      ?.genes.map((gene) => gene.name)
      .join(", ") ?? ""
  );
}

/** Items are updated in place, since a new one would lose the focus, and a click that is under way. */
function renderList() {
  const list = query("#groups");
  const { groups } = getState();
  while (list.children.length < groups.length) list.append(list.children[0].cloneNode(true));
  while (list.children.length > groups.length) list.lastElementChild?.remove();
  for (const [index, group] of groups.entries()) {
    const item = query("button", list.children[index]);
    const entry = findEntry(group.members);
    const origin =
      entry && entry.name !== group.name ? `${entry.kind === "node" ? "node" : "was"} "${entry.name}" · ` : "";
    item.classList.toggle("removed", group.remove);
    item.onclick = () => select({ member: group.members[0] });
    query(".swatch", item).style.background = getGroupColor(group);
    query(".name", item).textContent = group.name;
    query(".size", item).textContent = `${origin}${countCells(group.members).toLocaleString("en")} cells`;
    query(".replication", item).textContent = entry?.replication ?? "";
    query(".genes", item).textContent = listGeneNames(group);
    query(".step", item).textContent = getNextStep(group);
    showVerdict(query(".badge", item), entry);
  }
}

function markSelection() {
  const list = query("#groups");
  const selection = getSelection();
  const selected = new Set(selection?.members);
  for (const [index, group] of getState().groups.entries()) {
    const item = query("button", list.children[index]);
    const isSelected = group === selection?.group;
    const isHeld = 2 * countSelected(group.members, selected) > countCells(group.members);
    item.ariaPressed = isSelected ? "true" : isHeld ? "mixed" : "false";
  }
  // Only the list scrolls, never the page.
  const item = query("[aria-pressed=true]", list);
  if (item)
    list.scrollTop = Math.min(
      item.offsetTop,
      Math.max(list.scrollTop, item.offsetTop + item.offsetHeight - list.clientHeight),
    );
}

export function mountGroups() {
  subscribe(["groups"], renderList);
  subscribe(["groups", "selection"], markSelection);
  query("#save-groups").onclick = () => {
    const rows = getState().groups.map((group) => [
      group.name,
      String(countCells(group.members)),
      findEntry(group.members)?.verdict ?? "",
      listGeneNames(group),
      getNextStep(group),
      group.note,
    ]);
    downloadCsv("groups", [["group", "cells", "verdict", "genes", "next step", "note"], ...rows]);
  };
}
