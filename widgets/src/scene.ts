/** What the views draw, as plain data. workbench/views/*_presenter.py writes it. */

export type Scene = GraphScene | ReportScene | ValuesScene;

/** A tensor whose elements are still with the host. */
export interface TensorRef {
  id: number;
  shape: number[];
  dtype: string;
  released: boolean;
}

export interface ValuesScene {
  kind: "values";
  title: string;
  headline: string;
  tensors: { name: string; tensor: TensorRef }[];
}

export interface GraphScene {
  kind: "graph";
  title: string;
  headline: string;
  notes: string[];
  nodes: GraphNode[];
  root: number;
  storages: Storage[];
  layout: Layout;
}

export interface GraphNode {
  name: string;
  title: string;
  device: string;
  dtype: string;
  formula: string;
  settings: [name: string, value: string][];
  source: { place: string; text: string };
  grads: (TensorRef | null)[];
  cut_off: boolean;
  saved: Held[];
  /** Only a leaf has one. */
  value: Held | null;
}

export interface Held {
  name: string;
  tensor: TensorRef;
  /** A position in `storages`, or null once the value is released. */
  storage: number | null;
}

/** One allocation, and the values that share it. */
export interface Storage {
  size: string;
  holders: { node: number; name: string }[];
}

export interface Layout {
  width: number;
  height: number;
  /** Box i is node i. Copies of much-used nodes follow. */
  boxes: Box[];
  arrows: Arrow[];
}

export interface Box {
  node: number;
  caption: [title: string, shape: string, saved: string];
  is_leaf: boolean;
  is_copy: boolean;
  width: number;
  height: number;
  /** Of the centre. */
  x: number;
  y: number;
}

export interface Arrow {
  tail: number;
  head: number;
  line: string;
  tip: string;
}

export type Verdict = "pass" | "fail" | "inconclusive" | "unavailable";

export interface ReportScene {
  kind: "report";
  verdict: Verdict;
  tally: string;
  diagnosis: { kind: string; message: string; node: string | null } | null;
  /** Null for a report that cannot be run again. */
  settings: (Settings & { shape: number[] }) | null;
  rows: Row[];
  /** Headings and positions in `rows`. An unavailable device has one column, with no dtype. */
  grid: {
    columns: { device: string; dtype: string }[];
    lines: { function: string; cells: (number | null)[] }[];
  };
  devices: { name: string; description: string }[];
}

export interface Settings {
  dims: number[];
  keepdim: boolean;
  correction: number;
}

export interface Row {
  function: string;
  device: string;
  dtype: string;
  verdict: Verdict;
  remarks: string[];
  /** Null here and below stands for a number that is not finite, which JSON cannot hold. */
  error: number | null;
  references: Reference[];
}

/** Finite differences taken on one device in one dtype. */
export interface Reference {
  name: string;
  decided: boolean;
  comparisons: Comparison[];
}

/** The gradient with respect to one input, found in two ways. */
export interface Comparison {
  name: string;
  verdict: Verdict;
  worst: boolean;
  error: number | null;
  resolution: number | null;
  measured: number;
  analytic: TensorRef;
  numeric: TensorRef;
  difference: TensorRef;
  error_bar: TensorRef;
  largest_difference: number[];
  ladder: [step: number, error: number][];
}
