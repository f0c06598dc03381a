# Greedy non-maximum suppression. A box is (x, y, other x, other y, anything).
SuppressBoxes:
  attributes:
    iou: {datatype: float32, default_value: 0.5}
  inputs:
    boxes: {shape: [N, 5]}
    scores: {shape: [N]}
  outputs:
    kept: {shape: [{at_most: N}]}
  support_format_combination: [float32+float32+int64]
  workspace:
    order: {datatype: int32, shape: [N]}
    is_dropped: {datatype: bool, shape: [N]}
  reference: reference.py:forward
