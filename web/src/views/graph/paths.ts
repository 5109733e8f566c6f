/** Edges as SVG path data. */

import type { Point } from "../../ui/gestures";
import { LANES, type Line } from "./layout";

const TIP = 5;
const CORNER = 8;

const at = (x: number, y: number) => `${x.toFixed(1)} ${y.toFixed(1)}`;

/** Each stretch leaves and arrives vertically, so that the curve never swings past its points. */
function curve(points: Point[]): string {
  const stretches = points.map(({ x, y }, index) => {
    const before = points[index - 1];
    if (!before) return `M${at(x, y)}`;
    const middle = (before.y + y) / 2;
    return `C${at(before.x, middle)} ${at(x, middle)} ${at(x, y)}`;
  });
  return stretches.join("");
}

function rounded(points: Point[]): string {
  const stretches = points.map(({ x, y }, index) => {
    const [before, after] = [points[index - 1], points[index + 1]];
    if (!before || !after) return `${before ? "L" : "M"}${at(x, y)}`;
    const towards = (other: Point) => at(x + Math.sign(other.x - x) * CORNER, y + Math.sign(other.y - y) * CORNER);
    return `L${towards(before)}Q${at(x, y)} ${towards(after)}`;
  });
  return stretches.join("");
}

export function arrowOf({ edge, points }: Line): { shaft: string; tip: string } {
  const [before, end] = points.slice(-2) as [Point, Point];
  const rest = points.slice(0, -1);
  if (!LANES[edge.kind]) {
    return { shaft: curve([...rest, { x: end.x, y: end.y - TIP }]), tip: `M${at(end.x, end.y)}l-3 ${-TIP}h6z` };
  }
  const back = Math.sign(before.x - end.x) * TIP;
  return { shaft: rounded([...rest, { x: end.x + back, y: end.y }]), tip: `M${at(end.x, end.y)}l${back} -3v6z` };
}
