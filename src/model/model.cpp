#include "model/model.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl.h>
#include <google/protobuf/stubs/logging.h>
#include <onnx/defs/schema.h>

#include <climits>
#include <cstring>

#include "base/text.h"
#include "model/definitions.h"
#include "model/functions.h"
#include "model/node.h"
#include "model/order.h"
#include "model/weights.h"

namespace plugsmith::model {
namespace {

/// What a file that did not parse most likely is.
std::string diagnose(const File& file) {
  const std::string head = file.read(0, std::min<uint64_t>(file.size(), 64));
  if (head.empty()) {
    return "the file is empty; export or download it again";
  }
  if (head.starts_with("version https://git-lfs")) {
    return "this is a Git LFS pointer; fetch the real file with `git lfs pull`";
  }
  if (head.starts_with("PK\x03\x04")) {
    return "this is a zip archive, perhaps a PyTorch checkpoint; export the model with torch.onnx.export";
  }
  if (file.size() > INT_MAX) {
    return "the file is over 2 GB, which ONNX cannot hold; save it with external data";
  }
  if (head[0] == '\x08') {  // Models start with their IR version.
    return fmt::format("the file is truncated or damaged, or nests more than {} subgraphs; export or download it again",
                       kMaxNesting);
  }
  return "the file is something else; check the path";
}

/// So that the first input and output of ONNX's own operators can be taken for granted.
void check_ends(const Nodes& nodes, const Opsets& opsets) {
  for_each_node(nodes, [&](const onnx::NodeProto& node) {
    const bool is_bare = is_standard(node.domain()) && (node.input().empty() || node.output().empty());
    const onnx::OpSchema* schema = is_bare ? find_schema(node, opset_of(opsets, "")) : nullptr;
    if (schema != nullptr && (node.input_size() < schema->min_input() || node.output_size() < schema->min_output())) {
      throw error_at(node, "expected at least {} and {}, but it has {} and {}; check the export",
                     count_of(schema->min_input(), "input"), count_of(schema->min_output(), "output"),
                     node.input_size(), node.output_size());
    }
  });
}

}  // namespace

Model load(const fs::path& path) {
  const File file = File::open(path);
  Model model{{}, fs::absolute(path)};
  const google::protobuf::LogSilencer silence;
  google::protobuf::io::FileInputStream bytes(file.descriptor(), 1 << 16);
  google::protobuf::io::CodedInputStream stream(&bytes);
  stream.SetRecursionLimit(4 * kMaxNesting);  // A subgraph is three messages deep.
  if (!model.proto.ParseFromCodedStream(&stream) || !stream.ConsumedEntireMessage() || !model.proto.has_graph() ||
      model.proto.opset_import().empty()) {
    throw Error("{}: expected an ONNX model, but {}", path.string(), diagnose(file));
  }
  try {
    check_size(model.proto);
    sort_nodes(model.proto);
    check_ends(model.proto.graph().node(), model.proto.opset_import());
    for (const onnx::FunctionProto& function : model.proto.functions()) {
      check_ends(function.node(), function.opset_import());
    }
    check_weights(model);
  } catch (const Error& error) {
    throw Error("{}: {}", path.string(), error.what());
  }
  return model;
}

void save(Model& model, const fs::path& path) {
  move_external_data(model, path.string() + ".data");
  model.path = fs::absolute(path);
  if (model.proto.ByteSizeLong() > INT_MAX) {
    throw Error("{}: the model would be over 2 GB, which ONNX cannot hold; save the input with external data",
                path.filename().string());
  }
  if (!model.proto.SerializeToFileDescriptor(File::create(path).descriptor())) {
    throw Error("{}: cannot write it: {}", path.string(), std::strerror(errno));
  }
}

}  // namespace plugsmith::model
