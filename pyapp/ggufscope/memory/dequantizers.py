"""Python programs that dequantize a checkpoint with a library that reads it. Each takes its folder, and a new one.

The tests load this file by its path, under the Python that has those libraries, so it imports nothing.
"""

_BITSANDBYTES = (
    "import sys, transformers as t; old, new = sys.argv[1:]; "
    "getattr(t, t.AutoConfig.from_pretrained(old).architectures[0]).from_pretrained(old).dequantize()"
    ".save_pretrained(new); t.AutoTokenizer.from_pretrained(old).save_pretrained(new)"
)
_COMPRESSED_TENSORS = (  # which goes by names, and would take embeddings and norms for Linear layers
    "import sys, compressed_tensors.entrypoints.convert as c; old, new = sys.argv[1:]; "
    "c.convert_checkpoint(old, new, c.CompressedTensorsDequantizer(old, ['re:.*(embed|norm)']))"
)
_MLX = "import sys, mlx_lm; mlx_lm.convert(*sys.argv[1:], dequantize=True)"

# By the first word of the method: the packages that it needs, and the program.
DEQUANTIZERS = {
    "bitsandbytes": ("transformers, accelerate and bitsandbytes", _BITSANDBYTES),
    "compressed-tensors": ("compressed-tensors", _COMPRESSED_TENSORS),
    "mlx": ("mlx-lm", _MLX),
    "awq": ("mlx-lm", _MLX),
}
