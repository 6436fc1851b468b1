// What `ferrule conformance` and its worker say to each other: lines of JSON on one socket. The command never loads the
// plugin, so nothing that the plugin does can take the report down with it.
//
//   {"do": "describe"}                          ->  {"plugin", "groups", "problems", "notes"}
//   {"do": "run", "group", "seed" or "choices"}  ->  {"outcome", "fault", "message", "covers", "program"}
//   {"do": "reload", "group", "choices"}         ->  {"outcome", "fault", "message"}
//
// A request's last reply has "done". Earlier ones say what is about to be tried ("choices", "graph", "stage"), or what
// a crash that is about to happen means ("fault", "message").
#pragma once

namespace ferrule::conformance {

inline constexpr const char* kWorkerName = "conformance-worker";

inline constexpr const char* kPassed = "passed";
inline constexpr const char* kFailed = "failed";
inline constexpr const char* kCrashed = "crashed";
inline constexpr const char* kDeclined = "declined";
/// The choices make no case of the group.
inline constexpr const char* kInvalid = "invalid";

/// Whatever ends the worker in this stage is that fault.
inline constexpr const char* kDamagedStage = "running a payload with one word changed";
inline constexpr const char* kTrustsItsPayload = "trusts its payload";

/// The groups of multi-node cases are "graph/<dtype>"; the others are "<target>/<dtype>".
inline constexpr const char* kGraphTarget = "graph";

/// Stands between the operator and the name of a family of large cases: "aten.linear.default+one_row/float32".
inline constexpr char kShapeMark = '+';

/// So many cases in a row have every kind of numbers.
inline constexpr unsigned kThemeCount = 8;

}  // namespace ferrule::conformance
