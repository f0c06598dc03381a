// Scratch memory in the layout of channel-last ports.
#pragma once

#include "compiler/ir/program.h"

namespace plugsmith::compiler {

/// Each intermediate tensor that has the channels of such a port gets them innermost, as does the stage that makes it.
void move_channels_last(Program& program);

}  // namespace plugsmith::compiler
