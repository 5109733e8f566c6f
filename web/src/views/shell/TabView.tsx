import type { ModelInfo } from "../../engine/calls.gen";
import { engineState } from "../../engine/client";
import { helpWith } from "../../engine/pool";
import type { Tab } from "../../state/tab";
import { closeTab } from "../../state/tabs";
import { Waiting } from "../../ui/controls";
import { ChoiceView } from "../start/ChoiceView";
import { ModelBanners } from "./ModelBanners";
import { viewOf } from "./views";

const marked = new WeakSet<ModelInfo>();

export function TabView({ tab }: { tab: Tab }) {
  const model = tab.model.value;
  if (tab.choice.value) return <ChoiceView tab={tab} choice={tab.choice.value} />;
  if (!model) {
    const progress = engineState.value.is === "ready" ? tab.progress.value : null;
    return (
      <div class="centred">
        <h2 class="clip">{tab.title}</h2>
        <Waiting
          progress={progress ?? { doing: "Waiting for Python", fraction: null }}
          onCancel={() => closeTab(tab)}
        />
      </div>
    );
  }
  const onShown = () => {
    if (!marked.has(model)) performance.mark("model-open");
    marked.add(model);
    if (model.has_large_tensors) helpWith(model.id);
  };
  const View = viewOf(tab, model).component;
  return (
    <>
      <ModelBanners tab={tab} model={model} />
      <View key={model.id} tab={tab} model={model} onShown={onShown} />
    </>
  );
}
