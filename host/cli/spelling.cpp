#include "spelling.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <boost/algorithm/string.hpp>
#include <charconv>
#include <cmath>
#include <filesystem>
#include <regex>

#include "ferrule/error.hpp"

namespace ferrule::cli {
namespace {

bool takes_a_list(std::string_view flag) { return flag == "--backends" || flag == "--shape" || flag == "--pin"; }

/// A model may follow a list that ends in a stray comma.
bool continues_list(const std::string& list, const std::string& word) {
  std::error_code ignored;
  return list.ends_with(',') && !word.starts_with('-') && !std::filesystem::is_regular_file(word, ignored);
}

}  // namespace

std::vector<std::string> tidy_words(std::span<char* const> words) {
  std::vector<std::string> tidy;
  for (size_t next = 0; next < words.size();) {
    const std::string word = words[next++];
    if (word == "--") {
      tidy.insert(tidy.end(), words.begin() + static_cast<ptrdiff_t>(next) - 1, words.end());
      break;
    }
    const size_t length = word.starts_with("--") ? std::min(word.find('='), word.size()) : 0;
    const std::string flag = boost::replace_all_copy(boost::to_lower_copy(word.substr(0, length)), "_", "-");
    tidy.push_back(flag + word.substr(length));
    if (!takes_a_list(flag)) continue;
    if (length == word.size() && next < words.size() && words[next][0] != '-') tidy.emplace_back(words[next++]);
    while (next < words.size() && continues_list(tidy.back(), words[next])) tidy.back() += words[next++];
  }
  return tidy;
}

std::vector<std::pair<std::string, std::string>> parse_pairs(const std::string& text, std::string_view form) {
  std::vector<std::string> parts;
  boost::split(parts, text, boost::is_any_of("="));
  if (parts.size() < 2) throw Error(fmt::format("needs the form {}", form));
  std::vector<std::pair<std::string, std::string>> pairs;
  std::string name = parts.front();
  for (size_t index = 1; index < parts.size(); ++index) {
    const std::string& part = parts[index];
    const size_t end = index + 1 == parts.size() ? part.size() : part.rfind(',');
    if (end == std::string::npos) {
      name += '=' + part;  // A module's name may hold anything.
      continue;
    }
    pairs.emplace_back(boost::trim_copy(name), boost::trim_copy_if(part.substr(0, end), boost::is_any_of(", \t")));
    name = part.substr(std::min(end + 1, part.size()));
  }
  return pairs;
}

std::vector<int64_t> parse_shape(const std::string& text) {
  const auto refuse = [&](std::string_view cause) {
    throw Error(fmt::format("'{}' is no shape such as 1x128: {}", text, cause));
  };
  std::string sizes = boost::to_lower_copy(text);
  boost::erase_first(sizes, "torch.size");
  boost::replace_all(sizes, "×", "x");
  boost::replace_all(sizes, "*", "x");
  boost::trim_if(sizes, boost::is_any_of("[](), "));
  if (sizes.empty()) return {};
  const bool has_commas = sizes.find(',') != std::string::npos;
  if (sizes.find('x') != std::string::npos && has_commas)
    refuse("it has both x and a comma; for another shape, name the input again");

  std::vector<std::string> parts;
  boost::split(parts, std::regex_replace(sizes, std::regex(" *[x,] *| +"), "x"), boost::is_any_of("x"));
  std::vector<int64_t> shape;
  for (const std::string& part : parts) {
    const char* end = part.data() + part.size();
    const auto [stop, failure] = std::from_chars(part.data(), end, shape.emplace_back());
    if (failure != std::errc() || stop != end || shape.back() < 0) refuse(fmt::format("'{}' is no size", part));
    if (has_commas && part.size() > 1 && part.starts_with('0')) refuse("a comma parts dims, not thousands");
  }
  return shape;
}

size_t parse_size(const std::string& text) {
  const auto refuse = [&](std::string_view cause) {
    throw Error(fmt::format("'{}' is no size such as 1.5G or 512MiB{}", text, cause));
  };
  const std::string plain = boost::to_lower_copy(boost::trim_copy(text));
  if (plain.starts_with('-')) refuse(": it must not be negative");
  if (plain.find(',') != std::string::npos) refuse(": a comma could mark decimals or thousands; use a point, or none");
  std::smatch parts;
  if (!std::regex_match(plain, parts, std::regex(R"(\+?((?:\d+\.?\d*|\.\d+)(?:e\+?\d+)?) *(?:([kmgtpe])i?)?b?)")))
    refuse("");
  const size_t power = parts[2].matched ? std::string_view("kmgtpe").find(parts.str(2)) + 1 : 0;
  const double bytes = std::ldexp(std::strtod(parts.str(1).c_str(), nullptr), 10 * static_cast<int>(power));
  if (power == 0 && bytes != std::floor(bytes)) refuse(": it lacks a unit");
  if (bytes >= 0x1p64) refuse(": it is too large");
  return static_cast<size_t>(std::ceil(bytes));
}

std::string plain_count(const std::string& text) {
  std::string count = boost::trim_copy(text);
  if (std::regex_match(count, std::regex(R"([1-9]\d{0,2}([,_]\d{3})+)"))) std::erase_if(count, boost::is_any_of(",_"));
  // Leading zeros go too, as they would make the number octal.
  if (std::smatch parts; std::regex_match(count, parts, std::regex(R"(0*(\d+)(?:\.0*)?(?:[eE]\+?(\d))?)")))
    return parts.str(1) + std::string(parts[2].matched ? std::stoul(parts.str(2)) : 0, '0');
  return count;
}

std::string without_unit(const std::string& text, std::string_view unit) {
  std::string number = boost::trim_copy(text);
  if (boost::iends_with(number, unit)) number.resize(number.size() - unit.size());
  return boost::trim_copy(number);
}

}  // namespace ferrule::cli
