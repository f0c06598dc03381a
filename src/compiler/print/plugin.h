// Prints a whole plugin: its extents, shape rule, workspace, kernels and enqueue, as generated.h wants them.
#pragma once

#include "compiler/ir/program.h"
#include "compiler/print/code.h"
#include "compiler/schedule/kernel.h"

namespace plugsmith::compiler {

struct Plugin {
  std::string name;
  std::string identifier;
  std::vector<std::string> description;  ///< Lines for the opening comment
  std::vector<Exprs> input_shapes;       ///< The shapes as they cross the boundary, in the inputs' own symbols
  std::vector<Element> input_types;

  const Program* general;
  const Program* special = nullptr;  ///< A faster one, for shapes where `assumptions` hold
  Exprs assumptions = {};
  std::vector<Format> formats = {};            ///< Of the inputs and then the outputs
  std::vector<std::string> alternatives = {};  ///< The identifiers of its versions for other signatures
  bool stays_small = false;                    ///< The model's shapes are fixed, and need no 64-bit indices.
};

/// Every extent of the programs that is not an input's, each after those in it.
Exprs derived_extents(const Plugin& plugin);

/// The given extents that no output has. Empty outputs of up to 7 each carry them from the builder to `enqueue`.
std::vector<Exprs> carried_extents(const Plugin& plugin);

/// The plugin's source. `schedules` has those of both programs.
std::string print_plugin(const Plugin& plugin, const Schedules& schedules);

}  // namespace plugsmith::compiler
