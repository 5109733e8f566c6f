/** Messages that belong to no model, such as why one did not open. */

import { signal } from "@preact/signals";

export interface Action {
  label: string;
  run: () => void;
}

export interface Notice {
  severity: "error" | "info";
  text: string;
  actions?: Action[];
}

export const notices = signal<Notice[]>([]);

export function notify(notice: Notice): void {
  notices.value = [...notices.value.filter((other) => other.text !== notice.text), notice];
}

export function dismiss(notice: Notice): void {
  notices.value = notices.value.filter((other) => other !== notice);
}
