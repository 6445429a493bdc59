/** The JupyterLab extension. */

import type { JupyterFrontEndPlugin } from "@jupyterlab/application";
import { INotebookTracker, type NotebookPanel } from "@jupyterlab/notebook";

import { MARKER_TYPE, PictureOrWidget } from "./renderer";

function addRenderer(notebook: NotebookPanel): void {
  // Each notebook has a registry of its own, and only that one can render its kernel's widgets.
  const registry = notebook.content.rendermime;
  registry.addFactory({
    mimeTypes: [MARKER_TYPE],
    safe: true, // An untrusted notebook gets only an <img>, in which no script runs.
    defaultRank: -100, // Ahead of ipywidgets, which would show an error where its model is gone.
    createRenderer: () => new PictureOrWidget(registry, notebook.sessionContext),
  });
}

const savedPictures: JupyterFrontEndPlugin<void> = {
  id: "autograd-workbench:saved-pictures",
  description: "Shows a view's saved picture when its kernel is gone.",
  autoStart: true,
  requires: [INotebookTracker],
  activate: (_, notebooks: INotebookTracker) => {
    notebooks.forEach(addRenderer);
    notebooks.widgetAdded.connect((_, notebook) => addRenderer(notebook));
  },
};

export default [savedPictures];
