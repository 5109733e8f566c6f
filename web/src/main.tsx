import "./ui/base.css";
import { effect } from "@preact/signals";
import { render } from "preact";
import { engineEvents, engineState, startEngine } from "./engine/client";
import { App } from "./shell/App";
import { startChecking } from "./state/checks";
import { notify } from "./state/notices";
import { startFollowing } from "./state/opening";

engineEvents.note = (text) => notify({ severity: "info", text });
startEngine();
startFollowing();
startChecking();
const root = document.getElementById("app") as HTMLElement;
root.replaceChildren();
render(<App />, root);

// After Python's start, so that the browser's cache has the files. `ggufscope serve` takes the tag out.
const offline = document.querySelector<HTMLMetaElement>("meta[name=offline]")?.content;
const keepForOffline = async (script: string) => navigator.serviceWorker.register(script);
effect(() => {
  // A frame or a plain http address may allow no service worker. The page then needs the network.
  if (offline && engineState.value.is === "ready") keepForOffline(offline).catch(() => {});
});
