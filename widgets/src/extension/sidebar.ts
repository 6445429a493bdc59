/** The side panel: the tensors, recordings and reports of the active notebook. */

import type { NotebookPanel } from "@jupyterlab/notebook";
import { Widget } from "@lumino/widgets";

import { html, setChildren } from "../dom";
import { graphIcon } from "./icon";
import { afterEachCell, ask, isGone, KernelGone, type Variable } from "./kernel";
import { moveFocus, sections } from "./list";

const NOTHING_YET =
  "Nothing to show yet. Run a cell that assigns a tensor, wb.record(…) or wb.gradcheck(…) to a " +
  "variable, and it appears here.";

export class Sidebar extends Widget {
  private readonly notebookName = html("span", { class: "wb-notebook-name" });
  private readonly status = html("span", { class: "wb-kernel-status", role: "status" });
  private readonly filter = html("input", {
    type: "search",
    placeholder: "Filter by name",
    "aria-label": "Filter by name",
  });
  private readonly list = html("div", { class: "wb-variables" });
  private notebook: NotebookPanel | null = null;
  private following = new AbortController();
  /** The variables, or the reason why there are none. */
  private found: Variable[] | string = "";
  /** Aborted when the kernel that was asked is no longer the one on show. */
  private asking: AbortController | undefined;
  private isStale = false;

  constructor(private readonly open: (name: string) => void) {
    super();
    this.id = "autograd-workbench-panel";
    this.title.icon = graphIcon;
    this.title.caption = "Autograd Workbench";
    this.addClass("wb-sidebar");
    const heading = html("h2", {}, "Autograd Workbench");
    this.node.append(
      html("header", {}, heading, this.notebookName, this.status, this.filter),
      this.list,
    );
    this.filter.addEventListener("input", () => this.draw());
    this.node.addEventListener("keydown", (event) => moveFocus(this.node, event));
    this.follow(null);
  }

  follow(notebook: NotebookPanel | null): void {
    this.following.abort();
    this.following = new AbortController();
    this.notebook = notebook;
    if (notebook) {
      const session = notebook.sessionContext;
      const stopListening = afterEachCell(session, () => void this.refresh());
      session.statusChanged.connect(this.onStatus);
      session.kernelChanged.connect(this.startOver);
      notebook.title.changed.connect(this.drawHeader);
      this.following.signal.addEventListener("abort", () => {
        stopListening();
        session.statusChanged.disconnect(this.onStatus);
        session.kernelChanged.disconnect(this.startOver);
        notebook.title.changed.disconnect(this.drawHeader);
      });
    }
    this.startOver();
  }

  /** One question is under way at a time, and a hidden panel asks nothing of the kernel. */
  async refresh(): Promise<void> {
    this.isStale = true;
    const session = this.notebook?.sessionContext;
    if (!session || !this.isVisible || this.asking || isGone(session)) return;
    const { signal } = (this.asking = new AbortController());
    this.isStale = false;
    const found = await ask(session, "list", {}).catch((error: unknown) =>
      error instanceof KernelGone ? null : (error as Error).message,
    );
    if (signal.aborted) return;
    this.asking = undefined;
    if (found === null) {
      this.isStale = true; // The kernel's next news tries again.
      return;
    }
    if (JSON.stringify(found) !== JSON.stringify(this.found)) {
      this.found = found;
      this.draw();
    }
    this.refreshIfStale();
  }

  protected override onAfterShow(): void {
    void this.refresh();
  }

  protected override onAfterAttach(): void {
    void this.refresh();
  }

  protected override onActivateRequest(): void {
    this.filter.focus();
  }

  private refreshIfStale(): void {
    if (this.isStale) void this.refresh();
  }

  private readonly startOver = (): void => {
    this.asking?.abort();
    this.asking = undefined;
    this.found = this.notebook ? "" : "Open a notebook to see its tensors, recordings and reports.";
    this.drawHeader();
    this.draw();
    void this.refresh();
  };

  private readonly onStatus = (): void => {
    if (this.notebook && isGone(this.notebook.sessionContext)) {
      this.startOver();
    } else {
      this.drawHeader();
      this.refreshIfStale();
    }
  };

  private readonly drawHeader = (): void => {
    const kernel = this.notebook?.sessionContext.session?.kernel;
    const state = this.notebook && !kernel ? "dead" : (kernel?.status ?? "idle");
    const words: Partial<Record<typeof state, string>> = {
      busy: "Kernel busy",
      starting: "Kernel starting",
      restarting: "Kernel restarting",
      autorestarting: "Kernel restarting",
      dead: "No kernel",
    };
    this.notebookName.textContent = this.notebook?.title.label ?? "";
    this.status.textContent = words[state] ?? "";
    this.node.dataset.kernel = state;
    this.list.setAttribute("aria-busy", String(state === "busy"));
  };

  private draw(): void {
    const focused = this.list.querySelector<HTMLElement>(":focus")?.dataset.name;
    const { found } = this;
    if (typeof found === "string" || found.length === 0) {
      setChildren(this.list, html("p", {}, typeof found === "string" ? found : NOTHING_YET));
      return;
    }
    const wanted = this.filter.value.trim().toLowerCase();
    const matching = found.filter(({ name }) => name.toLowerCase().includes(wanted));
    setChildren(
      this.list,
      ...sections(matching, this.open),
      matching.length === 0 && html("p", {}, `No name contains “${wanted}”.`),
    );
    for (const row of this.list.querySelectorAll<HTMLElement>(".wb-variable")) {
      if (row.dataset.name === focused) row.focus();
    }
  }
}
