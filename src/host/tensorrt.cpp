#include "host/tensorrt.h"

namespace plugsmith::host {

Profile Profile::of(const Arrays& inputs) {
  constexpr int64_t kLongestShape = 64;
  Profile profile;
  for (const auto& [name, array] : inputs) {
    profile.shapes[0][name] = array.extents;
    if (array.rank() <= 1 && array.size() <= kLongestShape) {
      profile.values[name] = array;
    }
  }
  profile.shapes[1] = profile.shapes[2] = profile.shapes[0];
  return profile;
}

bool Profile::holds(const std::string& input, const model::Extents& extents) const {
  return shapes[1].contains(input) && std::ranges::equal(shapes[0].at(input), extents, std::less_equal()) &&
         std::ranges::equal(extents, shapes[2].at(input), std::less_equal());
}

std::optional<TensorRt::Installation> TensorRt::find(bool rtx_too) {
  const Json found = python_.tensorrt("describe", {{"rtx_too", rtx_too}}).first;
  return found.is_null()
             ? std::nullopt
             : std::optional(Installation{found["package"], found["version"], found["builds"], found["is_rtx"]});
}

TensorRt::Installation TensorRt::expect_builder(const std::string& flag) {
  const auto found = find();
  if (!found || !found->builds) {
    throw Error(
        "{} needs TensorRT's Python bindings with a parser and a builder, but this Python has {}; `pip install "
        "tensorrt`",
        flag, found ? "only " + found->package : "none");
  }
  return *found;
}

Json TensorRt::parse(const Network& network) {
  return python_.tensorrt("parse", {{"model", network.model}, {"libraries", network.libraries}}).first;
}

void TensorRt::build(const Network& network, const Profile& profile, const fs::path& engine) {
  replace_file(engine, [&](const fs::path& partial) {
    python_.tensorrt(
        "build",
        {{"model", network.model}, {"libraries", network.libraries}, {"shapes", profile.shapes}, {"path", partial}},
        profile.values);
  });
}

Arrays TensorRt::run(const fs::path& engine, const std::vector<fs::path>& libraries, const Arrays& inputs) {
  return python_.tensorrt("run", {{"path", engine}, {"libraries", libraries}}, inputs).second;
}

}  // namespace plugsmith::host
