// The fields and buttons with which the reader decides on the selection.

import { editGroup, listMergeParts, mergeGroups, planSplit, rejectMerge, splitGroup, takeNode } from "#decisions";
import { fillOptions, query } from "#dom";
import { findGroup, getSelection, getState, select, subscribe } from "#state";

/** Show a button only if it has an action. @param {string} id @param {false | undefined | (() => void)} action */
function setAction(id, action) {
  const button = query(`#${id}`);
  button.hidden = !action;
  button.onclick = () => {
    if (action) action();
    if (!button.checkVisibility()) query("#name").focus({ preventScroll: true });
  };
}

/** One of its members identifies the group that the text fields show, even after the selection has moved. */
let editedMember = -1;

function commitText() {
  if (editedMember < 0) return;
  const [member, name, note] = [editedMember, query("#name").value.trim(), query("#note").value];
  if (name && name !== findGroup(member).name) editGroup("name", findGroup(member), { name });
  if (note !== findGroup(member).note) editGroup("note", findGroup(member), { note });
}

function renderControls() {
  const { group, entry } = getSelection() ?? {};
  query("#controls").hidden = !group;
  editedMember = group?.members[0] ?? -1;
  const canTake = !group && entry?.parent && entry.members.length > 0;
  setAction(
    "take",
    canTake
      ? () => {
          takeNode(entry);
          select({ member: entry.members[0] });
        }
      : undefined,
  );
  if (!group) return;
  query("#name").value = group.name;
  query("#note").value = group.note;
  query("#remove").checked = group.remove;
  query("#remove").onchange = () => editGroup(group.remove ? "keep" : "remove", group, { remove: !group.remove });

  const parts = listMergeParts(group);
  const isUnion = entry?.kind === "union";
  if (parts.length) setAction("accept", () => mergeGroups("accept", parts));
  else setAction("accept", isUnion && !group.accepted && (() => editGroup("accept", group, { accepted: true })));
  setAction("reject", isUnion && (() => rejectMerge(group, entry)));
  const pieces = planSplit(group).map((piece) => piece.name);
  setAction("split", pieces.length > 0 && (() => splitGroup(group)));
  query("#split").textContent = `Split into ${pieces.length > 4 ? `${pieces.length} nodes` : pieces.join(", ")}`;

  const others = getState().groups.filter((other) => other !== group);
  const menu = query("#partner");
  fillOptions(
    menu,
    others.map((other) => other.name),
  );
  menu.value = String(
    Math.max(
      0,
      others.findIndex((other) => other.name === (entry?.versus ?? entry?.neighbors?.[0]?.name)),
    ),
  );
  query("#merging").hidden = !others.length;
  setAction("merge", () => mergeGroups("merge", [group, others[Number(menu.value)]]));
}

export function mountControls() {
  subscribe(["groups", "selection"], renderControls);
  query("#name").onchange = commitText;
  query("#note").onchange = commitText;
  addEventListener("pagehide", commitText);
}
