#include "runtime/driver/calls.h"

#include "base/isolate.h"
#include "base/text.h"
#include "runtime/driver/formats.h"
#include "runtime/driver/plugin.h"

namespace plugsmith::runtime {
namespace {

thread_local std::string last_error;
thread_local bool has_logged_misfit = false;

std::string extents_text(const abi::Dims& dims) {
  return fmt::format("[{}]", fmt::join(dims.extents, dims.extents + dims.rank, ","));
}

}  // namespace

Watch& watch() {
  static Watch settings;
  return settings;
}

Announcement::Announcement(const char* method, const std::function<std::string()>& details) : method_(method) {
  if (watch().trace) {
    note(fmt::format("trace: {}({})", method, details ? details() : ""));
  }
  has_logged_misfit = false;
  set_activity(method, watch().seconds);
}

Announcement::~Announcement() { set_activity(method_); }

void log_error(const char* message) { last_error = message != nullptr ? message : ""; }

void log_misfit(const char* message) {
  log_error(message);
  has_logged_misfit = true;
}

void throw_failure(const char* kind, const std::string& message) {
  if (has_logged_misfit) {
    throw Misfit(message);
  }
  throw Fault(kind, "{}", message);
}

std::string take_logged_error() { return std::exchange(last_error, ""); }

std::string failure_of(const char* method) {
  const std::string reason = take_logged_error();
  return fmt::format("{} failed{}", method, reason.empty() ? ", and gave no reason" : ": " + reason);
}

std::string trace_of(const abi::TensorDesc* tensors, size_t count, const void* const* addresses) {
  std::vector<std::string> texts;
  for (size_t index = 0; index < count; ++index) {
    texts.push_back(text_of(tensors[index].type, tensors[index].format) + extents_text(tensors[index].dims) +
                    (addresses != nullptr ? fmt::format(" at {}", addresses[index]) : ""));
  }
  return fmt::format("{}", fmt::join(texts, ", "));
}

std::string trace_of(const std::vector<abi::DynamicTensorDesc>& tensors) {
  std::vector<std::string> texts;
  for (const abi::DynamicTensorDesc& tensor : tensors) {
    texts.push_back(
        fmt::format("{} from {} to {}", trace_of(&tensor.desc, 1), extents_text(tensor.min), extents_text(tensor.max)));
  }
  return fmt::format("{}", fmt::join(texts, ", "));
}

std::string trace_of(const abi::Fields& fields) {
  std::vector<std::string> texts;
  for (int32_t index = 0; index < fields.count; ++index) {
    const abi::Field& field = fields.fields[index];
    texts.push_back(fmt::format("{}: {}[{}]", escape(field.name), name_of(field.type), field.length));
  }
  return fmt::format("{}", fmt::join(texts, ", "));
}

}  // namespace plugsmith::runtime
