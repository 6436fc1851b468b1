#include "host/backends/names.hpp"

#include <algorithm>
#include <boost/algorithm/string.hpp>
#include <set>

#include "core/data/check.hpp"

namespace ferrule::host {

std::string plain_name(std::string_view typed) {
  return boost::to_lower_copy(boost::trim_copy(std::string(typed), std::locale::classic()), std::locale::classic());
}

std::vector<std::string> backend_names(const std::string& typed) {
  std::vector<std::string> names;
  boost::split(names, plain_name(typed), boost::is_any_of(", \t;[]'\""));
  std::erase(names, "");
  return names;
}

std::string meant_name(const std::string& typed, std::span<const std::string> known) {
  if (std::ranges::find(known, typed) != known.end()) return typed;
  const std::string plain = plain_name(typed);
  std::set<std::string> alike;
  for (const std::string& name : known) {
    if (plain_name(name) == plain) alike.insert(name);
  }
  core::check(alike.size() <= 1, "'{}' could be {}, which differ only in letter case; write it as one of them", typed,
              fmt::join(alike, " or "));
  return alike.empty() ? typed : *alike.begin();
}

}  // namespace ferrule::host
