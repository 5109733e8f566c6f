/** out = x · wᵀ in 32 bits, four rows of x by two of w at a time, which fills the vector registers. */

function added(sum: v128, a: v128, b: v128): v128 {
  return f32x4.add(sum, f32x4.mul(a, b));
}

/** Adds the products past the last whole four. */
function finish(out: usize, sum: v128, x: usize, w: usize, from: usize, length: usize): void {
  const two = f32x4.add(sum, v128.shuffle<f32>(sum, sum, 2, 3, 0, 1));
  let total = f32x4.extract_lane(two, 0) + f32x4.extract_lane(two, 1);
  for (let at = from; at < length; at += 4) total += load<f32>(x + at) * load<f32>(w + at);
  store<f32>(out, total);
}

export function product(out: usize, x: usize, w: usize, xRows: usize, wRows: usize, cols: usize): void {
  const length = cols * 4;
  const whole = length & ~15;
  for (let j: usize = 0; j < wRows; j += 2) {
    // At an edge the last row is computed again.
    const j1 = min(j + 1, wRows - 1);
    const w0 = w + j * length;
    const w1 = w + j1 * length;
    for (let i: usize = 0; i < xRows; i += 4) {
      const i1 = min(i + 1, xRows - 1);
      const i2 = min(i + 2, xRows - 1);
      const i3 = min(i + 3, xRows - 1);
      const x0 = x + i * length;
      const x1 = x + i1 * length;
      const x2 = x + i2 * length;
      const x3 = x + i3 * length;
      let s00 = f32x4.splat(0);
      let s01 = s00;
      let s10 = s00;
      let s11 = s00;
      let s20 = s00;
      let s21 = s00;
      let s30 = s00;
      let s31 = s00;
      for (let at: usize = 0; at < whole; at += 16) {
        const a = v128.load(w0 + at);
        const b = v128.load(w1 + at);
        let row = v128.load(x0 + at);
        s00 = added(s00, row, a);
        s01 = added(s01, row, b);
        row = v128.load(x1 + at);
        s10 = added(s10, row, a);
        s11 = added(s11, row, b);
        row = v128.load(x2 + at);
        s20 = added(s20, row, a);
        s21 = added(s21, row, b);
        row = v128.load(x3 + at);
        s30 = added(s30, row, a);
        s31 = added(s31, row, b);
      }
      finish(out + (i * wRows + j) * 4, s00, x0, w0, whole, length);
      finish(out + (i * wRows + j1) * 4, s01, x0, w1, whole, length);
      finish(out + (i1 * wRows + j) * 4, s10, x1, w0, whole, length);
      finish(out + (i1 * wRows + j1) * 4, s11, x1, w1, whole, length);
      finish(out + (i2 * wRows + j) * 4, s20, x2, w0, whole, length);
      finish(out + (i2 * wRows + j1) * 4, s21, x2, w1, whole, length);
      finish(out + (i3 * wRows + j) * 4, s30, x3, w0, whole, length);
      finish(out + (i3 * wRows + j1) * 4, s31, x3, w1, whole, length);
    }
  }
}
