/**
 * Loops over arrays, in AssemblyScript. They run on Pyodide's own memory, and know no format.
 *
 * Their one caller is pyapp/ggufscope/kernels/simd.py, and kernels/plain.py beside it says what each computes. They
 * allocate nothing and have no static data, since all memory is Python's. A `stride` is in bytes, from row to row.
 */

export * from "./decoding";
export * from "./product";
export * from "./reducing";
