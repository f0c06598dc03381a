#include "target/release.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace plugsmith::target {

Target Target::parse(const std::string& text) {
  if (text == "any") {
    return {{10, 3}, kNever, text};
  }
  const std::vector<std::string> parts = split(text, '.');
  const auto number = [&](size_t index) {
    return static_cast<int>(
        std::clamp<int64_t>(index < parts.size() ? parse_integer(parts[index]).value_or(-1) : 0, -1, 100));
  };
  const Release release{number(0), number(1)};
  if (release.major < 0 || release.minor < 0 || release.major > 99 || release.minor > 99) {
    throw Error("--trt: expected a release such as 10.3, or \"any\" or \"installed\", but got {}", quote(text));
  }
  if (release < Release{8, 0}) {
    throw Error("--trt: the oldest release that plugsmith knows is 8.0, but got {}; upgrade TensorRT", quote(text));
  }
  return {release, release, release.text()};
}

}  // namespace plugsmith::target
