/** The elements of one region of a tensor, fetched from the host. */

import type { TensorRef } from "../scene";
import type { Span, Transport } from "../transport";
import { lengthOf, type Position, type Region } from "./plane";

/** An integer stays a bigint, to keep all 64 bits. Null is an element that was not measured. */
export type Reading = number | bigint | null;

function placeIn(span: Span, at: number): number | undefined {
  const place = (at - span[0]) / span[2];
  return Number.isInteger(place) && place >= 0 && at < span[1] ? place : undefined;
}

export class Block {
  readonly height: number;
  readonly width: number;

  constructor(
    readonly region: Region,
    readonly readings: Reading[],
  ) {
    this.height = lengthOf(region.rows);
    this.width = lengthOf(region.columns);
  }

  /** Undefined for a position that this block does not hold. */
  at({ row, column }: Position): Reading | undefined {
    const down = placeIn(this.region.rows, row);
    const across = placeIn(this.region.columns, column);
    if (down === undefined || across === undefined) return undefined;
    return this.readings[down * this.width + across];
  }
}

export async function fetchBlock(
  transport: Transport,
  tensor: TensorRef,
  region: Region,
  spans: Span[],
): Promise<Block> {
  const { data, buffers } = await transport.request("slice", { tensor: tensor.id, spans });
  const [elements, measured] = buffers;
  if (!elements) throw new Error("The values did not arrive. Run the cell again.");
  const readings = Array.from({ length: elements.byteLength / 8 }, (_, at): Reading => {
    if (measured?.getUint8(at) === 0) return null;
    return data.dtype === "int64"
      ? elements.getBigInt64(8 * at, true)
      : elements.getFloat64(8 * at, true);
  });
  return new Block(region, readings);
}
