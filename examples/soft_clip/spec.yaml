SoftClip:
  attributes:
    limit: {datatype: float32, example: 0.5}
  inputs:
    x: {shape: [...]}
  outputs:
    y: {shape: [...]}
  support_format_combination: [float32+float32, float16+float16, bfloat16+bfloat16]
  reference: reference.py:forward
