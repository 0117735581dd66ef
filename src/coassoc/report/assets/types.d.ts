// The types that the modules share. `_entries.py` and `_payload.py` write the data.

declare const Bokeh: any;

interface Gene {
  name: string;
  shares: string;
}

/** A set of cells that was judged in Python. */
interface Entry {
  kind: "cluster" | "union" | "node";
  name: string;
  size: number;
  verdict: string;
  reason: string;
  genes: Gene[];
  /** The indices of its intersections, which `data.js` adds. */
  members: number[];
  clusters?: number[];
  color?: string;
  step?: string;
  proposal?: string;
  mergeEvidence?: string[];
  versus?: string | null;
  versusGenes?: Gene[];
  replication?: string;
  flags?: string[];
  neighbors?: { name: string; border: string; thinning: string; validation: string }[];
  parent?: string | null;
  leaves?: number[];
  persistence?: number;
  isInCut?: boolean;
}

/** A group as the reader has decided it. `members` are the ascending indices of its intersections. */
interface Group {
  name: string;
  members: number[];
  note: string;
  remove: boolean;
  accepted: boolean;
}

interface State {
  groups: Group[];
  history: { action: string; groups: string[]; result: string[] }[];
}

/** A group or a node. It has an `entry` only if exactly these cells were judged. */
interface CellSet {
  name: string;
  members: number[];
  entry?: Entry;
  group?: Group;
}

/** Glyphs, in pixels from the top left corner of a figure. */
interface Layer {
  blocks?: { x: number; y: number; width: number; height: number; color: string }[];
  segments?: { x0: number; y0: number; x1: number; y1: number }[];
  points?: { x: number; y: number; size: number; color: string }[];
  labels?: { x: number; y: number; text: string; align?: string; angle?: number; isBoxed?: boolean }[];
}

/** A figure. A new selection draws only its overlay again. */
interface Scene extends Required<Layer> {
  width: number;
  height: number;
  /** `focus` is scrolled into sight. */
  buildOverlay: (selected: Set<number>) => Layer & { focus?: { x: number; y: number } };
  /** Select what lies at this position. */
  selectAt: (x: number, y: number) => void;
}
