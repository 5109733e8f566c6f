"""Every scheme."""

from ggufscope.weights.schemes import bitsandbytes, compressed_tensors, fp4, gptq, mlx, scaled
from ggufscope.weights.schemes.scheme import UNDECLARED, Members, Scheme

SCHEMES = (  # of checkpoints
    gptq.GPTQ,
    gptq.AWQ,
    bitsandbytes.NF4,
    bitsandbytes.FP4,
    bitsandbytes.INT8,
    mlx.AFFINE,
    mlx.FLOATS,
    compressed_tensors.PACKED,
    compressed_tensors.NVFP4,
    compressed_tensors.MXFP4,
    fp4.MODELOPT,
    fp4.GPT_OSS,
    fp4.OPENAI,
    fp4.DEEPSEEK,
    scaled.FP8,
    scaled.COMFY_FP8,
    compressed_tensors.PLAIN,
)
NUMBERED = (*SCHEMES, scaled.GGUF)  # a PackedTensor holds its scheme's place here, so that it pickles
METHODS = {method for scheme in SCHEMES for method in scheme.methods} - {UNDECLARED, "comfyui"}


def scheme_of(members: Members, method: str | None) -> Scheme | None:
    """Of those that look alike, the declared one."""
    found = [scheme for scheme in SCHEMES if scheme.is_stored(members)]
    return next((scheme for scheme in found if (method or UNDECLARED) in scheme.methods), found[0] if found else None)
