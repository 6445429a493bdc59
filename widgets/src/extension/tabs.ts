/** The open tabs: at most one for each variable, gathered beside their notebook. */

import type { JupyterFrontEnd } from "@jupyterlab/application";
import type { NotebookPanel } from "@jupyterlab/notebook";

import { Tab } from "./tab";

export class Tabs {
  private readonly tabs = new Set<Tab>();

  constructor(
    private readonly shell: JupyterFrontEnd.IShell,
    private readonly area: "main" | "down",
  ) {}

  /** The one in use, or else the one opened last. */
  get current(): Tab | undefined {
    const { currentWidget } = this.shell;
    return currentWidget instanceof Tab ? currentWidget : [...this.tabs].at(-1);
  }

  async open(notebook: NotebookPanel, name: string): Promise<void> {
    const tab =
      [...this.tabs].find((each) => each.notebook === notebook && each.name === name) ??
      this.add(new Tab(notebook, name));
    this.shell.activateById(tab.id);
    await tab.load();
  }

  private add(tab: Tab): Tab {
    const neighbour = this.current;
    const place = neighbour
      ? { ref: neighbour.id, mode: "tab-after" as const }
      : { ref: tab.notebook.id, mode: "split-right" as const };
    this.shell.add(tab, this.area, place);
    this.tabs.add(tab);
    tab.disposed.connect(() => this.tabs.delete(tab));
    return tab;
  }
}
