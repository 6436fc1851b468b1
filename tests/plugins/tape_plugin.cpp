#include "tape.hpp"

FERRULE_PLUGIN("tape", "1.0", ferrule::tape::create, ferrule::tape::options())
