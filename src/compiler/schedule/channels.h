// Scratch memory in the layout of channel-last ports.
#pragma once

#include "compiler/ir/program.h"

namespace plugsmith::compiler {

/// Each intermediate tensor that has the channels of such a port gets them innermost, as does the stage that makes it.
void move_channels_last(Program& program);

/// What is computed for an output's padding is dropped, so it may come from an input's. Loads then stay whole vectors.
void read_padding(Program& program);

}  // namespace plugsmith::compiler
