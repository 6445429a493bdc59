/** How a tensor of any rank is laid flat: its last two dims longer than 1 are rows and columns. */

import type { Span } from "../transport";

export interface Position {
  row: number;
  column: number;
}

export interface Region {
  rows: Span;
  columns: Span;
}

// The overview of a larger plane takes every n-th row and column.
const MOST_ROWS = 600;
const MOST_COLUMNS = 200;
const MOST_IN_A_VECTOR = 2000;

export const lengthOf = ([start, stop, step]: Span): number => Math.ceil((stop - start) / step);

const atMost = (most: number, length: number): Span => [0, length, Math.ceil(length / most)];

export class Plane {
  readonly rows: number;
  readonly columns: number;
  /** The other dims longer than 1. One position along each is shown at a time. */
  readonly leadingDims: number[];
  private readonly rowDim: number;
  private readonly columnDim: number;

  constructor(readonly shape: number[]) {
    const dims = [...shape.keys()].filter((dim) => shape[dim] !== 1);
    this.columnDim = dims.pop() ?? -1;
    this.rowDim = dims.pop() ?? -1;
    this.leadingDims = dims;
    this.rows = shape[this.rowDim] ?? 1;
    this.columns = shape[this.columnDim] ?? 1;
  }

  get isVector(): boolean {
    return this.rows === 1;
  }

  get overview(): Region {
    return {
      rows: atMost(MOST_ROWS, this.rows),
      columns: atMost(this.isVector ? MOST_IN_A_VECTOR : MOST_COLUMNS, this.columns),
    };
  }

  get isSampled(): boolean {
    return this.overview.rows[2] > 1 || this.overview.columns[2] > 1;
  }

  positionOf(index: number[]): Position {
    return { row: index[this.rowDim] ?? 0, column: index[this.columnDim] ?? 0 };
  }

  /** `index`, moved within its own plane. */
  indexAt({ row, column }: Position, index: number[]): number[] {
    return index.map((at, dim) =>
      dim === this.rowDim ? row : dim === this.columnDim ? column : at,
    );
  }

  /** A region of the plane through `index`, as one span for each dim. */
  spansOf({ rows, columns }: Region, index: number[]): Span[] {
    return index.map((at, dim) =>
      dim === this.rowDim ? rows : dim === this.columnDim ? columns : [at, at + 1, 1],
    );
  }
}
