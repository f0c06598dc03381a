# The cost volume of optical-flow networks: the mean over channels of a times b, for each shift of b.
Correlation:
  attributes:
    radius: {datatype: int32, default_value: 1}
  inputs:
    a: {shape: [N, C, H, W]}
    b: {shape: [N, C, H, W]}
  outputs:
    cost: {shape: [N, (2*radius+1)*(2*radius+1), H, W]}
  support_format_combination: [float32+float32+float32, float16+float16+float16]
  reference: reference.py:forward
