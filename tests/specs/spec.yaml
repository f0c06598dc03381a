# Operators that between them use every feature of a spec. Each has its kernel beside this file.
SelectiveScan:
  inputs:
    u: {shape: [B, D, L]}
    delta: {shape: [B, D, L], range: [0.1, 1]}
    A: {shape: [D, 1], range: [-1, 0]}
    B: {shape: [B, 1, L]}
    C: {shape: [B, 1, L]}
    skip: {shape: [D], optional: true}
    gate: {shape: [B, D, L], optional: true}
  outputs:
    y: {shape: [B, D, L]}
  support_format_combination: [float32+float32+float32+float32+float32+float32+float32+float32]
  reference: references.py:selective_scan

BevPool:
  attributes:
    grid: {datatype: "int32[3]", example: [2, 4, 4]}
  inputs:
    depth: {shape: [P]}
    features: {shape: [F, C]}
    ranks_depth: {shape: [R], range: [0, P - 1]}
    ranks_features: {shape: [R], range: [0, F - 1]}
    ranks_bev: {shape: [R], range: [0, "grid[0] * grid[1] * grid[2] - 1"]}
  outputs:
    bev: {shape: [1, "grid[0]", "grid[1]", "grid[2]", C]}
  support_format_combination: [float32+float32+int32+int32+int32+float32]
  reference: references.py:bev_pool

Affine:
  attributes:
    scale: {datatype: float32}
    shift: {datatype: int32, default_value: 0}
    wide: {datatype: int64, default_value: 0}
    terms: {datatype: "int32[]", default_value: []}
    manner: {datatype: string, default_value: plain}
  inputs:
    x: {shape: [...]}
  outputs:
    y: {shape: [...]}
  support_format_combination: [float32+float32]
  workspace:
    copy: {datatype: float32, shape: [...]}
  reference: references.py:affine

Farthest:
  inputs:
    points: {shape: [B, N, 3]}
  outputs:
    picked: {shape: [B, 4]}
  support_format_combination: [float32+int64]
  workspace:
    distances: {datatype: float32, shape: [B, N]}
  reference: references.py:farthest

Positives:
  inputs:
    scores: {shape: [N]}
  outputs:
    indices: {shape: [{at_most: max(N, 0), name: count}]}
    pairs: {shape: [2, count]}
    count: {shape: []}
  support_format_combination: [float32+int32+float32+int32]
  reference: references.py:positives

Masked:
  inputs:
    x: {shape: [8]}
    mask: {shape: [8]}
  outputs:
    y: {shape: [8]}
    is_kept: {shape: [8]}
  support_format_combination: [float32+int8+float32+bool, float32+uint8+float32+bool, float32+bool+float32+bool]
  reference: references.py:masked

Halve:
  plugin_type: IPluginV2DynamicExt
  inputs:
    input.3:
      shape: -1x7x-1x-1
  outputs:
    output:
      shape: -1x7x-1x-1
  support_format_combination: ["float32:CHW32+float32", "float16:HWC8+float16:CHW4"]
  reference: references.py:halve
