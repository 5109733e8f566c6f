/** From packed bytes to floats. */

/** Eight codes as 16-bit lanes, times their signs. */
function widened<T>(codes: usize, signs: usize, at: usize): v128 {
  const own = isSigned<T>() ? v128.load8x8_s(codes + at) : v128.load8x8_u(codes + at);
  return signs ? i16x8.shr_s(i16x8.shl(i16x8.mul(own, v128.load8x8_s(signs + at)), 8), 8) : own;
}

function affine<T>(
  out: usize,
  codes: usize,
  signs: usize,
  groups: usize,
  size: usize,
  scales: usize,
  offsets: usize,
  offsetStride: usize,
  addends: usize,
  addendStride: usize,
): void {
  let at: usize = 0;
  for (let group: usize = 0; group < groups; group++) {
    const scale = v128.load32_splat(scales + group * 4);
    const offset = v128.load32_splat(offsets + offsetStride * group);
    const addend = v128.load32_splat(addends + addendStride * group);
    const end = at + size;
    for (; at + 8 <= end; at += 8) {
      let low: v128;
      let high: v128;
      if (isFloat<T>()) {
        low = v128.load(codes + at * 4);
        high = v128.load(codes + at * 4, 16);
      } else {
        const eight = widened<T>(codes, signs, at);
        low = f32x4.convert_i32x4_s(i32x4.extend_low_i16x8_s(eight));
        high = f32x4.convert_i32x4_s(i32x4.extend_high_i16x8_s(eight));
      }
      v128.store(out + at * 4, f32x4.add(f32x4.mul(scale, f32x4.add(low, offset)), addend));
      v128.store(out + at * 4, f32x4.add(f32x4.mul(scale, f32x4.add(high, offset)), addend), 16);
    }
    for (; at < end; at++) {
      const code = signs
        ? f32(i8(load<i8>(codes + at) * load<i8>(signs + at)))
        : f32(load<T>(codes + sizeof<T>() * at));
      const value = f32x4.add(f32x4.mul(scale, f32x4.add(f32x4.splat(code), offset)), addend);
      v128.store32_lane(out + at * 4, value, 0);
    }
  }
}

/** `kind` is 0 for codes of int8, 1 for uint8 and 2 for float32. Only the first may have signs. */
export function scaled(
  kind: u32,
  out: usize,
  codes: usize,
  signs: usize,
  groups: usize,
  size: usize,
  scales: usize,
  offsets: usize,
  offsetStride: usize,
  addends: usize,
  addendStride: usize,
): void {
  if (kind === 0) affine<i8>(out, codes, signs, groups, size, scales, offsets, offsetStride, addends, addendStride);
  if (kind === 1) affine<u8>(out, codes, 0, groups, size, scales, offsets, offsetStride, addends, addendStride);
  if (kind === 2) affine<f32>(out, codes, 0, groups, size, scales, offsets, offsetStride, addends, addendStride);
}

function copy(out: usize, data: usize, length: usize): void {
  let at: usize = 0;
  for (; at + 16 <= length; at += 16) v128.store(out + at, v128.load(data + at));
  for (; at + 4 <= length; at += 4) store<u32>(out + at, load<u32>(data + at));
  for (; at < length; at++) store<u8>(out + at, load<u8>(data + at));
}

export function rows(out: usize, data: usize, count: usize, length: usize, stride: usize): void {
  for (let row: usize = 0; row < count; row++) copy(out + row * length, data + row * stride, length);
}

/** `run` is a multiple of 8. */
export function planes(
  out: usize,
  data: usize,
  count: usize,
  length: usize,
  stride: usize,
  width: u32,
  run: usize,
): void {
  const mask = i8x16.splat(i8((u32(1) << width) - 1));
  let to = out;
  for (let row: usize = 0; row < count; row++) {
    for (let from = data + row * stride, end = from + length; from < end; from += run) {
      for (let shift: u32 = 0; shift < 8; shift += width, to += run) {
        let at: usize = 0;
        for (; at + 16 <= run; at += 16) v128.store(to + at, v128.and(i16x8.shr_u(v128.load(from + at), shift), mask));
        if (at < run) v128.store64_lane(to + at, v128.and(i16x8.shr_u(v128.load64_zero(from + at), shift), mask), 0);
      }
    }
  }
}

/** Of bytes, side by side: each pass parts the two halves of every byte's `width * 2` bits. */
function halved(bytes: v128, width: u32): v128 {
  const wide = i16x8.extend_low_i8x16_u(bytes);
  return v128.and(v128.or(wide, i16x8.shl(wide, 8 - width)), i8x16.splat(i8((u32(1) << width) - 1)));
}

function split<T>(out: usize, data: usize, items: usize, width: u32, parts: usize): void {
  const mask = u32(-1) >>> (32 - width);
  for (let item: usize = 0, to = out; item < items; item++) {
    let bits = u32(load<T>(data + sizeof<T>() * item));
    for (let part: usize = 0; part < parts; part++, to += sizeof<T>(), bits >>>= width) store<T>(to, bits & mask);
  }
}

export function fields(out: usize, data: usize, items: usize, size: u32, width: u32, parts: usize): void {
  if (size === 2) split<u16>(out, data, items, width, parts);
  if (size === 4) split<u32>(out, data, items, width, parts);
  if (size !== 1) return;
  let done: usize = 0;
  for (const step = width * 2; parts * width === 8 && width < 8 && done + 8 <= items; done += step) {
    let codes = v128.load64_zero(data + done);
    for (let half: u32 = 4; half >= width; half >>= 1) codes = halved(codes, half);
    v128.store(out + done * parts, codes);
  }
  split<u8>(out + done * parts, data + done, items - done, width, parts);
}

function gather<Item, Index>(out: usize, table: usize, mask: u32, indices: usize, from: usize, count: usize): void {
  for (let at = from; at < count; at++) {
    const index = u32(load<Index>(indices + sizeof<Index>() * at)) & mask;
    store<Item>(out + sizeof<Item>() * at, load<Item>(table + sizeof<Item>() * index));
  }
}

function lookUp<Index>(out: usize, table: usize, size: u32, mask: u32, indices: usize, count: usize): void {
  let at: usize = 0;
  if (sizeof<Index>() === 1 && size === 1 && mask === 15) {
    const sixteen = v128.load(table);
    for (const low = i8x16.splat(15); at + 16 <= count; at += 16) {
      v128.store(out + at, i8x16.swizzle(sixteen, v128.and(v128.load(indices + at), low)));
    }
  }
  if (size === 1) gather<u8, Index>(out, table, mask, indices, at, count);
  if (size === 4) gather<u32, Index>(out, table, mask, indices, at, count);
  if (size === 8) gather<u64, Index>(out, table, mask, indices, at, count);
}

/** The table has `mask + 1` items of `size` bytes. */
export function looked_up(
  out: usize,
  table: usize,
  size: u32,
  mask: u32,
  indices: usize,
  indexSize: u32,
  count: usize,
): void {
  if (indexSize === 1) lookUp<u8>(out, table, size, mask, indices, count);
  if (indexSize === 2) lookUp<u16>(out, table, size, mask, indices, count);
  if (indexSize === 4) lookUp<u32>(out, table, size, mask, indices, count);
}

export function columns(
  out: usize,
  values: usize,
  indices: usize,
  rows: usize,
  count: usize,
  stride: usize,
  size: usize,
): void {
  for (let row: usize = 0; row < rows; row++) {
    const to = out + row * count * size;
    if (size === 1) gather<u8, u32>(to, values + row * stride, u32(-1), indices, 0, count);
    if (size === 2) gather<u16, u32>(to, values + row * stride, u32(-1), indices, 0, count);
    if (size === 4) gather<u32, u32>(to, values + row * stride, u32(-1), indices, 0, count);
  }
}

/** It does no arithmetic on a subnormal, which many processors are slow at, and keeps a NaN's payload. */
function fromHalves(halves: v128): v128 {
  const magnitude = v128.and(halves, i32x4.splat(0x7fff));
  const rebias = i32x4.splat((127 - 15) << 23);
  const special = v128.and(i32x4.gt_s(magnitude, i32x4.splat(0x7bff)), rebias);
  const normal = i32x4.add(i32x4.add(i32x4.shl(magnitude, 13), rebias), special);
  const tiny = f32x4.mul(f32x4.convert_i32x4_s(magnitude), i32x4.splat((127 - 24) << 23));
  const value = v128.bitselect(tiny, normal, i32x4.lt_s(magnitude, i32x4.splat(0x400)));
  return v128.or(value, i32x4.shl(v128.xor(halves, magnitude), 16));
}

function toFloats(halves: v128, isBrain: bool): v128 {
  return isBrain ? i32x4.shl(halves, 16) : fromHalves(halves);
}

export function floats(out: usize, halves: usize, count: usize, isBrain: bool): void {
  let at: usize = 0;
  for (; at + 8 <= count; at += 8) {
    const eight = v128.load(halves + at * 2);
    let low = i16x8.splat(0);
    let high = eight;
    if (!isBrain) {
      // With no exponent of 0 or 31 among them, each half of a float can be made in 16 bits.
      if (!i16x8.all_true(v128.and(i16x8.add(eight, i16x8.splat(0x400)), i16x8.splat(0x7800)))) {
        v128.store(out + at * 4, fromHalves(i32x4.extend_low_i16x8_u(eight)));
        v128.store(out + at * 4, fromHalves(i32x4.extend_high_i16x8_u(eight)), 16);
        continue;
      }
      low = i16x8.shl(eight, 13);
      high = i16x8.add(v128.and(i16x8.shr_s(eight, 3), i16x8.splat(i16(0x8fff))), i16x8.splat((127 - 15) << 7));
    }
    v128.store(out + at * 4, v128.shuffle<u16>(low, high, 0, 8, 1, 9, 2, 10, 3, 11));
    v128.store(out + at * 4, v128.shuffle<u16>(low, high, 4, 12, 5, 13, 6, 14, 7, 15), 16);
  }
  for (; at < count; at++)
    v128.store32_lane(out + at * 4, toFloats(i32x4.splat(load<u16>(halves + at * 2)), isBrain), 0);
}

/** Gives how many it has found. `starts` gets one more: where the last ends. */
export function record_starts(
  starts: usize,
  data: usize,
  length: usize,
  first: usize,
  prefix: usize,
  most: usize,
): usize {
  let at = first;
  let count: usize = 0;
  for (; count < most && length - at >= prefix; count++) {
    const size = prefix === 8 ? load<u64>(data + at) : u64(load<u32>(data + at));
    if (size > u64(length - at - prefix)) break;
    store<u32>(starts + count * 4, at);
    at += prefix + usize(size);
  }
  store<u32>(starts + count * 4, at);
  return count;
}
