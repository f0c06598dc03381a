// The launches: filter, sort, suppress, and write the outputs. Every count stays on the device.
#include "nms/report.cuh"
#include "nms/suppress.cuh"

namespace plugsmith::nms {
namespace {

constexpr int64_t kMostScores = int64_t{1} << 29;

Lines lines_of(const Problem& problem, const Call& call) {
  const int64_t lines = problem.lines();
  const auto considered = static_cast<int32_t>(std::min<int64_t>(problem.count, problem.options.top_k));
  auto* counters = call.buffer<int32_t>(kCounters);
  return {{lines, static_cast<int32_t>(problem.count), counters, call.buffer<SortItem<uint32_t>>(kItems), considered,
           call.buffer<int32_t>(kOrder)},
          counters + lines,
          counters + 2 * lines,
          call.buffer<uint64_t>(kVerdicts),
          divide_up(considered, kTileBoxes) * kTileWords,
          Radix<int32_t>(lines),
          Radix<int32_t>(problem.classes)};
}

/// Lines differ in length, so each may have several blocks. A block that finds no tile left ends at once.
template <class Box>
Status suppress(const Problem& problem, const Lines& lines, Stream stream) {
  const int64_t multiprocessors = device_limits().multiprocessors;
  const int64_t helpers = std::min({int64_t{lines.words / kTileWords}, multiprocessors,
                                    std::max<int64_t>(8 * multiprocessors / problem.lines(), 2)});
  return launch_with_pdl(suppress_kernel<Box>, {problem.lines() * helpers, kSuppressThreads, sizeof(TileMemory<Box>)},
                         stream, problem, lines);
}

Status select(const Problem& problem, const Lines& lines, const Call& call) {
  if (std::max(problem.lines(), problem.lines() * problem.count) > kMostScores) {
    return Status::error("there may be 2^29 scores, but they are ", call.inputs[1].shape.text());
  }
  const int64_t words = (call.plan.capacity(kCounters) + call.plan.capacity(kVerdicts)) / sizeof(int32_t);
  PLUGSMITH_TRY(launch_with_pdl(reset_kernel, {divide_up(words, kPlainThreads), kPlainThreads}, call.stream,
                                lines.candidates.lengths, words));
  if (problem.lines() * problem.count == 0) {
    return {};
  }
  const int64_t warps = problem.lines() * divide_up(problem.count, kScoresPerLane * kWarpSize);
  PLUGSMITH_TRY(
      launch_with_pdl(filter_kernel, {divide_up(warps, kPlainWarps), kPlainThreads}, call.stream, problem, lines));
  PLUGSMITH_TRY(sort_lists(call.stream, lines.candidates));
  switch (problem.options.boxes) {
    case Boxes::kRotated: return suppress<RotatedBox>(problem, lines, call.stream);
    case Boxes::kGaussian: return suppress<GaussianBox>(problem, lines, call.stream);
    default: return suppress<UprightBox>(problem, lines, call.stream);
  }
}

/// Sorts each image's kept boxes, as far as the second output has room.
Status select_best(const Problem& problem, const Call& call, SortLists& best) {
  const Lines lines = lines_of(problem, call);
  PLUGSMITH_TRY(select(problem, lines, call));
  best = {problem.images,
          static_cast<int32_t>(problem.classes * most_kept(problem.options, problem.count).value()),
          lines.kept_counts + problem.lines(),
          call.buffer<SortItem<uint32_t>>(kImageItems),
          static_cast<int32_t>(call.outputs[1].extent(1)),
          call.buffer<int32_t>(kImageOrder)};
  PLUGSMITH_TRY(launch_with_pdl(pool_kernel, {divide_up(problem.lines(), kPlainWarps), kPlainThreads}, call.stream,
                                problem, lines, best));
  return sort_lists(call.stream, best);
}

}  // namespace

Status list_kept(const Problem& problem, Listing listing, const Call& call) {
  const Lines lines = lines_of(problem, call);
  PLUGSMITH_TRY(select(problem, lines, call));
  const int64_t blocks = resident_blocks(kPlainThreads);
  const int64_t line_count = std::max<int64_t>(problem.lines(), 1);
  const List list{listing, static_cast<int64_t*>(call.outputs[0].data), call.outputs[0].extent(0),
                  static_cast<int32_t*>(call.outputs.back().data), static_cast<int32_t>(divide_up(line_count, blocks))};
  const int64_t parts = std::min(list.capacity / line_count / kPlainThreads + 1, divide_up(blocks, line_count));
  const dim3 grid(divide_up(line_count, list.lines_per_block), parts);
  return launch(list_kernel, {grid, kPlainThreads, kTeamSharedBytes, call.stream, true}, lines, list);
}

Status gather_detections(const Problem& problem, bool clip, const Call& call) {
  SortLists best{};
  PLUGSMITH_TRY(select_best(problem, call, best));
  const Detections out{call.outputs[0].data, static_cast<int32_t*>(call.outputs[1].data),
                       call.outputs.size() > 2 ? static_cast<int32_t*>(call.outputs[2].data) : nullptr, clip};
  return launch_with_pdl(detections_kernel, {divide_up(best.lines * best.count, kPlainThreads), kPlainThreads},
                         call.stream, problem, best, out);
}

Status report_detections(Problem problem, const Reporting& how, const Call& call) {
  const Input& boxes = call.inputs[0];
  if (call.inputs.size() > 2 && boxes.size() > 0) {
    const Decoding job{problem.boxes,
                       untyped(call.inputs[2]),
                       static_cast<int32_t>(boxes.size() / 4),
                       static_cast<int32_t>(boxes.shape.volume(2).value() / 4),
                       static_cast<int32_t>(call.inputs[2].size() / 4),
                       problem.options.boxes == Boxes::kCentres,
                       call.buffer<float>(kDecoded)};
    PLUGSMITH_TRY(launch(decode_kernel,
                         {static_cast<unsigned>(divide_up(job.count, kPlainThreads)), kPlainThreads, 0, call.stream},
                         job));
    problem.boxes = {job.decoded, DataType::kFloat32};
  }
  SortLists best{};
  PLUGSMITH_TRY(select_best(problem, call, best));
  const std::vector<Output>& outputs = call.outputs;
  const Report out{how,
                   boxes.type,
                   static_cast<int32_t*>(outputs[0].data),
                   outputs[1].data,
                   outputs[2].data,
                   outputs[3].data,
                   outputs.size() > 4 ? static_cast<int32_t*>(outputs[4].data) : nullptr};
  return launch_with_pdl(report_kernel, {divide_up(best.lines * best.count, kPlainThreads), kPlainThreads}, call.stream,
                         problem, best, out);
}

}  // namespace plugsmith::nms
