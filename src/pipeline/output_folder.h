// The folder that `build` writes: the model, one library with its sources, a README, a report, and perhaps an engine.
#pragma once

#include "pipeline/build.h"
#include "pipeline/engine.h"
#include "project/readme.h"

namespace plugsmith::pipeline {

class OutputFolder final : public Destination {
 public:
  /// The options are those that `build` is given, and must outlive it.
  OutputFolder(fs::path path, const Options& options, const BuildOptions& how);

  target::Target choose_target(const target::Target& named) override;
  runtime::Setup compile(const Built& built, checks::Subject& subject, const GivenSpecs& specs) override;
  std::string sources() const override { return path_; }
  void write(Built& built, checks::WholeModel& whole) override;

  /// An old folder stays as it was if TensorRT has died on the new model.
  bool is_written() const { return is_written_; }

  // Once it is written: its report.json, and how to load it.
  const Json& report() const { return report_; }
  std::string usage(const target::Target& target) const;

 private:
  void fill(const fs::path& folder, const checks::WholeModel& whole, const Healing& healing) const;
  void make_report(const Built& built, const runtime::Profile& profile);

  fs::path path_;
  const Options& options_;
  const BuildOptions& how_;
  std::optional<EngineBuild> engine_;
  std::optional<runtime::Profile> profile_;  ///< What the flags and --input say of the shapes
  Devices devices_;
  project::Files files_;
  std::vector<fs::path> libraries_;  ///< One for each of the devices' files. There are none without plugins.
  project::TrtexecLine line_;
  Json report_;
  bool is_written_ = false;
};

}  // namespace plugsmith::pipeline
