/** Answers a view's requests from what an exported file holds, in place of a kernel. */

import { brief, count } from "../numbers";
import type { Reply, Requests, Span, Summary, Transport } from "../transport";

interface EmbeddedTensor {
  shape: number[];
  dtype: "float32" | "float64" | "int64" | "uint8";
  /** Positions in `arrays`. */
  elements: number;
  measured: number | null;
}

export interface Embedded {
  summaries: Record<number, Summary>;
  /** By id. Null for a tensor that there was no room for. */
  tensors: Record<number, EmbeddedTensor | null>;
  /** Little-endian and row-major, in base64. */
  arrays: string[];
  limit: string;
}

/** The row-major positions of the elements that `spans` pick. */
function positionsOf(spans: Span[], shape: number[]): number[] {
  return spans.reduce(
    (outer, [start, stop, step], dim) =>
      outer.flatMap((position) =>
        Array.from(
          { length: Math.ceil((stop - start) / step) },
          (_, taken) => position * (shape[dim] ?? 1) + start + taken * step,
        ),
      ),
    [0],
  );
}

/** Elements in the form that the kernel sends: as float64, or else as int64. */
function widen(source: DataView, dtype: EmbeddedTensor["dtype"], positions: number[]): DataView {
  const wide = new DataView(new ArrayBuffer(8 * positions.length));
  positions.forEach((from, to) => {
    if (dtype === "float32") wide.setFloat64(8 * to, source.getFloat32(4 * from, true), true);
    else if (dtype === "uint8") wide.setUint8(8 * to, source.getUint8(from));
    else wide.setBigInt64(8 * to, source.getBigInt64(8 * from, true), true);
  });
  return wide;
}

function inWords(summary: Summary): string {
  const measures = (["min", "max", "mean", "std"] as const).flatMap((name) => {
    const value = summary[name];
    return value === null ? [] : `${name} ${brief(value)}`;
  });
  const facts = [...measures, `${count(summary.nans)} NaN`, `${count(summary.infs)} Inf`];
  return `Its statistics: ${facts.join(", ")}.`;
}

export function embeddedTransport({ summaries, tensors, arrays, limit }: Embedded): Transport {
  const decoded = new Map<number, DataView>();

  function array(position: number): DataView {
    let bytes = decoded.get(position);
    if (!bytes) {
      const text = atob(arrays[position] ?? "");
      bytes = new DataView(new ArrayBuffer(text.length));
      for (let at = 0; at < text.length; at++) bytes.setUint8(at, text.charCodeAt(at));
      decoded.set(position, bytes);
    }
    return bytes;
  }

  function slice({ tensor: id, spans }: Requests["slice"]["send"]): Reply<unknown> {
    const tensor = tensors[id];
    if (!tensor) {
      const summary = summaries[id];
      throw new Error(
        `Its elements are not in this file, which holds up to ${limit} of tensors, smallest ` +
          `first. ${summary ? inWords(summary) : ""}`,
      );
    }
    const positions = positionsOf(spans, tensor.shape);
    const buffers = [widen(array(tensor.elements), tensor.dtype, positions)];
    if (tensor.measured !== null) {
      const measured = array(tensor.measured);
      buffers.push(new DataView(Uint8Array.from(positions, (at) => measured.getUint8(at)).buffer));
    }
    return { data: { dtype: tensor.dtype.startsWith("float") ? "float64" : "int64" }, buffers };
  }

  function answer(kind: string, body: object): Reply<unknown> {
    if (kind === "slice") return slice(body as Requests["slice"]["send"]);
    if (kind === "summary")
      return { data: summaries[(body as Requests["summary"]["send"]).tensor], buffers: [] };
    throw new Error("This needs Python, which a saved page lacks. Do it in a notebook.");
  }

  return {
    request: (kind, body) => Promise.resolve().then(() => answer(kind, body) as Reply<never>),
  };
}
