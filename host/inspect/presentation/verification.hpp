// The forms of `ferrule verify`.
#pragma once

#include "text.hpp"

namespace ferrule::presentation {

Text verification_text(const Verification& verification);
Json verification_json(const Verification& verification);

}  // namespace ferrule::presentation
