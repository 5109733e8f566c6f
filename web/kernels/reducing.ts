/** From many floats to few. Sums are in 64 bits. */

/** Bits that sort by magnitude, with NaN above infinity, and the positive above the negative of one size. */
function ranked(floats: v128): v128 {
  return v128.or(i32x4.shl(floats, 1), i32x4.shr_u(v128.not(floats), 31));
}

/** `ranks` has room for one row, and starts as zeros. */
export function largest(
  out: usize,
  values: usize,
  rows: usize,
  cols: usize,
  stride: usize,
  rowStep: usize,
  colStep: usize,
  ranks: usize,
): void {
  let to = out;
  for (let row: usize = 0; row < rows; row++) {
    const line = values + row * stride;
    let at: usize = 0;
    for (; at + 16 <= cols * 4; at += 16) {
      v128.store(ranks + at, i32x4.max_u(v128.load(ranks + at), ranked(v128.load(line + at))));
    }
    for (; at < cols * 4; at += 4)
      store<u32>(ranks + at, max(load<u32>(ranks + at), rotl(load<u32>(line + at), 1) ^ 1));
    if ((row + 1) % rowStep && row + 1 < rows) continue;
    for (let col: usize = 0; col < cols; col += colStep, to += 4) {
      const end = min(col + colStep, cols) * 4;
      let four = i32x4.splat(0);
      for (at = col * 4; at + 16 <= end; at += 16) four = i32x4.max_u(four, v128.load(ranks + at));
      four = i32x4.max_u(four, v128.shuffle<u32>(four, four, 2, 3, 0, 1));
      let best = max(u32(i32x4.extract_lane(four, 0)), u32(i32x4.extract_lane(four, 1)));
      for (; at < end; at += 4) best = max(best, load<u32>(ranks + at));
      store<u32>(to, rotr(best ^ 1, 1));
    }
    memory.fill(ranks, 0, cols * 4);
  }
}

function total(pair: v128): f64 {
  return f64x2.extract_lane(pair, 0) + f64x2.extract_lane(pair, 1);
}

/** Two floats, or at the end of a row one and a zero. */
function pairAt(line: usize, col: usize, cols: usize): v128 {
  return f64x2.promote_low_f32x4(col + 1 < cols ? v128.load64_zero(line + col * 4) : v128.load32_zero(line + col * 4));
}

/**
 * For each row: its sum, its squares, its least and greatest, and its count of nonzero values.
 * `byColumn` has room for an even number of columns, and starts as zeros.
 */
export function sums(out: usize, byColumn: usize, values: usize, rows: usize, cols: usize, stride: usize): void {
  const zero = f64x2.splat(0);
  for (let row: usize = 0, to = out; row < rows; row++, to += 40) {
    const line = values + row * stride;
    let sum = zero;
    let squares = zero;
    for (let col: usize = 0; col < cols; col += 2) {
      const pair = pairAt(line, col, cols);
      const square = f64x2.mul(pair, pair);
      sum = f64x2.add(sum, pair);
      squares = f64x2.add(squares, square);
      v128.store(byColumn + col * 8, f64x2.add(v128.load(byColumn + col * 8), square));
    }
    let least = v128.load32_splat(line);
    let greatest = least;
    let nonzero = zero;
    let col: usize = 0;
    for (; col < cols; col += col + 4 <= cols ? 4 : 1) {
      const isWhole = col + 4 <= cols;
      const four = isWhole ? v128.load(line + col * 4) : v128.load32_splat(line + col * 4);
      least = f32x4.pmin(least, four);
      greatest = f32x4.pmax(greatest, four);
      nonzero = i32x4.sub(nonzero, f32x4.ne(isWhole ? four : v128.load32_zero(line + col * 4), zero));
    }
    least = f32x4.pmin(least, v128.shuffle<f32>(least, least, 2, 3, 0, 1));
    greatest = f32x4.pmax(greatest, v128.shuffle<f32>(greatest, greatest, 2, 3, 0, 1));
    nonzero = i32x4.add(nonzero, v128.shuffle<u32>(nonzero, nonzero, 2, 3, 0, 1));
    const nan = Number.isNaN(total(squares)) ? total(squares) : 0; // a comparison passes over a NaN
    store<f64>(to, total(sum));
    store<f64>(to, total(squares), 8);
    store<f64>(to, min(f32x4.extract_lane(least, 0), f32x4.extract_lane(least, 1)) - nan, 16);
    store<f64>(to, max(f32x4.extract_lane(greatest, 0), f32x4.extract_lane(greatest, 1)) - nan, 24);
    store<f64>(to, i32x4.extract_lane(nonzero, 0) + i32x4.extract_lane(nonzero, 1), 32);
  }
}

/** For each row: x·x, y·y, x·y, the squares of y − x, the largest of those differences, and how many are not zero. */
export function distances(out: usize, xs: usize, ys: usize, rows: usize, cols: usize): void {
  const zero = f64x2.splat(0);
  for (let row: usize = 0, to = out; row < rows; row++, to += 48) {
    let xx = zero;
    let yy = zero;
    let xy = zero;
    let dd = zero;
    let far = zero;
    let differing = zero;
    for (let col: usize = 0, xLine = xs + row * 4 * cols, yLine = ys + row * 4 * cols; col < cols; col += 2) {
      const x = pairAt(xLine, col, cols);
      const y = pairAt(yLine, col, cols);
      const d = f64x2.sub(y, x);
      xx = f64x2.add(xx, f64x2.mul(x, x));
      yy = f64x2.add(yy, f64x2.mul(y, y));
      xy = f64x2.add(xy, f64x2.mul(x, y));
      dd = f64x2.add(dd, f64x2.mul(d, d));
      far = f64x2.pmax(far, f64x2.abs(d));
      differing = i64x2.sub(differing, f64x2.ne(d, zero));
    }
    store<f64>(to, total(xx));
    store<f64>(to, total(yy), 8);
    store<f64>(to, total(xy), 16);
    store<f64>(to, total(dd), 24);
    store<f64>(
      to,
      Number.isNaN(total(dd)) ? total(dd) : max(f64x2.extract_lane(far, 0), f64x2.extract_lane(far, 1)),
      32,
    );
    store<f64>(to, f64(i64x2.extract_lane(differing, 0) + i64x2.extract_lane(differing, 1)), 40);
  }
}

function bump(counts: usize, key: u32): void {
  store<u64>(counts + key * 8, load<u64>(counts + key * 8) + 1);
}

export function count_bytes(counts: usize, bytes: usize, count: usize): void {
  for (let at: usize = 0; at < count; at++) bump(counts, load<u8>(bytes + at));
}

export function count_floats(counts: usize, values: usize, count: usize): void {
  for (let at: usize = 0; at < count; at++) {
    const bits = load<i32>(values + at * 4);
    bump(counts, u32(bits + (bits >> 31)) >>> 16);
  }
}
