// Tells users what they have, when it is not an exported model.
#pragma once

#include "core/archives/zip.hpp"

namespace ferrule::core {

/// Both throw an Error that says what the file is and how to get the right one.
[[noreturn]] void refuse_file(const Buffer& file);
[[noreturn]] void refuse_archive(const Zip& zip);

}  // namespace ferrule::core
