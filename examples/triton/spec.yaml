Gated:
  attributes:
    scale: {datatype: float32, default_value: 1}
  inputs:
    x: {shape: [...]}
    gate: {shape: [...]}
  outputs:
    y: {shape: [...]}
  support_format_combination: [float32+float32+float32, float16+float16+float16]
  reference: reference.py:gated
  triton:
    kernel: kernels.py:gated
    grid: [ceil_div(x_size, BLOCK)]
    arguments: {count: x_size, BLOCK: 1024}

Normalize:
  attributes:
    epsilon: {datatype: float32, default_value: 1e-5}
  inputs:
    x: {shape: [N, C]}
    weight: {shape: [C]}
  outputs:
    y: {shape: [N, C]}
  support_format_combination: [float32+float32+float32, float16+float16+float16]
  reference: reference.py:normalize
  triton:
    kernel: kernels.py:normalize
    grid: [N]
    arguments:
      BLOCK: {at_least: C, one_of: [1024, 8192]}

Product:
  inputs:
    a: {shape: [M, K]}
    b: {shape: [K, N]}
  outputs:
    c: {shape: [M, N]}
  support_format_combination: [float16+float16+float16]
  reference: reference.py:product
  triton:
    kernel: kernels.py:product
    grid: [ceil_div(M, ROWS), ceil_div(N, COLUMNS)]
