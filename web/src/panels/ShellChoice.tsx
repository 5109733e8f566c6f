import { signal } from "@preact/signals";
import type { Calls } from "../engine/calls.gen";
import { bound, Choices } from "../ui/controls";

type Shell = Calls["run_plan"]["args"]["shell"];

export const shell = signal<Shell>(navigator.userAgent.includes("Windows") ? "powershell" : "posix");
const SHELLS: [Shell, string][] = [
  ["posix", "POSIX shell"],
  ["powershell", "PowerShell"],
];

export const ShellChoice = () => <Choices label="Shell" options={SHELLS} {...bound(shell)} />;
