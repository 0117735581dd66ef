// The reader's groups with their undo stack, and the selection that all views share.

import { findEntry, genes, header, intersections, nodes, recommended } from "#data";

const MAX_STORED_STATES = 20;
const storageKey = `coassoc ${JSON.stringify([header, intersections.size])}`;

/** It dispatches "groups", "selection" and "coloring" when those change, and "unsaved" if storing fails. */
export const changes = new EventTarget();

/** @param {{name: string, members: number[]}} cells @returns {Group} */
export function createGroup({ name, members }) {
  return { name, members: members.toSorted((a, b) => a - b), note: "", remove: false, accepted: false };
}

/** @type {State} */
export const initialState = { groups: recommended.map(createGroup), history: [] };

/** A browser may deny storage, as in a private window or a sandboxed frame. @returns {State[]} */
function loadStates() {
  try {
    return JSON.parse(localStorage.getItem(storageKey) ?? "null") ?? [initialState];
  } catch {
    return [initialState];
  }
}

let states = loadStates();
/** A group is tracked by one of its intersections, so that the selection survives a decision.
 * @type {{member: number} | {node: Entry} | null} */
let target = null;
let coloring = "group";
let gene = Math.max(0, genes?.names.indexOf(recommended[0].genes[0]?.name) ?? 0);

export function getState() {
  return states[states.length - 1];
}

export function canUndo() {
  return states.length > 1;
}

/** @param {State[]} newStates */
function replaceStates(newStates) {
  states = newStates;
  changes.dispatchEvent(new Event("groups"));
  try {
    localStorage.setItem(storageKey, JSON.stringify(states.slice(-MAX_STORED_STATES)));
  } catch {
    changes.dispatchEvent(new Event("unsaved"));
  }
}

/** @param {State} state */
export function pushState(state) {
  replaceStates([...states, state]);
}

export function undo() {
  if (canUndo()) replaceStates(states.slice(0, -1));
}

// Without this, a second tab would overwrite the decisions of the first.
addEventListener("storage", (event) => {
  if (event.key !== storageKey) return;
  states = loadStates();
  changes.dispatchEvent(new Event("groups"));
});

/** @param {Group} group @returns {CellSet} */
export function describeGroup(group) {
  return { name: group.name, members: group.members, entry: findEntry(group.members), group };
}

/** @param {Entry} node @returns {CellSet} */
export function describeNode(node) {
  return { name: `node ${node.name}`, members: node.members, entry: node };
}

/** The groups, and then the nodes below the root. */
export function listCellSets() {
  return [...getState().groups.map(describeGroup), ...nodes.slice(1).map(describeNode)];
}

/** @param {number} member */
export function findGroup(member) {
  return /** @type {Group} */ (getState().groups.find((group) => group.members.includes(member)));
}

export function getSelection() {
  if (!target) return null;
  return "node" in target ? describeNode(target.node) : describeGroup(findGroup(target.member));
}

/** @param {typeof target} newTarget */
export function select(newTarget) {
  target = newTarget;
  changes.dispatchEvent(new Event("selection"));
}

export function getColoring() {
  return { coloring, gene };
}

/** @param {string} newColoring "group", "verdict", "margin", "gene", or the index of an annotation */
export function setColoring(newColoring, newGene = gene) {
  [coloring, gene] = [newColoring, newGene];
  changes.dispatchEvent(new Event("coloring"));
}

/** Call `render` now, and after each of these events. @param {string[]} events @param {() => void} render */
export function subscribe(events, render) {
  for (const name of events) changes.addEventListener(name, render);
  render();
}
