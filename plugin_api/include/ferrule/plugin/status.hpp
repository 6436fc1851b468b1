// Inside a plugin, failures are exceptions. At the ABI they become a status and a message.
#pragma once

#include <exception>
#include <new>
#include <sstream>
#include <string>

#include "ferrule/error.hpp"
#include "ferrule/plugin.h"

namespace ferrule::plugin {

/// From a visitor: the node is left to another backend.
struct Declined : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// From load: the payload is sound, but this version cannot run it.
struct Incompatible : std::runtime_error {
  using std::runtime_error::runtime_error;
};

template <class... Parts>
std::string concatenate(const Parts&... parts) {
  std::ostringstream text;
  (text << ... << parts);
  return text.str();
}

/// Declines the node unless the condition holds. The parts of the reason are streamed together.
template <class... Parts>
void require(bool condition, const Parts&... reason) {
  if (!condition) throw Declined(concatenate(reason...));
}

/// Runs a check that is shared with loading, and declines the node with the message of any Error from it.
template <class Body>
auto declining(const Body& body, const std::string& prefix = "") {
  try {
    return body();
  } catch (const Error& error) {
    throw Declined(prefix + error.what());
  }
}

/// Runs the body of an ABI function, so that no exception crosses.
template <class Body>
FerruleStatus guard(FerruleError* error, const Body& body) noexcept {
  try {
    body();
    return FERRULE_OK;
  } catch (const Declined& reason) {
    return ferrule_report(error, FERRULE_DECLINED, "%s", reason.what());
  } catch (const Incompatible& reason) {
    return ferrule_report(error, FERRULE_INCOMPATIBLE, "%s", reason.what());
  } catch (const NodeError& failure) {
    error->has_debug_handle = 1;
    error->debug_handle = failure.debug_handle;
    return ferrule_report(error, FERRULE_FAILED, "%s", failure.what());
  } catch (const std::bad_alloc&) {
    return ferrule_report(error, FERRULE_FAILED, "out of memory, or past the memory limit");
  } catch (const std::exception& failure) {
    return ferrule_report(error, FERRULE_FAILED, "%s", failure.what());
  } catch (...) {
    return ferrule_report(error, FERRULE_FAILED, "an exception of unknown type");
  }
}

}  // namespace ferrule::plugin
