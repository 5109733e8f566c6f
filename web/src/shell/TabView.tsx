import type { ModelInfo } from "../engine/calls.gen";
import { engineState } from "../engine/client";
import { helpWith } from "../engine/pool";
import { reload } from "../state/opening";
import type { Tab } from "../state/tab";
import { closeTab } from "../state/tabs";
import { editedTemplates, saveTemplate } from "../state/templates";
import { Button, Waiting } from "../ui/controls";
import { ChoiceView } from "../views/choice/ChoiceView";
import { ChangeBar } from "./ChangeBar";
import { ModelBanners, TabNotice } from "./ModelBanners";
import { viewOf } from "./views";

const marked = new WeakSet<ModelInfo>();

/** For a tab that has lost its model, and with it the pane where the edits were made. */
function SaveEdits({ tab }: { tab: Tab }) {
  return [...editedTemplates(tab)].map(
    ([variant, source]) =>
      source && (
        <Button key={variant} onClick={() => saveTemplate(tab, variant, source)}>
          Save the edited {variant} template
        </Button>
      ),
  );
}

/** A model that could not be reopened after Python stopped. */
function Unopened({ tab }: { tab: Tab }) {
  return (
    <div class="centred">
      <h2 class="clip">{tab.title}</h2>
      {tab.notice.value && <p role="alert">{tab.notice.value.text}</p>}
      <div class="toolbar">
        <Button onClick={() => reload(tab)}>Try again</Button>
        <SaveEdits tab={tab} />
      </div>
    </div>
  );
}

export function TabView({ tab }: { tab: Tab }) {
  const model = tab.model.value;
  if (tab.choice.value) {
    return (
      <>
        <TabNotice tab={tab} />
        {editedTemplates(tab).size > 0 && (
          <div class="toolbar">
            <SaveEdits tab={tab} />
          </div>
        )}
        <ChoiceView tab={tab} choice={tab.choice.value} />
      </>
    );
  }
  if (!model && !tab.progress.value) return <Unopened tab={tab} />;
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
  const stored = tab.stored.value ?? model;
  const onShown = () => {
    if (!marked.has(stored)) performance.mark("model-open");
    marked.add(stored);
    if (model.has_large_tensors) helpWith(model.id);
  };
  const { component: View, followsEdits } = viewOf(tab, model);
  return (
    <>
      <ModelBanners tab={tab} model={model} />
      <View key={(followsEdits ? stored : model).id} tab={tab} model={model} onShown={onShown} />
      <ChangeBar tab={tab} stored={stored} />
    </>
  );
}
