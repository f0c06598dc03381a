// Times the engine with and without each replacement that only --optimize makes, and keeps those that win.
#pragma once

#include "pipeline/engine_trials.h"
#include "pipeline/lessons.h"

namespace plugsmith::pipeline {

/// `best` has a running engine with all of them, and ends as the fastest. With `checked`, each rival must also agree
/// with the original, and `check` ends as the comparison of the fastest.
Optimization keep_faster(EngineTrials& trials, std::unique_ptr<Candidate>& best, const checks::Result* checked,
                         checks::OutputCheck& check);

}  // namespace plugsmith::pipeline
