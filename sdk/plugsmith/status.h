// The result of a call that can fail. Plugins must not throw, so failures travel as values.
#pragma once

#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

namespace plugsmith {

class [[nodiscard]] Status {
 public:
  enum class Code {
    kOk,
    kFailed,
    kMisfit,  ///< The inputs' shapes are not ones that the plugin takes.
  };

  /// Success, which allocates nothing.
  Status() = default;

  /// A failure whose message is the text and numbers of `parts`, joined.
  template <class... Parts>
  static Status error(const Parts&... parts) {
    Status status;
    (status.append(parts), ...);
    status.append(status.message_.empty() ? "it failed, and gave no reason" : "");
    status.code_ = Code::kFailed;
    return status;
  }

  template <class... Parts>
  static Status misfit(const Parts&... parts) {
    Status status = error(parts...);
    status.code_ = Code::kMisfit;
    return status;
  }

  bool ok() const { return code_ == Code::kOk; }
  Code code() const { return code_; }
  const std::string& message() const { return message_; }

 private:
  template <class Part>
  void append(const Part& part) {
    if constexpr (std::is_arithmetic_v<Part>) {
      message_ += std::to_string(part);
    } else {
      message_ += std::string_view(part);
    }
  }

  Code code_ = Code::kOk;
  std::string message_;
};

}  // namespace plugsmith

/// Returns from the enclosing function if its argument gives a failed Status.
#define PLUGSMITH_TRY(...)                                 \
  do {                                                     \
    ::plugsmith::Status plugsmith_status_ = (__VA_ARGS__); \
    if (!plugsmith_status_.ok()) {                         \
      return plugsmith_status_;                            \
    }                                                      \
  } while (false)
