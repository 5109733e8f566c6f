/** Chooses one expert, or another index of the leading axes. */
export function SliceNumber({
  count,
  value,
  onChange,
}: {
  count: number;
  value: number;
  onChange: (slice: number) => void;
}) {
  if (count < 2) return null;
  return (
    <label class="slices muted">
      Slice
      <input
        type="number"
        min={0}
        max={count - 1}
        value={value}
        onChange={(event) =>
          onChange(Math.min(Math.max(Math.floor(event.currentTarget.valueAsNumber) || 0, 0), count - 1))
        }
      />
      of {count}
    </label>
  );
}
