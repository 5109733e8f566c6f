import "./ui/base.css";
import { render } from "preact";
import { startEngine } from "./engine/client";
import { startFollowing } from "./state/opening";
import { App } from "./views/shell/App";

startEngine();
startFollowing();
const root = document.getElementById("app") as HTMLElement;
root.replaceChildren();
render(<App />, root);
