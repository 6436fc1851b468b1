// The backends that a placement may use, and what the user asked of it.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "host/backends/backend_set.hpp"

namespace ferrule::host {

/// How tuning departs from the usual placement, among the same backends.
struct Preference {
  std::string first{};                              ///< a backend to go before the others, if any
  std::map<uint32_t, std::string> first_choices{};  ///< the backend to ask first, by debug handle
};

struct Request {
  std::vector<std::string> backends{};  ///< as the user named them; none for the default
  std::vector<core::Pin> pins{};
  Preference preference{};
  core::WeightMemo* memo = nullptr;  ///< only for a model that will be lowered at several shapes
  bool weighs_transfers = true;      ///< False to test a backend on work that is too small to be worth its device.
  bool is_for_stage = false;         ///< A pin may then name what only another stage has.
  /// Takes the place of cpu and reference, also where they are named, for a program that another runtime will run.
  const Backend* foreign_fallback = nullptr;
};

struct Candidates {
  std::vector<const Backend*> backends;  ///< in order of priority
  size_t preferred = 0;                  ///< The rest are the fallbacks behind those that the user named.
  size_t only_pinned = 0;                ///< So many at the end get nothing but the nodes that are pinned to them.
  std::map<uint32_t, size_t> pins{};     ///< the backend for each pinned debug handle
  /// Likewise, but a node that is declined there is placed as usual.
  std::map<uint32_t, size_t> first_choices{};
  bool is_strict = false;
  bool is_default = false;  ///< True if the user named no backend.
  bool goes_by_estimates = false;
  bool weighs_transfers = false;
  decltype(Options::on_refusal) on_refusal{};
  BackendSet* set = nullptr;  ///< for warnings
  const Backend* foreign_fallback = nullptr;
};

/// The named backends with cpu and reference behind them; with no names, the native ones by priority.
Candidates candidates_for(const core::Graph& graph, BackendSet& backends, const Request& request);

inline bool is_fallback(std::string_view backend) { return backend == "cpu" || backend == kReferenceBackend; }

/// Only cpu and reference, as far as they are installed.
Candidates fallbacks_of(BackendSet& backends);

}  // namespace ferrule::host
