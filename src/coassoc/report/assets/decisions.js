// The decisions that the reader can make. Each is one step of the history, and of undo.

import { clusters, countCells, findEntry, nodes, unions } from "#data";
import { createGroup, getState, pushState } from "#state";

const MIN_PART_CELLS = 10;
const MIN_PART_SHARE = 0.02;
const MAX_NAME_LENGTH = 30;

/** The new groups take the position of the first old one.
 * @param {string} action @param {Group[]} before @param {Group[]} after */
function replaceGroups(action, before, after) {
  const { groups, history } = getState();
  const listNames = (/** @type {Group[]} */ listed) => listed.map((group) => group.name);
  pushState({
    groups: groups.flatMap((group) => (group === before[0] ? after : before.includes(group) ? [] : [group])),
    history: [...history, { action, groups: listNames(before), result: listNames(after) }],
  });
}

/** Groups of one name become one label, so a generated name must be new.
 * @param {string} name @param {Group[]} replaced @returns {string} */
function makeNameUnique(name, replaced) {
  const isTaken = getState().groups.some((group) => group.name === name && !replaced.includes(group));
  return isTaken ? makeNameUnique(`${name}'`, replaced) : name;
}

/** @param {string} action @param {Group} group @param {Partial<Group>} fields */
export function editGroup(action, group, fields) {
  replaceGroups(action, [group], [{ ...group, ...fields }]);
}

/** @param {string} action @param {Group[]} parts */
export function mergeGroups(action, parts) {
  const merged = createGroup({ name: "", members: parts.flatMap((part) => part.members) });
  const entry = findEntry(merged.members);
  const joined = parts.map((part) => part.name).join("+");
  const name = entry?.kind === "union" ? entry.name : joined.length > MAX_NAME_LENGTH ? `${parts[0].name}+` : joined;
  const notes = new Set(parts.map((part) => part.note).filter(Boolean));
  const remove = parts.every((part) => part.remove);
  replaceGroups(action, parts, [
    { ...merged, name: makeNameUnique(name, parts), note: [...notes].join("\n"), remove, accepted: true },
  ]);
}

/** @param {Group} group @param {{name: string, members: number[]}} part */
function createPart(group, { name, members }) {
  return { ...createGroup({ name: makeNameUnique(name, [group]), members }), note: group.note, remove: group.remove };
}

/** @param {Group} group @param {Entry} union */
export function rejectMerge(group, union) {
  const parts = clusters.filter((_, index) => union.clusters?.includes(index));
  replaceGroups(
    "reject",
    [group],
    parts.map((part) => createPart(group, part)),
  );
}

/** The groups that make up a recommended merge which `group` is a part of; otherwise none. @param {Group} group */
export function listMergeParts(group) {
  const members = new Set(unions.find((union) => union.members.includes(group.members[0]))?.members);
  const parts = getState().groups.filter((other) => other.members.some((member) => members.has(member)));
  const isExact = parts.flatMap((part) => part.members).length === members.size;
  return isExact && parts.length > 1 ? parts : [];
}

/** The parts of `group` in the children of the highest node that divides it; none if no node does.
 * @param {Group} group @returns {{name: string, members: number[]}[]} */
export function planSplit(group) {
  const minCells = Math.max(MIN_PART_CELLS, MIN_PART_SHARE * countCells(group.members));
  const own = new Set(group.members);
  let parent = nodes[0]?.name;
  while (parent) {
    const parts = nodes
      .filter((node) => node.parent === parent)
      .map((node) => ({ name: node.name, members: node.members.filter((member) => own.has(member)) }))
      .filter((part) => countCells(part.members) >= minCells)
      .sort((first, second) => countCells(second.members) - countCells(first.members));
    if (parts.length > 1) {
      // The few cells in other nodes stay with the largest part.
      parts[0].members.push(...own.difference(new Set(parts.flatMap((part) => part.members))));
      return parts;
    }
    parent = parts[0]?.name;
  }
  return [];
}

/** @param {Group} group */
export function splitGroup(group) {
  const parts = planSplit(group).map((part) => ({ ...part, name: `${group.name}: ${part.name}` }));
  replaceGroups(
    "split",
    [group],
    parts.map((part) => createPart(group, part)),
  );
}

/** Make a group of all cells of the node, whichever groups they are in now. @param {Entry} node */
export function takeNode(node) {
  const taken = new Set(node.members);
  const sources = getState().groups.filter((group) => group.members.some((member) => taken.has(member)));
  const rests = sources.map((group) => ({ ...group, members: group.members.filter((member) => !taken.has(member)) }));
  const notes = rests.filter((rest) => !rest.members.length && rest.note).map((rest) => rest.note);
  const group = createGroup({ name: makeNameUnique(node.name, []), members: node.members });
  replaceGroups("take", sources, [
    { ...group, note: notes.join("\n") },
    ...rests.filter((rest) => rest.members.length),
  ]);
}
