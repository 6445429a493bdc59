/** Finding a node by the name of its variable, its op or its module. */

import { html, setChildren } from "../dom";
import { count } from "../numbers";
import type { GraphScene } from "../scene";

const MOST_SHOWN = 8;

type Entry = GraphScene["index"][number];

/** Whole names first, then their beginnings, then anything else. */
function matching(index: Entry[], query: string): Entry[] {
  const wanted = query.trim().toLowerCase();
  const rank = ({ title }: Entry): number =>
    Number(title.toLowerCase() === wanted) + Number(title.toLowerCase().startsWith(wanted));
  return index
    .filter(({ title, detail }) => wanted && `${title} ${detail}`.toLowerCase().includes(wanted))
    .sort((a, b) => rank(b) - rank(a));
}

export function searchBox(index: Entry[], choose: (node: number) => void): HTMLElement {
  const input = html("input", {
    type: "search",
    placeholder: "Find a node",
    role: "combobox",
    "aria-label": "Find a node",
    "aria-expanded": false,
  });
  const list = html("div", { class: "wb-matches", role: "listbox" });
  let matches: Entry[] = [];
  let active = 0;

  function close(): void {
    setChildren(list);
    input.ariaExpanded = "false";
  }

  function pick(entry: Entry | undefined): void {
    if (!entry) return;
    close();
    choose(entry.node);
  }

  function open(): void {
    matches = matching(index, input.value);
    const options = matches.slice(0, MOST_SHOWN).map((entry, at) => {
      const about = [entry.detail, entry.count > 1 && `first of ${count(entry.count)}`];
      const option = html(
        "div",
        { role: "option", "aria-selected": at === active },
        html("strong", {}, entry.title),
        " ",
        html("span", { class: "wb-faint" }, about.filter(Boolean).join(" · ")),
      );
      option.addEventListener("mousedown", (event) => event.preventDefault()); // Keep the focus.
      option.addEventListener("click", () => pick(entry));
      return option;
    });
    const more = matches.length - options.length;
    const remark =
      more > 0
        ? `and ${count(more)} more`
        : input.value && !matches.length && "No node has that name.";
    setChildren(list, ...options, !!remark && html("div", { class: "wb-faint" }, remark));
    input.ariaExpanded = String(options.length > 0);
  }

  input.addEventListener("input", () => {
    active = 0;
    open();
  });
  input.addEventListener("blur", close);
  input.addEventListener("keydown", (event) => {
    const shown = Math.min(matches.length, MOST_SHOWN);
    if (event.key === "Enter") pick(matches[active]);
    else if (event.key === "Escape") close();
    else if (shown > 0 && (event.key === "ArrowDown" || event.key === "ArrowUp")) {
      active = (active + (event.key === "ArrowDown" ? 1 : shown - 1)) % shown;
      open();
    } else return;
    event.preventDefault();
    event.stopPropagation();
  });
  return html("div", { class: "wb-search" }, input, list);
}
