/** The model's files drawn to scale. */

import { type Signal, useComputed, useSignal } from "@preact/signals";
import { useEffect, useLayoutEffect, useMemo, useRef } from "preact/hooks";
import type { Calls, FileMap, Key, Mapped } from "../../engine/calls.gen";
import { call } from "../../engine/client";
import { Button, bound, Choices, Swatch, Tooltip, Waiting } from "../../ui/controls";
import { hexText, roundedText, sizeText } from "../../ui/format";
import { ARROWS, listen, type Point } from "../../ui/gestures";
import { prepare, theme } from "../../ui/theme";
import { useCall } from "../../ui/useCall";
import { useSize } from "../../ui/useSize";
import { drawMap, labelled, piecesOf } from "./drawMap";
import type { Linked } from "./linked";
import { MapLayout, type MapView, WHOLE } from "./mapLayout";

type Colouring = Calls["file_map"]["args"]["colouring"];

const COLOURINGS: [Colouring, string][] = [
  ["type", "Type"],
  ["role", "Role"],
  ["bits", "Bits"],
];
const MARGIN = { left: 68, top: 5, right: 14 };
const MOST_KEYS = 30;

export function FileMapView({ linked }: { linked: Linked }) {
  const { tab, model } = linked;
  const colouring = tab.keep<Colouring>("map.colouring", "type");
  const view = tab.keep<MapView>("map.view", WHOLE);
  const zoom = useRef((_levels: number) => {});
  const {
    value: map,
    error,
    progress,
  } = useCall(
    (options) => call("file_map", { model: model.id, colouring: colouring.value }, options),
    [colouring.value],
  );
  return (
    <section class="file-map" aria-label="File map">
      <div class="toolbar">
        <h2>File map</h2>
        {progress ? <Waiting progress={progress} /> : <span class="muted clip">in file order, to scale</span>}
        <span class="spacer" />
        <Choices label="Colour by" options={COLOURINGS} {...bound(colouring)} />
      </div>
      {map ? <Drawing linked={linked} map={map} view={view} zoom={zoom} /> : <p class="centred muted">{error}</p>}
      <div class="toolbar">
        {map && <MapLegend map={map} />}
        <Button class="plain" label="Zoom the map out" disabled={!view.value.level} onClick={() => zoom.current(-1)}>
          −
        </Button>
        <Button class="plain" label="Zoom the map in" onClick={() => zoom.current(1)}>
          +
        </Button>
        <Button disabled={!view.value.level} onClick={() => (view.value = WHOLE)}>
          Fit
        </Button>
      </div>
    </section>
  );
}

function MapLegend({ map }: { map: FileMap }) {
  const total = map.edges.at(-1) ?? 1;
  const share = ({ bytes }: Key) =>
    bytes < total / 1000 ? "<0.1" : roundedText((100 * bytes) / total, bytes < total / 10 ? 1 : 2);
  const keys = map.legend.toSorted((a, b) => b.bytes - a.bytes);
  return (
    <ul class="map-legend" aria-label="Legend">
      {keys.slice(0, MOST_KEYS).map((key) => (
        <li key={key.label}>
          <Swatch colour={key.absent ? `${key.colour}40` : key.colour}>{key.label}</Swatch>{" "}
          <span class="muted">{share(key)}%</span>
        </li>
      ))}
      {keys.length > MOST_KEYS && <li class="muted">and {keys.length - MOST_KEYS} more</li>}
    </ul>
  );
}

interface DrawingProps {
  linked: Linked;
  map: FileMap;
  view: Signal<MapView>;
  zoom: { current: (levels: number) => void };
}

function Drawing({ linked, map, view, zoom }: DrawingProps) {
  const frame = useRef<HTMLDivElement>(null);
  const canvas = useRef<HTMLCanvasElement>(null);
  const surface = useRef<HTMLCanvasElement>(null);
  const size = useSize(frame);
  const [width, height] = [Math.max(size.width - MARGIN.left - MARGIN.right, 1), Math.max(size.height - MARGIN.top, 1)];
  const layout = useMemo(() => new MapLayout(map, width, height, view.value), [map, width, height, view.value]);
  const pieces = useMemo(() => piecesOf(layout), [layout]);
  const pointer = useSignal<Point | null>(null);
  const segmentAt = (at: Point | null) => at && layout.segmentOf(layout.byteAt(at));
  const tensorOf = (segment: number | null) =>
    segment === null || (map.tensors[segment] ?? -1) < 0 ? null : (map.tensors[segment] as number);
  const segment = segmentAt(pointer.value);
  const pointed = tensorOf(segment);
  useLayoutEffect(() => {
    linked.inMap.value = pointed;
  }, [pointed]);

  const describe = (indices: number[], options = {}) =>
    call("mapped_tensors", { model: linked.model.id, which: indices, stored: false }, options);
  const wanted = [...new Set([...labelled(pieces).map((piece) => tensorOf(piece.segment)), pointed])].filter(
    (i) => i !== null,
  );
  const { value: described } = useCall((options) => describe(wanted, options), [wanted.toSorted().join()]);
  const names = useMemo(() => new Map(described?.map((tensor) => [tensor.index, tensor])), [described]);

  const lit = linked.inTree.value;
  const bright = useComputed(
    () => new Set(linked.inTree.value.length > 1 ? Array.from(linked.inTree.value) : []),
  ).value;
  const inFile = linked.selected.value?.in_file;
  const selected = inFile?.[0];
  useLayoutEffect(() => {
    if (!canvas.current || !size.width) return;
    const context = prepare(canvas.current, size.width, size.height);
    context.translate(MARGIN.left, MARGIN.top);
    const outlined = [...(inFile ?? []), pointed, lit.length === 1 ? lit[0] : null];
    drawMap(context, { layout, pieces, theme: theme.value, names, bright, outlined });
  }, [pieces, names, lit, pointed, inFile, theme.value, size]);

  const middleOf = (tensor: number) => {
    const at = map.tensors.indexOf(tensor);
    return at < 0 ? null : ((map.edges[at] as number) + (map.edges[at + 1] as number)) / 2;
  };
  useEffect(() => {
    const byte = selected === undefined || selected === pointed || !size.width ? null : middleOf(selected);
    if (byte !== null && !layout.boxes(byte, byte + 1).length) view.value = layout.placing(byte, layout.level);
  }, [selected, !size.width]);

  /** Towards the pointer; without one, towards the selected tensor, so that even the smallest can be reached. */
  const zoomBy = (levels: number, at?: Point) => {
    const chosen = at || selected === undefined ? null : middleOf(selected);
    const byte = chosen ?? Math.min(layout.byteAt(at ?? { x: width / 2, y: height / 2 }), layout.total);
    view.value = layout.placing(byte, layout.level + levels, at);
  };
  zoom.current = zoomBy;
  const withTensor = async (index: number | null, act: (tensor: Mapped) => void) => {
    const [tensor] = index === null ? [] : await describe([index]).catch(() => []);
    if (tensor) act(tensor);
  };
  const select = (index: number | null) => withTensor(index, (tensor) => linked.select(tensor));
  const open = (index: number | null) => withTensor(index, (tensor) => linked.open(tensor.owner ?? tensor.name));

  const latest = useRef({ layout, zoomBy, tensorAt: (at: Point) => tensorOf(segmentAt(at)) });
  latest.current = { layout, zoomBy, tensorAt: (at) => tensorOf(segmentAt(at)) };
  useEffect(() => {
    const owed = { levels: 0, pixels: 0 }; // gestures are smooth, and the map moves in whole steps
    return listen(surface.current as HTMLElement, {
      hover: (at) => (pointer.value = at),
      click: (at) => select(latest.current.tensorAt(at)),
      doubleClick: (at) => open(latest.current.tensorAt(at)),
      zoom: (factor, at) => {
        owed.levels += Math.max(Math.log2(factor) * 2.5, -64);
        const levels = Math.trunc(owed.levels);
        owed.levels -= levels;
        if (levels) latest.current.zoomBy(levels, at);
      },
      pan: (dx, dy) => {
        const { level, start, perRow, rowHeight, width: across } = latest.current.layout;
        owed.pixels += dy;
        const rows = Math.round(owed.pixels / rowHeight);
        owed.pixels -= rows * rowHeight;
        view.value = { level, start: start - (rows + dx / across) * perRow };
      },
    });
  }, []);

  const onKeyDown = (event: KeyboardEvent) => {
    const arrow = ARROWS[event.key];
    if (event.key === "Enter") open(pointed ?? selected ?? null);
    if (!arrow || event.altKey || event.metaKey) return;
    event.preventDefault();
    const step = arrow.x + arrow.y;
    const from =
      selected === undefined ? -1 : step > 0 ? map.tensors.lastIndexOf(selected) : map.tensors.indexOf(selected);
    const isTensor = (tensor: number) => tensor >= 0;
    const next =
      step > 0 ? map.tensors.subarray(from + 1).find(isTensor) : map.tensors.subarray(0, from).findLast(isTensor);
    pointer.value = null;
    select(next ?? null);
  };

  const box = { left: `${MARGIN.left}px`, top: `${MARGIN.top}px`, width: `${width}px`, height: `${height}px` };
  return (
    <div class="map-frame" ref={frame}>
      <canvas ref={canvas} class="map" />
      <canvas
        ref={surface}
        class="surface"
        width={1}
        height={1}
        style={box}
        tabIndex={0}
        aria-label="Bytes of the file"
        onKeyDown={onKeyDown}
      />
      {pointer.value && segment !== null && (
        <Tooltip x={pointer.value.x + MARGIN.left} y={pointer.value.y + MARGIN.top}>
          <SegmentTip map={map} segment={segment} tensor={pointed === null ? undefined : names.get(pointed)} />
        </Tooltip>
      )}
    </div>
  );
}

function SegmentTip({ map, segment, tensor }: { map: FileMap; segment: number; tensor?: Mapped }) {
  const [start = 0, end = 0] = map.edges.subarray(segment, segment + 2);
  const file = map.files.findLast((candidate) => candidate.start <= start);
  const key = map.legend[map.keys[segment] as number] as Key;
  if (file && !file.present) return <p>{file.name} is missing, so its size is a guess.</p>;
  const where = `${sizeText(end - start)} at ${hexText(start - (file?.start ?? 0))}${map.files.length > 1 ? ` of ${file?.name}` : ""}`;
  return (
    <>
      {tensor && <p class="mono">{tensor.label}</p>}
      {tensor && (
        <p>
          <Swatch colour={tensor.colour}>{tensor.type}</Swatch> · {tensor.description}
        </p>
      )}
      <p class={tensor && "muted"}>
        {key.label !== tensor?.type && `${key.label} · `}
        {where}
      </p>
      {tensor && <p class="muted">Double-click to open{tensor.owner && " the weights that it is part of"}</p>}
    </>
  );
}
