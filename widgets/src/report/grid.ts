/** The table of verdicts: a line for each function, and a column for each device and dtype. */

import { button, html } from "../dom";
import { scientific } from "../numbers";
import type { ReportScene, Row } from "../scene";
import { verdictLabel } from "./verdict";

export const describe = (row: Row): string => `${row.function} on ${row.device} in ${row.dtype}`;

function cell(row: Row | undefined, choose: (row: Row) => void): HTMLElement {
  if (!row) return html("td");
  const error =
    row.error !== null && html("span", { class: "wb-faint wb-small" }, scientific(row.error));
  const attributes = {
    "aria-label": `${describe(row)}: ${row.verdict}`,
    "data-row": describe(row),
  };
  return html(
    "td",
    {},
    button(attributes, () => choose(row), verdictLabel(row.verdict), error),
  );
}

export function verdictGrid(scene: ReportScene, choose: (row: Row) => void): HTMLElement {
  const { columns, lines } = scene.grid;
  const devices = scene.devices.map(({ name }) => {
    const colspan = columns.filter(({ device }) => device === name).length;
    return html("th", { scope: "colgroup", colspan }, html("div", { class: "wb-device" }, name));
  });
  const dtypes = columns.map(({ dtype }) => html("th", { scope: "col", class: "wb-faint" }, dtype));
  const body = lines.map((line) =>
    html(
      "tr",
      {},
      html("th", { scope: "row" }, line.function),
      ...line.cells.map((position) => cell(scene.rows[position ?? -1], choose)),
    ),
  );
  return html(
    "table",
    { class: "wb-grid" },
    html(
      "thead",
      {},
      html("tr", {}, html("td"), ...devices),
      html("tr", {}, html("td"), ...dtypes),
    ),
    html("tbody", {}, ...body),
  );
}

export function deviceList(scene: ReportScene): HTMLElement {
  const entries = scene.devices.flatMap(({ name, description }) => [
    html("strong", {}, name),
    html("span", { class: "wb-faint" }, description),
  ]);
  return html("div", { class: "wb-devices wb-small" }, ...entries);
}
