/** The inline host: an anywidget, whose other half is workbench/views/widget.py. */

import type { AnyModel, RenderProps } from "@anywidget/types";

import { mount } from "../mount";
import type { Scene } from "../scene";
import type { Reply, Transport } from "../transport";

interface State {
  scene: Scene;
}

interface Answer {
  id: string;
  data: never;
  error?: string;
}

function widgetTransport(model: AnyModel<State>): Transport {
  const waiting = new Map<string, (answer: Answer, buffers: DataView[]) => void>();
  // Every view of a widget hears every answer, in every browser tab.
  const asker = Math.random().toString(36).slice(2);
  let asked = 0;
  model.on("msg:custom", (answer: Answer, buffers: DataView[]) => {
    waiting.get(answer.id)?.(answer, buffers);
    waiting.delete(answer.id);
  });
  return {
    request: (kind, body) =>
      new Promise<Reply<never>>((resolve, reject) => {
        const id = `${asker}-${asked++}`;
        waiting.set(id, ({ data, error }, buffers) => {
          if (error === undefined) resolve({ data, buffers });
          else reject(new Error(error));
        });
        model.send({ id, kind, body });
      }),
  };
}

function render({ model, el }: RenderProps<State>): () => void {
  const lifetime = new AbortController();
  const show = mount(el, widgetTransport(model), lifetime.signal);
  show(model.get("scene"));
  model.on("change:scene", () => show(model.get("scene")));
  return () => lifetime.abort();
}

export default { render };
