import "./ui/base.css";
import { render } from "preact";
import { startEngine } from "./engine/client";
import { startChecking } from "./state/checks";
import { startFollowing } from "./state/opening";
import { App } from "./views/shell/App";

startEngine();
startFollowing();
startChecking();
const root = document.getElementById("app") as HTMLElement;
root.replaceChildren();
render(<App />, root);
