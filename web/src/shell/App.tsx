import "./shell.css";
import { useSignalEffect } from "@preact/signals";
import { engineState, startEngine } from "../engine/client";
import { dismiss, notices } from "../state/notices";
import { held, letGo } from "../state/placing";
import { canUse, giveTo, waiting } from "../state/receiving";
import { settingsOpen } from "../state/settings";
import { current, titleOf } from "../state/tabs";
import { Banner } from "../ui/controls";
import { Start } from "../views/start/Start";
import { DropTarget } from "./DropTarget";
import { Header } from "./Header";
import { Settings } from "./Settings";
import { StatusBar } from "./StatusBar";
import { TabView } from "./TabView";

export function App() {
  const tab = current.value;
  const engine = engineState.value;
  useSignalEffect(() => {
    document.title = current.value ? `${current.value.title} · ggufscope` : "ggufscope";
  });
  return (
    <>
      <Header />
      <div class="banners">
        {engine.is === "failed" && (
          <Banner severity="error" actions={[{ label: "Try again", run: startEngine }]}>
            {engine.reason}
          </Banner>
        )}
        {engine.is !== "ready" && waiting.value.length > 0 && (
          <Banner severity="info">{waiting.value.slice(0, 3).join(", ")} will open as soon as Python is ready.</Banner>
        )}
        {notices.value.map((notice) => (
          <Banner
            key={notice.text}
            severity={notice.severity}
            actions={notice.actions}
            onDismiss={() => dismiss(notice)}
          >
            {notice.text}
          </Banner>
        ))}
        {held.value.map((item, i) => (
          <Banner
            key={i}
            severity="info"
            actions={
              tab && canUse(tab, item) ? [{ label: `Use with ${titleOf(tab)}`, run: () => giveTo(tab, item) }] : []
            }
            onDismiss={() => letGo(item)}
          >
            {item.note}
          </Banner>
        ))}
      </div>
      <main>{tab ? <TabView key={tab.key} tab={tab} /> : <Start />}</main>
      <StatusBar />
      <DropTarget />
      {settingsOpen.value && <Settings />}
    </>
  );
}
