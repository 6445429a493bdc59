/** The inputs that the checker chose and found trouble with, as code to paste. */

import { button, html } from "../dom";
import { faint } from "../pieces";
import type { Search } from "../scene";

function snippet(code: string): HTMLElement {
  const text = html("pre", { tabindex: 0 }, code);
  const copy = async (): Promise<void> => {
    // A page that is not served securely has no clipboard, and then the selection has to do.
    getSelection()?.selectAllChildren(text);
    try {
      await navigator.clipboard.writeText(code);
      action.textContent = "Copied";
    } catch {
      action.textContent = "Selected";
    }
  };
  const action = button({ "aria-live": "polite" }, () => void copy(), "Copy");
  return html("div", { class: "wb-snippet" }, text, action);
}

export function searchResults({ summary, problems }: Search): HTMLElement {
  return html(
    "section",
    { class: "wb-revealing", "aria-label": "Revealing inputs" },
    ...problems.flatMap(({ message, code }) => [html("p", {}, message), snippet(code)]),
    faint(summary),
  );
}
