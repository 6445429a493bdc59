/** The one way in which a view reaches its host. A view knows nothing else of where it runs. */

import type { GraphRequests } from "./graph/requests";
import type { Settings } from "./scene";

/** The positions taken along one dim, as in Python's `range`. */
export type Span = [start: number, stop: number, step: number];

export interface Summary {
  min: number | null;
  max: number | null;
  mean: number | null;
  std: number | null;
  zeros: number;
  nans: number;
  infs: number;
  first_non_finite: number[] | null;
  /** Counts in equal bins from min to max. Empty unless those two differ. */
  histogram: number[];
}

/** Each kind of request: what is sent, and what comes back beside any buffers. */
export interface Requests extends GraphRequests {
  summary: { send: { tensor: number }; receive: Summary };
  /** The first buffer holds the elements. A second, if any, has a 1 for each that was measured. */
  slice: { send: { tensor: number; spans: Span[] }; receive: { dtype: "float64" | "int64" } };
  /** The host then hands the view a new scene. */
  rerun: { send: Settings; receive: null };
}

export interface Reply<Data> {
  data: Data;
  buffers: DataView[];
}

export interface Transport {
  /** Rejects with an Error whose message is meant for the user. */
  request<Kind extends keyof Requests>(
    kind: Kind,
    body: Requests[Kind]["send"],
  ): Promise<Reply<Requests[Kind]["receive"]>>;
}
